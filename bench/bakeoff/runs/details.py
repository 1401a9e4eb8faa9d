"""What goes into details.json, from which the report's figures are drawn."""

from typing import Any

import numpy as np

from bakeoff.arrays import Array
from bakeoff.data.features import Features
from bakeoff.judge.comparison import Comparison
from bakeoff.judge.examination import input_grid
from bakeoff.metrics.metric import smooth_metric
from bakeoff.models.exported import holds_code
from bakeoff.search.entry import Entry
from bakeoff.search.final import FinalModel
from bakeoff.search.records import Trial, ranked
from bakeoff.search.space import label

_SAMPLE_ROWS = 1_000
_CASES = 32


def _sample(rows: Array) -> Array:
    return np.random.default_rng(0).permutation(rows)[:_SAMPLE_ROWS]


class Details:
    def __init__(self, comparison: Comparison, repeat: int = 0) -> None:
        self.comparison, self.dataset = comparison, comparison.dataset
        self.split = comparison.splits[repeat]
        self.grid = input_grid(self.dataset, self.split.train)
        self.watched = np.sort(_sample(self.split.train))

    def rows_to_watch(self, entry: Entry) -> Features | None:
        """Some training rows, then any grid: a final fit predicts them now and then."""
        if entry.spec.search != "none" and self.grid is None:
            return None
        sample = self.dataset.rows.features.take(self.watched)
        return Features.stack([sample, self.grid]) if self.grid else sample

    def of_model(self, entry: Entry, trials: list[Trial], final: FinalModel) -> dict[str, Any]:
        """`importance` and `surface` are filled in later, and `failures` says what could not be."""
        count, space, metric = len(self.watched), entry.space, self.comparison.metric
        best = ranked(trials, metric.sign)[:1]
        shown = [*space.distributions, *space.fixed]
        members = [
            {
                "trial": one.trial,
                "share": one.share,
                "params": {key: label(one.params[key]) for key in shown},
            }
            for one in final.recipes
        ]
        progress, frames = {}, {}
        for step, outputs in final.watched.items():
            progress[step] = metric.score(self.comparison.answers(self.watched, outputs[:count]))
            if self.grid:
                frames[step] = self.drawable(outputs[count:])
        return {
            "kind": entry.contender.kind,
            "needs_trust": holds_code(final.files),
            "searched": list(space.distributions),
            "grid_size": space.size if entry.spec.search == "grid" else None,
            "best_params": space.shown(best[0].point if best else {}),
            "members": members,
            "curves": final.curves,
            "training_score": progress,
            "importance": {},
            "surface": None,
            "frames": frames,
            "failures": {},
        }

    def drawable(self, outputs: Array) -> list[float]:
        """One number a point: the value, the chance of the positive class, or the likeliest class."""
        task = self.dataset.target.task
        values = outputs.argmax(axis=1) if task == "multiclass" else outputs[:, -1]
        return [float(f"{value:.4g}") for value in values]

    def of_data(self) -> dict[str, Any]:
        dataset, test = self.dataset, self.split.test
        smooth = smooth_metric(dataset.target.task, self.comparison.metric)
        facts: dict[str, Any] = {"importance_metric": smooth.name}
        if self.grid is not None:
            rows = dataset.rows.take(_sample(test))
            facts["axes"] = [np.unique(column).tolist() for column in self.grid.numbers.T]
            facts["points"] = {"x": rows.features.numbers.T.tolist(), "y": rows.y.ravel().tolist()}
        all_numbers = all(one.kind == "number" for one in dataset.schema.inputs)
        if all_numbers and not self.comparison.held_out:
            numbers = dataset.rows.features.numbers[test]
            first = np.sort(np.unique(numbers, axis=0, return_index=True)[1])
            if 0 < len(first) <= _CASES and 0 < numbers.shape[1] <= _CASES:
                facts["cases"] = {"x": numbers[first].tolist(), "rows": first.tolist()}
        return facts
