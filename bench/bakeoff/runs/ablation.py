"""ablation.csv: what varying one parameter at a time did to a model, in figures and in words."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bakeoff.atomic import write_atomically
from bakeoff.evaluation.verdict import PERCENTAGES, format_score
from bakeoff.metrics.metric import short_name
from bakeoff.runs.csv_text import read_csv, to_csv
from bakeoff.runs.ownership import ABLATION, is_ablation
from bakeoff.runs.run import Run
from bakeoff.text import counted, listed

COLUMNS = [
    *("model", "parameter", "value", "score", "gap", "ci_low", "ci_high", "seconds"),
    *("is_best", "learning_rate", "seeds", "folds", "trial", "error"),
]


@dataclass(frozen=True)
class Ablation:
    """Of one model. `table` has its rows of ablation.csv."""

    table: pd.DataFrame
    metric: str
    higher_is_better: bool

    @property
    def model(self) -> str:
        return str(self.table["model"].iloc[0])

    @property
    def clear_effects(self) -> pd.DataFrame:
        """For each parameter that matters, its value with the largest effect. The largest comes first."""
        clear = self.table[(self.table["ci_low"] > 0) | (self.table["ci_high"] < 0)]
        return clear.sort_values("gap", key=abs, ascending=False).drop_duplicates("parameter")

    @property
    def verdict(self) -> str:
        clear = self.clear_effects
        varied = self.table[self.table["score"].notna() & ~self.table["is_best"]][
            "parameter"
        ].unique()
        matter, others = (
            clear["parameter"].tolist(),
            [name for name in varied if name not in set(clear["parameter"])],
        )
        if not matter:
            return f"For {self.model}, no change of {listed(others or ['any parameter'])} has a clear effect."
        effects = ", ".join(self._effect(row) for row in clear.to_dict("records"))
        rest = f" There is no clear effect of {listed(others)}." if others else ""
        return (
            f"For {self.model}, {listed(matter)} matter{'s' * (len(matter) == 1)}: {effects}.{rest}"
        )

    def _effect(self, row: Any) -> str:
        size = format_score(self.metric, abs(row["gap"]), points=True) + " points" * (
            self.metric in PERCENTAGES
        )
        direction = "better" if (row["gap"] > 0) == self.higher_is_better else "worse"
        return f"{row['parameter']} {row['value']} is {direction} by {size}"

    @property
    def method(self) -> str:
        seeds, folds = (int(self.table[key].min()) for key in ("seeds", "folds"))
        return (
            f"Scores are {short_name(self.metric)} on the validation rows of {counted(folds, 'fold')}, "
            f"as means over {counted(seeds, 'seed')}. * marks the best configuration."
        )

    def as_text(self) -> pd.DataFrame:
        def gap(value: float) -> str:
            return format_score(self.metric, value, points=True)

        return pd.DataFrame(
            {
                "parameter": row["parameter"],
                "value": row["value"] + " *" * row["is_best"],
                "score": "failed"
                if pd.isna(row["score"])
                else format_score(self.metric, row["score"]),
                "gap": "" if row["is_best"] else gap(row["gap"]),
                "95% interval": ""
                if row["is_best"] or pd.isna(row["gap"])
                else f"{gap(row['ci_low'])} to {gap(row['ci_high'])}",
                "one fit": "" if pd.isna(row["seconds"]) else f"{row['seconds']:.2f} s",
            }
            for row in self.table.to_dict("records")
        )

    def __repr__(self) -> str:
        return f"{self.verdict}\n{self.as_text().to_string(index=False)}"


def best_trial(run: Run, model: str) -> int:
    """Its number in the first repeat, or -1 for a fixed recipe."""
    return int(run.details["models"][model].get("best_trial", -1))


def _stored(run: Run) -> pd.DataFrame:
    """Without the rows of a configuration that an extended search has since beaten."""
    if not is_ablation(run.path / ABLATION):
        return pd.DataFrame(columns=COLUMNS)
    table = read_csv(run.path / ABLATION, ("model", "parameter", "value", "error"))
    return table[
        table["trial"]
        == table["model"].map({name: best_trial(run, name) for name in run.details["models"]})
    ]


def as_ablation(run: Run, table: pd.DataFrame) -> Ablation:
    first = run.summary.iloc[0]
    return Ablation(table.reset_index(drop=True), first["metric"], bool(first["higher_is_better"]))


def read_ablations(run: Run) -> list[Ablation]:
    return [as_ablation(run, rows) for _, rows in _stored(run).groupby("model", sort=False)]


def store_ablation(run: Run, new: Ablation) -> None:
    """Beside what earlier ablations found of other models and parameters."""
    old = _stored(run)
    kept = old[(old["model"] != new.model) | ~old["parameter"].isin(new.table["parameter"])]
    write_atomically(
        run.path / ABLATION, to_csv(pd.concat([kept, new.table]) if len(kept) else new.table)
    )
