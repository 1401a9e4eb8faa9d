"""Typed rows as arrays."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.errors import BadInput


@dataclass(frozen=True)
class Slot:
    """Where one column of the user's lies in `Features`: a block and some of its columns."""

    block: str
    start: int
    stop: int


@dataclass(frozen=True)
class Features:
    numbers: Array
    categories: Array
    """A hash of each category, 0 where missing."""
    counts: tuple[Matrix, ...] = ()
    """A sparse matrix for each text column."""

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Array | slice) -> "Features":
        return Features(
            self.numbers[rows], self.categories[rows], tuple(one[rows] for one in self.counts)
        )

    @classmethod
    def stack(cls, parts: list["Features"]) -> Self:
        counts = zip(*(part.counts for part in parts), strict=True)
        return cls(
            np.concatenate([part.numbers for part in parts]),
            np.concatenate([part.categories for part in parts]),
            tuple(sparse.vstack(blocks, format="csr") for blocks in counts),
        )

    def shuffled(self, slot: Slot, order: Array) -> "Features":
        """The same rows, but for one column, whose cells are taken in `order`."""
        span = slice(slot.start, slot.stop)
        if slot.block == "counts":
            counts = list(self.counts)
            counts[slot.start] = counts[slot.start][order]
            return replace(self, counts=tuple(counts))
        if slot.block == "matrix":
            (matrix,) = self.counts
            pieces = [matrix[:, : slot.start], matrix[:, span][order], matrix[:, slot.stop :]]
            return replace(self, counts=(sparse.hstack(pieces, format="csr"),))
        block = getattr(self, slot.block).copy()
        block[:, span] = block[order, span]
        return replace(self, **{slot.block: block})

    def fingerprints(self) -> Array:
        """A hash of each row, equal for equal rows."""
        total = np.zeros(len(self), np.uint64)
        # Adding 0 makes -0.0 the same as 0.0.
        columns = (column + 0 for column in (*self.numbers.T, *self.categories.T))
        for part in chain(map(row_hashes, self.counts), map(pd.util.hash_array, columns)):
            total = total * np.uint64(1_000_003) ^ part
        return total


def row_hashes(block: Matrix) -> Array:
    """A hash of each row of a sparse matrix; 0 for an empty one."""
    places, values = (
        pd.util.hash_array(one) for one in (block.indices.astype(np.int64), block.data)
    )
    running = np.cumsum(places * (values | np.uint64(1)), dtype=np.uint64)
    return np.asarray(np.diff(np.concatenate([np.zeros(1, np.uint64), running])[block.indptr]))


def matrix_features(matrix: Matrix) -> Features:
    counts = sparse.csr_array(matrix, dtype=np.float32, copy=True)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    if not np.isfinite(counts.data).all():
        raise BadInput("the sparse matrix holds an infinite or missing value")
    empty = np.empty((counts.shape[0], 0))
    return Features(empty, empty.astype(np.uint64), (counts,))
