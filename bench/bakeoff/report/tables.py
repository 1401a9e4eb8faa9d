"""The tables of report.html, as text."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from bakeoff.data.builtin import REUTERS_TOPICS
from bakeoff.evaluation.verdict import PERCENTAGES, format_score
from bakeoff.metrics.metric import ALSO_SHOWN, short_name
from bakeoff.metrics.thresholds import Confusion
from bakeoff.runs.run import Run
from bakeoff.study import BLEND

_LISTED_NUMBERS, _LISTED_ROWS = 5, 10


def best_predictions(run: Run) -> pd.DataFrame:
    return run.predictions_of(run.best)


def class_name(run: Run, label: Any) -> str:
    """The Reuters topics are numbers in the data and in predictions, but people know them by name."""
    return (
        REUTERS_TOPICS[label] if run.facts["study"]["data"]["builtin"] == "reuters" else str(label)
    )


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
            short_name(name): format_score(name, row[name])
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
            "validation over test": _gap(row["metric"], row["overstatement"]),
        }
        for row in _scored_rows(run)
        if row["trials"]
    )


def parameters(run: Run, model: str) -> pd.DataFrame:
    """Those of the exported model, with a column for each of its trials, beside what the search tried."""
    details, trials = run.details["models"][model], run.trials[run.trials["model"] == model]
    members = pd.DataFrame(details["members"])
    members["weight"] /= members["weight"].sum()
    if details["family"] == BLEND:
        weights = members.groupby(["model", "trial"], sort=False)["weight"].sum()
        return weights.map("{:.0%}".format).reset_index().astype(str)
    columns = {}
    for number, (_, same) in enumerate(members.groupby(members["params"].map(repr), sort=False), 1):
        first = same.iloc[0]
        title = (
            "value"
            if len(same) == len(members)
            else f"member {number}"
            if pd.isna(first["trial"])
            else f"trial {first['trial']}"
        )
        share = (
            {"share of the ensemble": f"{same['weight'].sum():.0%}"}
            if len(same) < len(members)
            else {}
        )
        columns[title] = share | {key: setting(value) for key, value in first["params"].items()}
    table = pd.DataFrame(columns).fillna("").rename_axis("parameter").reset_index()
    if not details["searched"]:
        return table
    return table.assign(
        tried=[
            _tried(trials[key].dropna()) if key in details["searched"] else ""
            for key in table["parameter"]
        ]
    )


def setting(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def tried_values(values: pd.Series) -> pd.Series:
    """How often each was tried, in order. Empty for more numbers than can be listed."""
    counts = values.value_counts()
    if is_numeric_dtype(values):
        return counts.sort_index().iloc[: len(counts) * (len(counts) <= _LISTED_NUMBERS)]
    return counts.sort_index(key=lambda labels: labels.astype(str))


def _tried(values: pd.Series) -> str:
    if len(counts := tried_values(values)) or values.empty:
        return ", ".join(f"{setting(value)} ({count})" for value, count in counts.items())
    return f"{setting(values.min())} to {setting(values.max())}"


def confused_pairs(run: Run) -> pd.DataFrame:
    rows = best_predictions(run)
    if run.target.task != "multiclass":
        return pd.DataFrame()
    counts = (
        rows[rows["truth"] != rows["prediction"]]
        .value_counts(["truth", "prediction"])
        .head(_LISTED_ROWS)
    )
    sizes = rows["truth"].value_counts()
    return pd.DataFrame(
        {
            "true": class_name(run, truth),
            "predicted": class_name(run, predicted),
            "rows": count,
            "share of the class": f"{count / sizes[truth]:.0%}",
        }
        for (truth, predicted), count in counts.items()
    )


def thresholds(run: Run) -> pd.DataFrame:
    if run.target.task != "binary":
        return pd.DataFrame()
    predictions = run.scored_predictions(run.best)
    cuts = np.union1d([0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9], [predictions.threshold])
    at, total = Confusion.at(predictions, cuts), predictions.weights.sum()
    shares = {
        "flagged": at.tp + at.fp,
        "precision": np.where(at.tp + at.fp > 0, at.precision, np.nan),
        "recall": at.recall,
    }
    return pd.DataFrame(
        {"threshold": [f"{cut:.3g}" + " *" * bool(cut == predictions.threshold) for cut in cuts]}
        | {
            name: [format_score("accuracy", share) for share in values]
            for name, values in shares.items()
        }
        | {
            name: [f"{total * share:,.0f}" for share in values]
            for name, values in (("false alarms", at.fp), ("missed", at.fn))
        }
    )


def worst_rows(run: Run) -> pd.DataFrame:
    if run.target.task != "regression" or len(run.target.names) > 1:
        return pd.DataFrame()
    rows = best_predictions(run).assign(error=lambda rows: rows["prediction"] - rows["truth"])
    worst = rows.sort_values("error", key=abs, ascending=False).head(_LISTED_ROWS)
    return worst[["row"]].join(
        worst[["truth", "prediction", "error"]].map(lambda value: format_score("", value))
    )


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
        cases = [(class_name(run, label), "", label) for label in target.classes[0]]
    table = []
    for name, suffix, label in cases:
        actual, predicted = rows[f"truth{suffix}"] == label, rows[f"prediction{suffix}"] == label
        hits, flagged, present = (
            (rows.get("weight", 1) * part).sum() for part in (actual & predicted, predicted, actual)
        )
        shares = {"precision": flagged, "recall": present, "F1": (present + flagged) / 2}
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
