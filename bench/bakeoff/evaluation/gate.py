"""The score gate: baselines from runs with several seeds, and the check of a new run against them."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd
from scipy.special import stdtrit

from bakeoff.errors import BadInput

BASELINE_COLUMNS = [
    "study", "model", "metric", "higher_is_better", "runs", "mean", "std", "floor", "seconds",
    "seconds_std", "data_hash",
]  # fmt: skip
CHECK_COLUMNS = ["model", "measure", "baseline", "now", "worse_by", "allowed", "passed", "reason"]
_RISK = 0.001
"""How often one unchanged model may fail."""
_FLOOR, _TIME_FLOOR, _TIME_FLOOR_SECONDS = 0.005, 0.25, 1.0


def _seconds(row: Any) -> Any:
    return row["search_seconds"] + row["fit_seconds"]


def make_baseline(summaries: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Each summary carries its run's `seed` and `data_hash` as columns."""
    rows = []
    for (study, model), runs in pd.concat(summaries).groupby(["study", "model"]):
        which = f"{model} in {study}"
        if runs["score"].isna().any():
            raise BadInput(f"{which} has a run without a score")
        for column in ("metric", "data_hash"):
            if runs[column].nunique() > 1:
                raise BadInput(f"the runs of {which} differ in their {column.replace('_', ' ')}")
        if runs["seed"].duplicated().any() or len(runs) < 2:
            raise BadInput(
                f"{which} needs runs with at least two seeds, each once; five are advised"
            )
        first, mean = runs.iloc[0], runs["score"].mean()
        # Seeds can agree by chance, as when few test rows decide the score.
        floor = _FLOOR * abs(mean)
        if first["metric"].split()[0].endswith("accuracy"):
            floor = max(floor, min(2 / first["test_rows"], 0.05))
        rows.append(
            (
                study,
                model,
                first["metric"],
                first["higher_is_better"],
                len(runs),
                mean,
                runs["score"].std(),
                floor,
                round(_seconds(runs).mean(), 2),
                round(_seconds(runs).std(), 2),
                first["data_hash"],
            )
        )
    return pd.DataFrame(rows, columns=BASELINE_COLUMNS)


def _prediction_bound(std: float, runs: int) -> float:
    """How far one more run may fall from the mean of `runs`, by chance."""
    return float(stdtrit(runs - 1, 1 - _RISK) * std * math.sqrt(1 + 1 / runs))


def check_scores(
    summary: pd.DataFrame, baseline: pd.DataFrame, times: bool = False
) -> pd.DataFrame:
    """A row for each model of the baseline. Whatever cannot be compared fails."""
    study = summary["study"].iloc[0]
    now = {row["model"]: row for row in summary.to_dict("records")}
    rows: list[dict[str, Any]] = []
    for old in baseline[baseline["study"] == study].to_dict("records"):
        row = {"model": old["model"], "measure": old["metric"], "baseline": old["mean"]}
        new = now.get(old["model"])
        if new is None:
            reason = "the model is missing from the run"
        elif new["metric"] != old["metric"]:
            reason = f"the run's metric is {new['metric']}"
        elif new["data_hash"] != old["data_hash"]:
            reason = "the data differs from the baseline's, in its rows or the columns used"
        else:
            worse = (old["mean"] - new["score"]) * (1 if new["higher_is_better"] else -1)
            allowed = max(_prediction_bound(old["std"], old["runs"]), old["floor"])
            rows.append(row | _judged(new["score"], worse, allowed))
            if times:
                floor = max(_TIME_FLOOR * old["seconds"], _TIME_FLOOR_SECONDS)
                allowed = max(_prediction_bound(old["seconds_std"], old["runs"]), floor)
                timing = {"measure": "seconds", "baseline": old["seconds"]}
                rows.append(
                    row | timing | _judged(_seconds(new), _seconds(new) - old["seconds"], allowed)
                )
            continue
        rows.append(row | {"passed": False, "reason": reason})
    nothing = {
        "model": "-",
        "measure": "-",
        "passed": False,
        "reason": f"the baseline has no study {study!r}",
    }
    return pd.DataFrame(rows or [nothing], columns=CHECK_COLUMNS)


def _judged(now: float, worse: float, allowed: float) -> dict[str, Any]:
    if math.isfinite(worse) and math.isfinite(allowed):
        reason = "" if worse <= allowed else "worse than allowed"
    else:
        reason = "a figure is not a number"
    return {
        "now": now,
        "worse_by": worse,
        "allowed": allowed,
        "passed": not reason,
        "reason": reason,
    }
