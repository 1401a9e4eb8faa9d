"""Permutation importance: how much worse a model gets when one column is shuffled."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bakeoff.arrays import Array
from bakeoff.data.dataset import Dataset, LabelledRows
from bakeoff.data.features import Features, Slot
from bakeoff.metrics.metric import Metric
from bakeoff.metrics.predictions import Predictions
from bakeoff.models.ensemble import Ensemble, Files

_MOST_COLUMNS = 100
_RANKING_ROWS = 5_000
_IMPORTANCE_SECONDS = 1.5
_IMPORTANCE_ROWS = (200, 2_000)
_ROWS_AT_ONCE, _CELLS_AT_ONCE = 8_192, 1_000_000
_CLEAR_LINK = 0.4


@dataclass
class Importances:
    losses: dict[str, float] = field(default_factory=dict)
    """How much worse the study's metric gets."""
    effects: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Where it is clear: the output that a higher value moves most, and whether up (1) or down (-1)."""

    def add(self, name: str, loss: float, rise: Array | None, moved: Array) -> None:
        """`rise` is how each row's value changed, and `moved` how its outputs did."""
        if np.isfinite(loss):
            self.losses[name] = loss
        if rise is not None:
            links = np.sign(np.nan_to_num(rise)) @ moved
            output = 1 if moved.shape[1] == 2 else int(links.argmax())
            if abs(links[output]) > _CLEAR_LINK * abs(moved[:, output]).sum():
                self.effects[name] = output, int(np.sign(links[output]))


def columns_to_explain(dataset: Dataset, train: LabelledRows) -> dict[str, Slot]:
    """All of a table's columns; of very many, those that go most with the training target."""
    slots = dataset.schema.slots()
    if len(slots) <= _MOST_COLUMNS:
        return slots
    numbers = train.features.numbers[:_RANKING_ROWS]
    target = pd.Series(train.y.reshape(len(train), -1)[:_RANKING_ROWS, 0])
    blocks = np.array_split(numbers, 1 + numbers.size // _CELLS_AT_ONCE, axis=1)
    with np.errstate(all="ignore"):
        links = [pd.DataFrame(block).corrwith(target).to_numpy(float) for block in blocks]
    link = np.nan_to_num(np.abs(np.concatenate(links)))
    ranked = sorted(
        slots,
        key=lambda name: -link[slots[name].start] if slots[name].block == "numbers" else -1,
    )
    return {name: slots[name] for name in ranked[:_MOST_COLUMNS]}


def importances(
    run: str,
    files: Files,
    test: LabelledRows,
    outputs: Array,
    seconds: float,
    slots: dict[str, Slot],
    metric: Metric,
) -> Importances:
    """In a worker, on as many rows as are quick. `outputs` for all test rows took `seconds`."""
    model, features, rng = Ensemble.from_files(files), test.features, np.random.default_rng(0)
    cells = features.numbers.size + features.categories.size
    cells += sum(block.nnz for block in features.counts) + outputs.size
    at_once = min(_ROWS_AT_ONCE, _CELLS_AT_ONCE * len(test) // cells)
    quick = _IMPORTANCE_SECONDS * len(test) / (seconds * len(slots) + 1e-9)
    chosen = rng.permutation(len(test))[: int(np.clip(min(quick, at_once), *_IMPORTANCE_ROWS))]
    rows, order = test.take(chosen), rng.permutation(len(chosen))
    plain = Predictions(
        model.members[0].target.task, rows.y, outputs[chosen], rows.weight, model.threshold
    )
    names, step, found, score = (
        list(slots),
        max(1, at_once // len(chosen)),
        Importances(),
        metric.score(plain),
    )
    for start in range(0, len(names), step):
        batch = {
            name: rows.features.shuffled(slots[name], order) for name in names[start : start + step]
        }
        shuffled = np.split(model.predict(Features.stack(list(batch.values()))), len(batch))
        for name, changed in zip(batch, shuffled, strict=True):
            values = (
                rows.features.numbers[:, slots[name].start]
                if slots[name].block == "numbers"
                else None
            )
            loss = metric.sign * (score - metric.score(replace(plain, outputs=changed)))
            found.add(
                name,
                loss,
                None if values is None else values[order] - values,
                changed - plain.outputs,
            )
    return found
