"""Ranks models over data sets, with Friedman's test and Holm-corrected Wilcoxon pairs (Demšar 2006)."""

import warnings
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from bakeoff.evaluation.intervals import LEVEL
from bakeoff.text import counted, listed

_LEAST_DATASETS = 6
"""With fewer, Wilcoxon's test cannot reach 5%."""
RANK_COLUMNS = [
    *("model", "mean_rank", "wins", "relative_error", "ci_low", "ci_high"),
    *("rank_low", "rank_high", "wins_low", "wins_high"),
]
PAIR_COLUMNS = ["model_a", "model_b", "p_value", "p_holm", "differs"]


@dataclass(frozen=True)
class Ranking:
    ranks: pd.DataFrame
    """The best mean rank first."""
    pairs: pd.DataFrame
    friedman_p: float
    datasets: int

    def ties_of(self, model: str) -> list[str]:
        """The models that the tests cannot tell from it."""
        tied = self.pairs[
            ~self.pairs["differs"] & (self.pairs[["model_a", "model_b"]] == model).any(axis=1)
        ]
        names = {*tied["model_a"], *tied["model_b"]} - {model}
        return [name for name in self.ranks["model"] if name in names]

    @property
    def winner(self) -> str | None:
        leader = self.ranks["model"].iloc[0]
        return None if self.ties_of(leader) else str(leader)

    @property
    def verdict(self) -> str:
        first = self.ranks.iloc[0]
        lead = f"the best mean rank over {counted(self.datasets, 'data set')}, {first['mean_rank']:.2f}"
        if self.winner:
            return f"{self.winner} wins overall: it has {lead}, and beats every other model by more than chance."
        ties = self.ties_of(first["model"])
        few = f" The tests need at least {_LEAST_DATASETS} data sets." * (
            self.datasets < _LEAST_DATASETS
        )
        return (
            f"There is no overall winner: {first['model']} has {lead}, "
            f"but is not significantly ahead of {listed(ties)}.{few}"
        )


def rank_models(ranks: pd.DataFrame, errors: pd.DataFrame) -> Ranking:
    """Both have a row for each data set and a column for each model. `errors` are relative to the row's best."""
    from scipy import stats  # slow to import
    from statsmodels.stats.multitest import multipletests
    from statsmodels.stats.proportion import proportion_confint

    logs = pd.DataFrame(np.log(errors))
    # Data sets differ in metric and unit, so the pairs compare ratios of errors, or else ranks.
    compared = ranks if logs.isna().any(axis=None) else logs
    with warnings.catch_warnings(action="ignore"):
        pairs = pd.DataFrame(
            [
                (
                    a,
                    b,
                    1.0
                    if compared[a].equals(compared[b])
                    else stats.wilcoxon(compared[a], compared[b]).pvalue,
                )
                for a, b in combinations(ranks.columns, 2)
            ],
            columns=PAIR_COLUMNS[:3],
        )
        friedman = (
            stats.friedmanchisquare(*ranks.to_numpy().T).pvalue
            if len(pairs) > 1
            else pairs["p_value"][0]
        )
    pairs["p_holm"] = multipletests(pairs["p_value"], method="holm")[1]
    pairs["differs"] = (pairs["p_holm"] < 1 - LEVEL) & (friedman < 1 - LEVEL)
    firsts = ranks.eq(ranks.min(axis=1), axis=0)
    wins = firsts.div(firsts.sum(axis=1), axis=0).sum().to_numpy()
    wins_range = np.multiply(proportion_confint(wins, len(ranks), 1 - LEVEL, "wilson"), len(ranks))
    rank = _mean(ranks).clip(1, ranks.shape[1])
    error = np.exp(_mean(logs.dropna()).clip(0))
    columns = ranks.columns, rank[0], wins, *error, *rank[1:], *wins_range.round(9)
    table = pd.DataFrame(dict(zip(RANK_COLUMNS, columns, strict=True)))
    table = table.sort_values("mean_rank", kind="stable", ignore_index=True)
    return Ranking(table, pairs, float(np.nan_to_num(friedman, nan=1.0)), len(ranks))


def _mean(table: pd.DataFrame) -> np.ndarray:
    """Of each column: its mean, and the ends of Student's interval. A bootstrap's is too narrow on few rows."""
    from scipy import stats

    mean, margin = table.mean(), stats.t.ppf((1 + LEVEL) / 2, len(table) - 1) * table.sem()
    return np.array([mean, mean - margin, mean + margin], float)
