"""The results of several runs side by side: a suite's, or those of runs that exist."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from bakeoff.evaluation.ranking import PAIR_COLUMNS, RANK_COLUMNS, Ranking, rank_models
from bakeoff.evaluation.verdict import format_score
from bakeoff.metrics.metric import short_name
from bakeoff.runs.run import Run
from bakeoff.text import listed

SCORE_COLUMNS = [
    *("dataset", "model", "metric", "score", "ci_low", "ci_high", "rank", "relative_error"),
    *("validation_score", "higher_is_better", "trials", "search_seconds", "fit_seconds"),
    *("single_fit_seconds", "predict_seconds", "test_rows", "error"),
]


@dataclass(frozen=True)
class Suite:
    name: str
    path: Path
    runs: dict[str, Run]
    """By the name of their data set."""
    errors: dict[str, str] = field(default_factory=dict)
    """Why a data set has no run."""
    unsuited: dict[str, dict[str, str]] = field(default_factory=dict)
    """By data set: why a model could not take part. It counts as failed."""

    @cached_property
    def _ranked_runs(self) -> dict[str, Run]:
        return {name: run for name, run in self.runs.items() if run.facts["best"] is not None}

    @cached_property
    def models(self) -> list[str]:
        """Those that every run has. The blend is not ranked, since it had all the others' time."""
        named = [
            run.facts["study"]["models"] | self.unsuited.get(name, {})
            for name, run in self._ranked_runs.items()
        ]
        return [
            name for name in (named[0] if named else ()) if all(name in others for others in named)
        ]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each data set and model."""
        tables = [
            self._with_ranks(run, self.unsuited.get(name, {})).assign(dataset=name)
            for name, run in self.runs.items()
        ]
        tables += [
            pd.DataFrame({"dataset": [name], "error": error}) for name, error in self.errors.items()
        ]
        return pd.concat(tables, ignore_index=True).reindex(columns=SCORE_COLUMNS)

    def _with_ranks(self, run: Run, unsuited: dict[str, str]) -> pd.DataFrame:
        absent = [
            pd.DataFrame({"model": [name], "error": reason}) for name, reason in unsuited.items()
        ]
        summary = pd.concat([run.summary, *absent], ignore_index=True)
        rows = summary[summary["model"].isin(self.models)]
        if rows["score"].isna().all():
            return summary
        is_higher = bool(rows["higher_is_better"].iloc[0])
        ranks = rows["score"].rank(ascending=not is_higher, na_option="bottom")
        errors, guess = (
            1 - rows[key] if is_higher else rows[key] for key in ("score", "guess_score")
        )
        # A failed model does no better than guessing, nor than any other model.
        errors = errors.fillna(max(errors.max(), guess.max()))
        # Half a row keeps a perfect score from making every ratio endless.
        errors += 0.5 / rows["test_rows"].max() if is_higher else np.finfo(float).tiny
        has_zero = "pickle" not in run.facts["metric"] and errors.min() > np.finfo(float).tiny
        return summary.assign(
            rank=ranks, relative_error=errors / errors.min() if has_zero else np.nan
        )

    @cached_property
    def ranking(self) -> Ranking | None:
        if len(self.models) < 2:
            return None
        rows = self.scores.dropna(subset="rank")
        if rows.empty:
            return None
        # Runs on the same rows are one piece of evidence, however many seeds they have.
        data = rows["dataset"].map(
            {name: run.facts["data_hash"] for name, run in self.runs.items()}
        )
        ranks, errors = (
            rows.groupby([data, "model"])[key].mean().unstack()[self.models]
            for key in ("rank", "relative_error")
        )
        return rank_models(ranks, errors)

    @property
    def ranks(self) -> pd.DataFrame:
        return self.ranking.ranks if self.ranking else pd.DataFrame(columns=RANK_COLUMNS)

    @property
    def pairs(self) -> pd.DataFrame:
        return self.ranking.pairs if self.ranking else pd.DataFrame(columns=PAIR_COLUMNS)

    @property
    def verdict(self) -> str:
        if self.ranking:
            return self.ranking.verdict
        return "There is no overall winner: a ranking needs two models that every run has."

    @property
    def has_failures(self) -> bool:
        return bool(self.errors or any(self.unsuited.values())) or any(
            run.has_failures for run in self.runs.values()
        )

    @property
    def remarks(self) -> list[str]:
        said = [
            f"{name} is left out, because it failed: {error}" for name, error in self.errors.items()
        ]
        for row in self.scores.dropna(subset=["model", "error"]).to_dict("records"):
            place = " and counts as last there" * pd.notna(row["rank"])
            said.append(f"{row['model']} failed on {row['dataset']}{place}: {row['error']}")
        named = dict.fromkeys(
            name for run in self._ranked_runs.values() for name in run.facts["study"]["models"]
        )
        if unranked := [name for name in named if name not in self.models]:
            said.append(f"Not every run has {listed(unranked)}, so the ranks leave that out.")
        if (
            self.ranking
            and self.ranking.datasets < self.scores.dropna(subset="rank")["dataset"].nunique()
        ):
            said.append("Runs on the same data are averaged, and count as one data set.")
        if any(run.facts["study"].get("time_limit") for run in self.runs.values()):
            said.append(
                "Under a time limit the models' times are not equal. A budget gives each the same."
            )
        return said

    def ranks_as_text(self) -> pd.DataFrame:
        def ranged(row: dict[str, float], keys: tuple[str, str, str], form: str) -> str:
            value, low, high = (format(row[key], form) for key in keys)
            return (
                "-"
                if np.isnan(row[keys[0]])
                else value + f" ({low} to {high})" * bool(np.isfinite(row[keys[1]]))
            )

        return pd.DataFrame(
            {
                "model": row["model"],
                "mean rank": ranged(row, ("mean_rank", "rank_low", "rank_high"), ".2f"),
                "wins": ranged(row, ("wins", "wins_low", "wins_high"), ".3g"),
                "relative error": ranged(row, ("relative_error", "ci_low", "ci_high"), ".3f"),
            }
            for row in self.ranks.to_dict("records")
        )

    def scores_as_text(self) -> pd.DataFrame:
        """Data sets by models. * marks the best of the ranked models."""
        table = []
        for name, rows in self.scores.dropna(subset="model").groupby("dataset", sort=False):
            cells = {
                row["model"]: "failed"
                if pd.isna(row["score"])
                else format_score(row["metric"], row["score"])
                + " *" * bool(row["rank"] == rows["rank"].min())
                for row in rows.to_dict("records")
            }
            table.append(
                {"data set": name, "test metric": short_name(rows["metric"].iloc[0])} | cells
            )
        return pd.DataFrame(table).fillna("-")

    def __repr__(self) -> str:
        return f"{self.verdict}\n{self.ranks_as_text().to_string(index=False)}"
