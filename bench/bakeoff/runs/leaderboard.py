"""Tables of scores as text for people."""

from typing import Any

import pandas as pd

from bakeoff.evaluation.verdict import format_score
from bakeoff.metrics.metric import short_name
from bakeoff.search.records import NO_TIME


def leaderboard(summary: pd.DataFrame, held_out: bool) -> pd.DataFrame:
    """The best test score first."""
    rising = not summary["higher_is_better"].iloc[0]
    ordered = summary.sort_values("score", ascending=rising, kind="stable")
    return pd.DataFrame(_line(row, held_out) for row in ordered.to_dict("records"))


def _line(row: Any, held_out: bool) -> dict[str, str]:
    score, validation = (
        format_score(row["metric"], row[key]) for key in ("score", "validation_score")
    )
    one_fit = row.get("single_fit_seconds")
    missing = "no time" if row["error"] == NO_TIME else "failed"
    return {
        "model": row["model"] + " *" * bool(row["best"]),
        short_name(row["metric"]): missing if pd.isna(row["score"]) else score,
        "95% interval": _interval(row) if held_out else "-",
        "validation": validation,
        "trials": str(row["trials"]),
        "members": str(row["members"]),
        "time": f"{row['search_seconds'] + row['fit_seconds']:.1f} s",
        "one fit": "-" if pd.isna(one_fit) else f"{one_fit:.2f} s",
    }


def _interval(row: Any, prefix: str = "") -> str:
    low, high = (format_score(row["metric"], row[prefix + end]) for end in ("ci_low", "ci_high"))
    return "-" if low == "-" else f"{low} to {high}"


def new_scores_as_text(scores: pd.DataFrame) -> pd.DataFrame:
    """The table of `Run.score`, narrow enough for a terminal."""
    return pd.DataFrame(
        {
            "model": row["model"],
            short_name(row["metric"]): format_score(row["metric"], row["score"]),
            "95% interval": _interval(row),
            "rows": row["rows"],
            "test score": format_score(row["metric"], row["test_score"]),
            "its interval": _interval(row, "test_"),
        }
        for row in scores.to_dict("records")
    )
