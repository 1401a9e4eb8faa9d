"""Decides what each column of a table is."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bakeoff.data import cells
from bakeoff.data.cells import Style
from bakeoff.errors import BadInput

USED_KINDS = ("number", "boolean", "date", "category", "text")
# A column is still numbers or dates with this share of other cells, which count as missing.
_STRAY_SHARE = 0.05
_ROWS_FOR_ID = 20
_RUNNING_SPREAD = 1.5
_ID_NAME = r"(?i:(^|[\W_])(p?id|uu?id|key|index|unnamed|no|nr)($|[\W_]))|[a-z](Id|ID)$"


@dataclass(frozen=True)
class Column:
    """`kind` is one of USED_KINDS, or says why the column is no input: id, constant, target..."""

    name: str
    kind: str
    detail: str = ""


def infer_column(column: pd.Series, style: Style, kind: str | None, keep_all: bool) -> Column:
    """How to read a column. `kind` is the user's word; `keep_all` spares IDs and constants."""
    name, decided = str(column.name), kind is not None
    kind = kind or _kind_of(column)
    if kind in ("category", "text"):
        text = cells.as_text(column)
        missing = cells.is_missing(text) & (text.str.lower() != "none")
        distinct, count = text[~missing].str.lower().nunique(), int((~missing).sum())
        details = [f"{distinct:,} values"] * (kind == "category")
        is_id = kind == "category" and distinct >= 0.98 * count
    else:
        values, unread = (cells.read_dates if kind == "date" else cells.read_numbers)(column, style)
        present = values[~np.isnan(values)]
        count, details = len(present), []
        distinct = 0 if not count else 1 + int(present.min() < present.max())
        if len(unread) and decided and not count:
            raise BadInput(f"column {name!r} cannot be read as a {kind}: {unread.iloc[0]!r}")
        if len(unread):
            details.append(f"{len(unread):,} unreadable, such as {unread.iloc[0][:30]!r}")
        is_id = kind == "number" and count == len(column) and _numbers_the_rows(name, present)
    if count < len(column):
        details.append(f"{len(column) - count:,} missing")
    if not (decided or keep_all):
        if distinct + (count < len(column)) <= 1:
            return Column(name, "constant")
        if is_id and count >= _ROWS_FOR_ID:
            return Column(name, "id")
    return Column(name, kind, ", ".join(details))


def _kind_of(column: pd.Series) -> str:
    if types.is_bool_dtype(column):
        return "boolean"
    if types.is_datetime64_any_dtype(column):
        return "date"
    if types.is_numeric_dtype(column):
        return "number"
    text = cells.sample_of(column)
    if isinstance(column.dtype, pd.CategoricalDtype) or text.empty:
        return "category"
    words = set(text.str.lower().unique().tolist())
    if any(words <= pair for pair in ({"yes", "no"}, {"true", "false"}, {"y", "n"})):
        # "None" or "NA" beside yes and no reads as missing, which the models see as a third state.
        return "boolean"
    numeric = cells.looks_like_number(text)
    # One stray cell must not turn a short column of measurements into categories.
    if numeric.mean() >= 1 - _STRAY_SHARE or (
        text[numeric].nunique() > 10 >= 5 * text[~numeric].nunique()
    ):
        # Postcodes and the like give themselves away by a leading zero.
        return "category" if text.str.fullmatch(r"0\d{2,}").any() else "number"
    if cells.looks_like_date(text).mean() >= 1 - _STRAY_SHARE:
        return "date"
    return "text" if _is_free_text(column, text) else "category"


def _is_free_text(column: pd.Series, sample: pd.Series) -> bool:
    """Long names that repeat, such as products, are categories. Their count needs the whole column."""
    sizes = cells.as_text(column).replace("", None).value_counts()
    share, words = len(sizes) / sizes.sum(), word_count(sample)
    if (share > 0.5 and words >= 2) or (share > 0.2 and words >= 4 and len(sizes) > 50):
        return True
    # A filler such as "No comment" may stand in most rows, with free text in the others.
    own = sizes[sizes < max(10, 0.02 * sizes.sum())]
    return len(own) > max(20, 0.8 * own.sum()) and word_count(pd.Series(own.index[:2_000])) >= 3


def word_count(text: pd.Series) -> float:
    """The mean for some cells. Where a script has no spaces, two characters count as a word."""
    return float((1 + text.str.count(r"\s+") + text.str.count(cells.UNSPACED) // 2).mean())


def _numbers_the_rows(name: str, values: np.ndarray) -> bool:
    """Whether whole numbers, all different, run with few gaps or go by a name such as `user_id`."""
    if not np.array_equal(values[:100], values[:100].round()) or not pd.Index(values).is_unique:
        return False
    # Measurements that filled their range so closely would repeat. Deleted rows leave some gaps.
    return bool(np.ptp(values) < _RUNNING_SPREAD * len(values) or re.search(_ID_NAME, name))


def type_columns(
    frame: pd.DataFrame, style: Style, roles: dict[str, str], kinds: dict[str, Any], raw: bool
) -> tuple[Column, ...]:
    alone = frame.shape[1] - len(roles) == 1
    columns = []
    for name in frame.columns:
        if name in roles:
            columns.append(Column(name, roles[name]))
            continue
        column = infer_column(frame[name], style, kinds.get(name), keep_all=raw)
        if alone and column.kind == "id":
            # A lone x of 0, 1, 2... is a measurement, and lone words are texts.
            column = infer_column(frame[name], style, None, keep_all=True)
            column = Column(name, "text") if column.kind == "category" else column
        if raw and (column.kind not in ("number", "boolean") or column.detail):
            raise BadInput(
                f"raw = true needs complete numbers, but {name!r} is: {column.kind}, {column.detail}"
            )
        columns.append(column)
    inputs = [column for column in columns if column.kind in USED_KINDS]
    if len(inputs) == 1 and (lone := inputs[0]).kind == "category" and lone.name not in kinds:
        is_worded = word_count(cells.sample_of(frame[lone.name])) >= 4
        columns[columns.index(lone)] = Column(lone.name, "text") if is_worded else lone
    if not inputs:
        raise BadInput(
            "no column is left to learn from, once targets, IDs and constant columns are out"
        )
    return tuple(columns)
