"""A summary as text for people, the best test score first."""

from typing import Any

import pandas as pd

from bakeoff.evaluation.verdict import format_score
from bakeoff.metrics.metric import short_name


def leaderboard(summary: pd.DataFrame, held_out: bool) -> pd.DataFrame:
    rising = not summary["higher_is_better"].iloc[0]
    ordered = summary.sort_values("score", ascending=rising, kind="stable")
    return pd.DataFrame(_line(row, held_out) for row in ordered.to_dict("records"))


def _line(row: Any, held_out: bool) -> dict[str, str]:
    score, low, high, validation = (
        format_score(row["metric"], row[key])
        for key in ("score", "ci_low", "ci_high", "validation_score")
    )
    return {
        "model": row["model"] + " *" * bool(row["best"]),
        short_name(row["metric"]): "failed" if pd.isna(row["score"]) else score,
        "95% interval": f"{low} to {high}" if held_out and low != "-" else "-",
        "validation": validation,
        "trials": str(row["trials"]),
        "members": str(row["members"]),
        "search": f"{row['search_seconds']:.1f} s",
        "fit": f"{row['fit_seconds']:.1f} s",
    }
