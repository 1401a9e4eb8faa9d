"""Typed rows: as blocks for the built-in encoder, and in any form that a user's own model asks for."""

import hashlib
from collections.abc import Collection, Sequence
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
    name: str = ""
    place: int | None = None
    """Among the columns of the array as it was given."""


@dataclass(frozen=True)
class Features:
    numbers: Array
    categories: Array
    """A hash of each category, 0 where missing."""
    counts: tuple[Matrix, ...] = ()
    """A sparse matrix for each text column."""
    frame: pd.DataFrame | None = None
    array: Matrix | None = None
    dates: tuple[int, ...] = ()
    """The columns of `numbers` that hold dates, as days."""

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Array | slice) -> "Features":
        return Features(
            self.numbers[rows],
            self.categories[rows],
            tuple(block[rows] for block in self.counts),
            None if self.frame is None else self.frame.iloc[rows].reset_index(drop=True),
            None if self.array is None else self.array[rows],
            self.dates,
        )

    @classmethod
    def stack(cls, parts: list["Features"]) -> Self:
        counts = zip(*(part.counts for part in parts), strict=True)
        frames, arrays = [part.frame for part in parts], [part.array for part in parts]
        return cls(
            np.concatenate([part.numbers for part in parts]),
            np.concatenate([part.categories for part in parts]),
            tuple(_stacked(blocks) for blocks in counts),
            None if frames[0] is None else pd.concat(frames, ignore_index=True),
            None if arrays[0] is None else _stacked(arrays),
            parts[0].dates,
        )

    def shuffled(self, slot: Slot, order: Array) -> "Features":
        """The same rows, but for one column, whose cells are taken in `order`."""
        features = self._with_shuffled_block(slot, order)
        if self.frame is not None:
            frame = self.frame.copy(deep=False)
            frame[slot.name] = frame[slot.name].array[order]
            features = replace(features, frame=frame)
        if self.array is not None and slot.place is not None:
            features = replace(
                features, array=_shuffled(self.array, slot.place, slot.place + 1, order)
            )
        return features

    def _with_shuffled_block(self, slot: Slot, order: Array) -> "Features":
        if slot.block == "counts":
            counts = list(self.counts)
            counts[slot.start] = counts[slot.start][order]
            return replace(self, counts=tuple(counts))
        block = _shuffled(getattr(self, slot.block), slot.start, slot.stop, order)
        return replace(self, **{slot.block: block})

    def own_input_hash(self, input: str) -> str:
        """Of the rows in a user's own form, which can differ where the encoder's blocks do not."""
        if input == "frame" and self.frame is not None:
            table, form = self.frame, repr(self.frame.dtypes.tolist())
        elif input == "array" and self.array is not None:
            is_sparse, form = sparse.issparse(self.array), f"{self.array.shape} {self.array.dtype}"
            table = pd.DataFrame(
                row_hashes(self.array) if is_sparse else self.array.reshape(len(self), -1)
            )
        else:
            return ""
        rows = pd.util.hash_pandas_object(table, index=False).to_numpy()
        return hashlib.sha256(form.encode() + rows.tobytes()).hexdigest()[:16]

    def fingerprints(self) -> Array:
        """A hash of each row, equal for equal rows."""
        total = np.zeros(len(self), np.uint64)
        # Adding 0 makes -0.0 the same as 0.0.
        columns = (column + 0 for column in (*self.numbers.T, *self.categories.T))
        for part in chain(map(row_hashes, self.counts), map(pd.util.hash_array, columns)):
            total = total * np.uint64(1_000_003) ^ part
        return total


def _stacked(blocks: Sequence[Matrix]) -> Matrix:
    return (
        sparse.vstack(blocks, format="csr")
        if sparse.issparse(blocks[0])
        else np.concatenate(blocks)
    )


def _shuffled(block: Matrix, start: int, stop: int, order: Array) -> Matrix:
    flat = block.reshape(len(block), -1).copy()
    flat[:, start:stop] = flat[order, start:stop]
    return flat.reshape(block.shape)


def row_hashes(block: Matrix) -> Array:
    """A hash of each row of a sparse matrix; 0 for an empty one."""
    places, values = (
        pd.util.hash_array(part) for part in (block.indices.astype(np.int64), block.data)
    )
    running = np.cumsum(places * (values | np.uint64(1)), dtype=np.uint64)
    return np.asarray(np.diff(np.concatenate([np.zeros(1, np.uint64), running])[block.indptr]))


def matrix_features(matrix: Matrix, inputs: Collection[str] = ()) -> Features:
    if "frame" in inputs:
        raise BadInput('a sparse matrix has no named columns for input = "frame"; use "array"')
    counts = sparse.csr_array(matrix, dtype=np.float32, copy=True)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    if not np.isfinite(counts.data).all():
        raise BadInput("the sparse matrix holds an infinite or missing value")
    empty = np.empty((counts.shape[0], 0))
    given = sparse.csr_array(matrix) if "array" in inputs else None
    return Features(empty, empty.astype(np.uint64), (counts,), array=given)
