"""Typed rows as arrays. Each row is converted alone, so nothing here can leak between rows."""

import hashlib
import warnings
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.data import cells
from bakeoff.data.cells import Style
from bakeoff.data.columns import USED_KINDS, Column
from bakeoff.data.files import Table, name_key
from bakeoff.errors import BadInput

_DATE_PARTS = 5
_WORD_BUCKETS = 2**20
_TOKEN = rf"{cells.UNSPACED}|[^\W{cells.UNSPACED[1:]}+|[^\w\s]"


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
        columns = (np.ascontiguousarray(one) for one in (*self.numbers.T, *self.categories.T))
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


@dataclass(frozen=True)
class Schema:
    """How the training data was read, and so how new rows will be."""

    columns: tuple[Column, ...]
    style: Style = field(default_factory=Style)
    has_header: bool = True
    matrix_width: int | None = None
    """Set when the data was a sparse matrix, which has no columns to type."""

    @property
    def inputs(self) -> list[Column]:
        return [column for column in self.columns if column.kind in USED_KINDS]

    def slots(self) -> dict[str, Slot]:
        ends, slots = {"numbers": 0, "categories": 0, "counts": 0}, {}
        for column in self.inputs:
            block = {"category": "categories", "text": "counts"}.get(column.kind, "numbers")
            start = ends[block]
            ends[block] += _DATE_PARTS if column.kind == "date" else 1
            slots[column.name] = Slot(block, start, ends[block])
        return slots

    def align(self, table: Table) -> Table:
        """A new table under the training data's names, matched by name or, with none, by position."""
        frame = table.frame
        named = self.has_header or all(one.name in frame.columns for one in self.inputs)
        if table.has_header and named:
            known = {name_key(column.name): column.name for column in self.columns}
            absent = {key: name for key, name in known.items() if name not in frame.columns}
            frame = frame.rename(columns=lambda name: absent.pop(name_key(name), name))
        else:
            layouts = (
                self.columns,
                [one for one in self.columns if one.kind != "target"],
                self.inputs,
            )
            fitting = [layout for layout in layouts if len(layout) == frame.shape[1]]
            if not fitting:
                raise BadInput(
                    f"without names to match, the rows have {frame.shape[1]} columns; "
                    f"expected {len(layouts[1])}, or {len(layouts[0])} with the target"
                )
            frame = frame.set_axis([column.name for column in fitting[0]], axis=1)
        missing = [repr(column.name) for column in self.inputs if column.name not in frame.columns]
        if missing:
            raise BadInput(
                f"the rows lack the column {', '.join(missing[:10])}, which the model needs"
            )
        return replace(table, frame=frame)

    def features(self, frame: pd.DataFrame, style: Style, new: bool = False) -> Features:
        """With `new`, cells that do not fit their column are reported, since nobody has seen them."""
        numbers: list[Array] = []
        categories, counts = [], []
        for column in self.inputs:
            series = frame[column.name]
            if column.kind == "category":
                categories.append(_hash_categories(series))
            elif column.kind == "text":
                counts.append(_count_words(series))
            else:
                read = cells.read_dates if column.kind == "date" else cells.read_numbers
                values, unread = read(series, style)
                if new and len(unread):
                    _report_unread(column, unread, values)
                numbers += _date_parts(values) if column.kind == "date" else [values]
        return Features(
            np.array(numbers, np.float64).reshape(len(numbers), len(frame)).T,
            np.array(categories, np.uint64).reshape(len(categories), len(frame)).T,
            tuple(counts),
        )


def _report_unread(column: Column, unread: pd.Series, values: Array) -> None:
    found = (
        f"column {column.name!r} was a {column.kind} in training, "
        f"but data row {unread.index[0]} holds {unread.iloc[0][:30]!r}"
    )
    if np.isnan(values).all() and unread.nunique() > 2:
        raise BadInput(found)
    warnings.warn(f"{found}; {len(unread)} such cells count as missing", stacklevel=2)


def _hash_categories(column: pd.Series) -> Array:
    codes, keys = cells.category_keys(column)
    digests = (
        hashlib.blake2b(key.encode(), digest_size=8).digest() if key else bytes(8) for key in keys
    )
    return np.frombuffer(b"".join(digests), "<u8")[codes]


def _count_words(column: pd.Series) -> Matrix:
    """Counts of words, signs and pairs of them. Each fold then picks its own vocabulary."""
    from sklearn.feature_extraction.text import HashingVectorizer  # slow to import

    counter = HashingVectorizer(
        n_features=_WORD_BUCKETS, token_pattern=_TOKEN, ngram_range=(1, 2), alternate_sign=False,
        norm=None, dtype=np.float32,
    )  # fmt: skip
    text = cells.as_text(column)
    return sparse.csr_array(counter.transform(text.mask(cells.is_missing(text), "").tolist()))


def _date_parts(days: Array) -> list[Any]:
    dates = pd.DatetimeIndex(pd.to_datetime(np.floor(days), unit="D"))
    return [days, dates.month, dates.day, dates.day_of_week, days % 1 * 24]
