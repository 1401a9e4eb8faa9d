"""The one sentence that says which model to use."""

import pandas as pd

from bakeoff.evaluation.verdict import format_score
from bakeoff.metrics.metric import short_name
from bakeoff.study import BLEND


def advice(
    summary: pd.DataFrame, pairs: pd.DataFrame, default: str | None, held_out: bool, repeats: int
) -> str:
    """The reason is always validation, which made the choice. The test rows only say how it fares."""
    if default is None:
        return "There is no model to use, because all of them failed."
    scored = summary.dropna(subset="score").set_index("model")
    row, metric = scored.loc[default], scored["metric"].iloc[0]
    name, (score, low, high) = (
        default,
        (format_score(metric, row[key]) for key in ("score", "ci_low", "ci_high")),
    )
    outcome = f"Its test {short_name(metric)} is {score} (95% interval {low} to {high})."
    if len(scored) == 1:
        reason = "it is the only model" + " that did not fail" * (len(summary) > 1)
    elif not held_out:
        reason = "no model fits the training rows better"
    elif default == BLEND and not row["trials"]:
        name, reason = (
            "the blend",
            "no single model is clearly better on validation, and an average depends less on luck",
        )
    elif pd.isna(row["validation_score"]):
        reason = "it is listed first, and fixed recipes have no validation score to choose by"
    elif repeats > 1:
        reason = (
            "it is the best single model on validation in the first repeat, whose models are saved"
        )
    else:
        reason = f"it is the best single model on validation, with {format_score(metric, row['validation_score'])}"
    rivals = pairs[(pairs[["model_a", "model_b"]] == default).any(axis=1)]["verdict"]
    if winners := [rival for rival in rivals if rival != default and rival in scored.index]:
        outcome = f"{outcome[:-1]}, but {winners[0]} did better there."
    return f"Use {name}, because {reason}." + f" {outcome}" * held_out
