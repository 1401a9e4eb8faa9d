"""The typed columns of a table. Each row is converted alone, so nothing can leak between rows."""

import hashlib
import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.data import cells
from bakeoff.data.categories import category_keys
from bakeoff.data.cells import Style
from bakeoff.data.columns import USED_KINDS, Column, typical_size
from bakeoff.data.features import Features, Slot
from bakeoff.data.numbers import has_percent_signs
from bakeoff.data.own_inputs import ArrayForm, FrameForm, as_prose
from bakeoff.data.table import Table, name_key, positions
from bakeoff.errors import BadInput

_DATE_PARTS = 5
_OTHER_UNIT = 20
_WORD_BUCKETS, _NAMED_WORDS = 2**20, 5_000
_TOKEN = rf"{cells.UNSPACED}|[^\W{cells.UNSPACED[1:]}+|[^\w\s]"


@dataclass(frozen=True)
class Schema:
    """How the training data was read, and so how new rows will be."""

    columns: tuple[Column, ...]
    style: Style = field(default_factory=Style)
    has_header: bool = True
    matrix_width: int | None = None
    """Set when the data was a sparse matrix, which has no columns to type."""
    row_shape: tuple[int, ...] | None = None
    """Set when the data was an array of more than two dimensions."""
    frame_form: FrameForm | None = None
    """Set when a model asks for the rows in this form, as is `array_form`."""
    array_form: ArrayForm | None = None

    @property
    def inputs(self) -> list[Column]:
        return [column for column in self.columns if column.kind in USED_KINDS]

    def for_inputs(self, inputs: Collection[str]) -> "Schema":
        """Without the own forms of the rows that none of these inputs needs."""
        return replace(
            self,
            frame_form=self.frame_form if "frame" in inputs else None,
            array_form=self.array_form if "array" in inputs else None,
        )

    def slots(self) -> dict[str, Slot]:
        ends, slots = {"numbers": 0, "categories": 0, "counts": 0}, {}
        in_array = self.array_form.columns if self.array_form else ()
        places = {name: at for at, name in enumerate(in_array)}
        for column in self.inputs:
            block = {"category": "categories", "text": "counts"}.get(column.kind, "numbers")
            start = ends[block]
            ends[block] += _DATE_PARTS if column.kind == "date" else 1
            slots[column.name] = Slot(
                block, start, ends[block], column.name, places.get(column.name)
            )
        return slots

    def check_shape(self, rows: Any) -> None:
        """Images with their axes in another order would flatten to as many columns."""
        if isinstance(rows, np.ndarray) and rows.ndim > 2 and rows.shape[1:] != self.row_shape:
            expected = self.row_shape or f"({len(self.inputs)},)"
            raise BadInput(f"each row has the shape {rows.shape[1:]}; expected {expected}")

    def align(self, table: Table) -> Table:
        """A new table under the training data's names, matched by name or, with none, by position."""
        frame = table.frame
        names = list(frame.columns)
        covered = all(column.name in names for column in self.inputs)
        # A frame's 0, 1, 2... are names only to a model that learned from a frame with such names.
        counted = names == positions(len(names))
        if table.has_header and (
            self.has_header and covered if counted else self.has_header or covered
        ):
            known = {name_key(column.name): column.name for column in self.columns}
            absent = {key: name for key, name in known.items() if name not in frame.columns}
            frame = frame.rename(columns=lambda name: absent.pop(name_key(name), name))
        else:
            layouts = (
                self.columns,
                [column for column in self.columns if column.kind != "target"],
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

    def features(
        self, frame: pd.DataFrame, style: Style, known: Mapping[str, Array] | None = None
    ) -> Features:
        """`known` holds the training rows' numbers. Other rows are new, and are checked as they are read."""
        numbers: list[Array] = []
        categories, counts, dates, read = [], [], [], {}
        for column in self.inputs:
            series = frame[column.name]
            if column.kind == "category":
                categories.append(_hash_categories(*category_keys(series, column.case, style)))
            elif column.kind == "text":
                counts.append(_count_words(series, style))
            else:
                values = known[column.name] if known else _read_new(column, series, style)
                read[column.name] = values
                dates += [len(numbers)] * (column.kind == "date")
                numbers += _date_parts(values) if column.kind == "date" else [values]
        return Features(
            np.array(numbers, np.float64).reshape(len(numbers), len(frame)).T,
            np.array(categories, np.uint64).reshape(len(categories), len(frame)).T,
            tuple(counts),
            self.frame_form.build(frame, self.inputs, read, style) if self.frame_form else None,
            self.array_form.build(frame, style) if self.array_form else None,
            tuple(dates),
        )


def _read_new(column: Column, series: pd.Series, style: Style) -> Array:
    values, unread = column.read(series, style)
    if column.kind == "number":
        _check_percent(column, series, values)
    if len(unread):
        _report_unread(column, unread, values)
    return values


def _report_unread(column: Column, unread: pd.Series, values: Array) -> None:
    found = (
        f"column {column.name!r} was a {column.kind} in training, "
        f"but data row {unread.index[0]} holds {unread.iloc[0][:30]!r}"
    )
    if np.isnan(values).all() and unread.nunique() > 2:
        raise BadInput(found)
    warnings.warn(f"{found}; {len(unread)} such cells count as missing", stacklevel=2)


def _check_percent(column: Column, series: pd.Series, values: Array) -> None:
    """10% is 0.1. A file that has gained or lost its percent signs may mean 10 by it."""
    size = typical_size(values)
    if column.typical and size and has_percent_signs(series) != column.percent:
        ratio = size / column.typical if column.percent else column.typical / size
        if ratio > _OTHER_UNIT:
            now, then = ("no", "them") if column.percent else ("", "none")
            raise BadInput(
                f"column {column.name!r} has {now + ' ' * bool(now)}percent signs, but had {then} in training, "
                f"where a typical value was {column.typical:g}. 10% is read as 0.1: write the column as it was"
            )


def _hash_categories(codes: Array, keys: list[str]) -> Array:
    digests = (
        hashlib.blake2b(key.encode(), digest_size=8).digest() if key else bytes(8) for key in keys
    )
    return np.frombuffer(b"".join(digests), "<u8")[codes]


def _word_counter(**options: Any) -> Any:
    from sklearn.feature_extraction.text import HashingVectorizer  # slow to import

    usual = {"token_pattern": _TOKEN, "ngram_range": (1, 2), "alternate_sign": False, "norm": None}
    return HashingVectorizer(n_features=_WORD_BUCKETS, dtype=np.float32, **usual | options)


def _count_words(column: pd.Series, style: Style) -> Matrix:
    """Counts of words, signs and pairs of them. Each fold then picks its own vocabulary."""
    return sparse.csr_array(_word_counter().transform(as_prose(column, style).tolist()))


def word_columns(texts: list[str]) -> dict[int, str]:
    """The commonest words and pairs in these texts, by the column that counts them."""
    analyse = _word_counter().build_analyzer()
    common = Counter(word for text in texts for word in dict.fromkeys(analyse(text))).most_common(
        _NAMED_WORDS
    )
    words = [word for word, _ in reversed(common)]
    if not words:
        return {}
    return dict(
        zip(
            _word_counter(analyzer=lambda word: [word]).transform(words).indices.tolist(),
            words,
            strict=True,
        )
    )


def _date_parts(days: Array) -> list[Any]:
    dates = pd.DatetimeIndex(pd.to_datetime(np.floor(days), unit="D"))
    return [days, dates.month, dates.day, dates.day_of_week, days % 1 * 24]
