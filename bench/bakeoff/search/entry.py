"""One contender as entered in one comparison, and the terms that all contenders share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from bakeoff.data.dataset import Dataset
from bakeoff.data.splits import Split
from bakeoff.errors import BadInput
from bakeoff.models.base import Contender, Shape
from bakeoff.models.digest import Digest
from bakeoff.models.own import OwnModel
from bakeoff.models.user_code import UserCode, map_objects
from bakeoff.search.space import Space
from bakeoff.study import ModelSpec, Study

_FEW_WORDS = 500


@dataclass(frozen=True)
class Entry:
    name: str
    spec: ModelSpec
    contender: Contender
    space: Space

    def _given(self) -> dict[str, Any]:
        values = self.space.fixed | self.space.choices
        return {key: values[key] for key in sorted(self.spec.params) if key in values}

    def code_digest(self) -> str:
        """Changes when the user edits their own model, or an object among its parameters."""
        params = map_objects(
            self._given(), lambda item: item.digest if isinstance(item, UserCode) else item
        )
        return Digest([self.contender.identity(), params]).value

    def doubt(self) -> str:
        """Why an equal digest does not prove that this is the same model, if it does not."""
        objects: list[Any] = [self.contender.code] if isinstance(self.contender, OwnModel) else []
        map_objects(self._given(), objects.append)
        return next(
            (code.doubt for code in objects if isinstance(code, UserCode) and code.doubt), ""
        )


def enter(
    contenders: dict[str, Contender], study: Study, dataset: Dataset, split: Split, folder: Path
) -> list[Entry]:
    """Lays out each contender's space for this data. `folder` holds the user's own modules."""
    features, target = dataset.rows.features, dataset.target
    # A few short texts encode to a small dense block, and the data is then a table like any other.
    uses = (np.bincount(block[split.train].indices) for block in features.counts)
    is_sparse = sum(int((one > 1).sum()) for one in uses) > _FEW_WORDS
    shape = Shape(
        target.task, len(split.folds[0].train), len(split.train), features.numbers.shape[1],
        target.outputs, dataset.is_text, is_sparse,
    )  # fmt: skip
    entries = []
    for name, contender in contenders.items():
        spec = study.models[name]
        if reason := contender.misfit(target.task, dataset.rows.weight is not None):
            raise BadInput(f"models.{name}: {reason}")
        space = Space.build(name, contender, spec, shape, folder, study.data.raw)
        entries.append(Entry(name, spec, contender, space))
    return entries


@dataclass(frozen=True)
class Terms:
    budget: float | None
    trials: int | None
    trial_timeout: float | None
    seed: int
    window: int
    """Under `trials`, trial n knows the results of trials up to n - window and no others."""

    @classmethod
    def of(cls, study: Study, repeat: int, window: int) -> Self:
        return cls(study.budget, study.trials, study.trial_timeout, study.seeds[repeat], window)
