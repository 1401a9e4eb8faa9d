"""Loaded data: its rows, its target, and what a split must respect."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bakeoff.arrays import Array
from bakeoff.data.features import Features
from bakeoff.data.schema import Schema
from bakeoff.data.targets import Target


@dataclass(frozen=True)
class LabelledRows:
    """Rows with their targets."""

    features: Features
    y: Array
    weight: Array | None = None
    units: Array | None = None
    """A number for each row, shared by rows that no split may part: a group, or copies."""
    times: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> "LabelledRows":
        optional = (
            None if values is None else values[rows]
            for values in (self.weight, self.units, self.times)
        )
        return LabelledRows(self.features.take(rows), self.y[rows], *optional)


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    target: Target
    rows: LabelledRows
    numbering: Array
    """Each row's place in the file that it came from."""
    given_test: int = 0
    """How many rows, at the end, came as a test set."""
    groups: Array | None = None
    is_text: bool = False
    """Whether the sparse blocks hold counts of words."""
    column_names: tuple[str, ...] = ()
    """Names for the columns of a sparse matrix, where they are known."""
    texts: dict[str, list[str]] = field(default_factory=dict)
    """A sample of each text column, from which a report learns the words' names."""
    notes: list[str] = field(default_factory=list)

    @property
    def times(self) -> Array | None:
        return self.rows.times

    @property
    def units(self) -> Array:
        return np.arange(len(self.rows)) if self.rows.units is None else self.rows.units

    def fingerprint(self) -> str:
        """A hash of what was read, so that saving a file another way does not change it.

        Users' baselines hold it, so the same rows must keep their hash from release to release.
        """
        classes, y = list(self.target.classes), self.rows.y.reshape(len(self.rows), -1).copy()
        for column in self.target.rarer_moved_last:
            classes[column], y[:, column] = classes[column][::-1], 1 - y[:, column]
        digest = hashlib.sha256(
            repr((self.given_test, [list(map(str, labels)) for labels in classes])).encode()
        )
        features = self.rows.features
        groups = None if self.groups is None else pd.factorize(self.groups)[0]
        blocks = [
            part
            for counts in features.counts
            for part in (counts.indptr, counts.indices, counts.data)
        ]
        for block in (
            *features.numbers.T,
            *blocks,
            y,
            self.rows.weight,
            groups,
            self.times,
        ):
            if block is not None:
                digest.update(np.nan_to_num(block.astype("<f8") + 0.0, nan=np.inf).tobytes())
        digest.update(features.categories.astype("<u8").tobytes())
        return digest.hexdigest()
