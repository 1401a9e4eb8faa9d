"""The tables of report.html, as text."""

from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from bakeoff.evaluation.verdict import PERCENTAGES, format_score
from bakeoff.metrics.metric import ALSO_SHOWN
from bakeoff.report.data_figures import best_predictions
from bakeoff.runs.run import Run
from bakeoff.study import BLEND

_LISTED_NUMBERS = 3


def _gap(metric: str, value: float) -> str:
    text = format_score(metric, value, points=True)
    return text + " points" * (metric in PERCENTAGES and text != "-")


def gaps(run: Run) -> pd.DataFrame:
    metric = run.summary["metric"].iloc[0]
    return pd.DataFrame(
        {
            "pair": f"{row['model_a']} \u2212 {row['model_b']}",
            "gap": _gap(metric, row["gap"]),
            "interval": " to ".join(
                format_score(metric, row[key], points=True) for key in ("ci_low", "ci_high")
            ),
            "winner": row["verdict"],
        }
        for row in run.comparisons.to_dict("records")
    )


def _scored_rows(run: Run) -> list[Any]:
    return list(run.summary.dropna(subset="score").to_dict("records"))


def further_scores(run: Run) -> pd.DataFrame:
    return pd.DataFrame(
        {"model": row["model"]}
        | {
            name.replace("_", " "): format_score(name, row[name])
            for name in ALSO_SHOWN[run.target.task]
            if name in row  # an older run may lack one
        }
        | {
            "predict": f"{row['predict_seconds']:.3f} s",
            "start-up": f"{row['startup_seconds']:.1f} s",
        }
        for row in _scored_rows(run)
    )


def tuning(run: Run) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "model": row["model"],
            "first trial": format_score(row["metric"], row["first_trial_score"]),
            "best trial": format_score(row["metric"], row["best_trial_score"]),
            "gain from tuning": _gap(row["metric"], row["tuning_gain"]),
            "exported model": format_score(row["metric"], row["validation_score"]),
            "overstated the test by": _gap(row["metric"], row["overstatement"]),
        }
        for row in _scored_rows(run)
        if row["trials"]
    )


def parameters(run: Run, model: str) -> pd.DataFrame:
    """The best trial's, beside what the search tried: a guide to narrowing a range."""
    details, trials = run.details["models"][model], run.trials[run.trials["model"] == model]
    if details["family"] == BLEND:
        weights = (
            pd.DataFrame(details["members"]).groupby(["model", "trial"], sort=False)["weight"].sum()
        )
        return weights.map("{:.0%}".format).reset_index().astype(str)
    best = details["best_params"] or details["members"][0]["params"]
    table = pd.DataFrame({"parameter": list(best), "best": list(map(_setting, best.values()))})
    if not details["searched"]:
        return table.rename(columns={"best": "value"})
    return table.assign(
        tried=[_tried(trials[key].dropna()) if key in details["searched"] else "" for key in best]
    )


def _setting(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _tried(values: pd.Series) -> str:
    distinct = sorted(values.unique(), key=None if is_numeric_dtype(values) else str)
    if is_numeric_dtype(values) and len(distinct) > _LISTED_NUMBERS:
        return f"{_setting(distinct[0])} to {_setting(distinct[-1])}"
    return ", ".join(map(_setting, distinct))


def class_scores(run: Run) -> pd.DataFrame | None:
    target, rows = run.target, best_predictions(run)
    if target.task == "regression":
        return None
    if target.task == "multilabel":
        cases = [
            (name, f"_{name}", labels[1])
            for name, labels in zip(target.names, target.classes, strict=True)
        ]
    else:
        cases = [(label, "", label) for label in target.classes[0]]
    table = []
    for name, suffix, label in cases:
        actual, predicted = rows[f"truth{suffix}"] == label, rows[f"prediction{suffix}"] == label
        hits = (actual & predicted).sum()
        shares = {
            "precision": predicted.sum(),
            "recall": actual.sum(),
            "F1": (actual.sum() + predicted.sum()) / 2,
        }
        table.append(
            {"class": name, "rows": actual.sum()}
            | {key: f"{hits / total:.2f}" if total else "-" for key, total in shares.items()}
        )
    return pd.DataFrame(table).sort_values("rows", ascending=False, kind="stable")


def failures(run: Run) -> pd.DataFrame:
    failed = run.trials[run.trials["state"] == "failed"]
    return (
        failed.groupby(["model", "error"])
        .size()
        .rename("trials")
        .reset_index()
        .rename(columns={"error": "cause"})
    )
