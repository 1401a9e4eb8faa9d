"""Leaves out rows that are no data: units or a second header on top, totals, comments and footers."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from bakeoff.arrays import Array
from bakeoff.data import cells
from bakeoff.data.cells import Style
from bakeoff.data.layout import looks_like_value
from bakeoff.data.numbers import looks_like_number, read_numbers
from bakeoff.data.table import Table
from bakeoff.errors import BadInput

_EDGE_ROWS, _LEAST_ROWS = 3, 5
_COLUMNS, _LABEL_COLUMNS, _SUMMED_COLUMNS = 60, 3, 8
_TOTAL = r"(?i)^(\S+ ){0,2}(sub-?)?(totals?|sum|summe|gesamt|average|mean)\b.{0,20}$"
_BARE_TOTAL = r"(?i)^(grand )?(totals?|sum|summe|gesamt|average|mean):?$"
_TOLERANCE = 2e-3


def without_stray_rows(table: Table, style: Style) -> Table:
    """The table without them, and with a note for each kind. The other rows keep their places."""
    whole = table.frame
    if len(whole) < _LEAST_ROWS:
        return table
    frame = whole.iloc[:, np.unique(np.linspace(0, whole.shape[1] - 1, _COLUMNS).astype(int))]
    frame = frame[[name for name, column in frame.items() if cells.is_flat(column)]]
    body = frame.iloc[1 + len(frame) // 20 : -1 - len(frame) // 20]
    samples = {name: cells.sample_of(column).astype("str") for name, column in body.items()}
    valued = [
        name for name, text in samples.items() if looks_like_value(text).sum() > 0.9 * len(text)
    ]
    numeric = [name for name in valued if looks_like_number(samples[name]).any()]
    found = {
        "units or a second header": list(_headings(frame, valued, samples))
        if table.has_header
        else [],
        "totals": list(_totals(frame, numeric, style)),
        "a footer or a comment": list(_remarks(whole)),
    }
    notes = []
    for kind, rows in found.items():
        if rows:
            shown = ", ".join(filter(None, cells.as_text(frame.iloc[rows[0]])))[:60]
            more = f" and {len(rows) - 1:,} more" * (len(rows) > 1)
            notes.append(f"Left out data row {frame.index[rows[0]]}{more} as {kind}: {shown!r}.")
    stray = whole.index[[row for rows in found.values() for row in rows]]
    return replace(table, frame=whole.drop(stray), notes=table.notes + notes) if notes else table


def _headings(
    frame: pd.DataFrame, valued: list[str], samples: dict[str, pd.Series]
) -> Iterator[int]:
    """First rows with words above the numbers, and with none of the values that categories have."""
    repeating = [name for name, text in samples.items() if text.nunique() <= len(text) / 5]
    for at in range(_EDGE_ROWS):
        row = cells.as_text(frame.iloc[at])
        if set(row) - {""} == {"-"}:
            # The mark for "no unit", in every cell that has one.
            yield at
            continue
        row = row[~cells.is_missing(row)]
        known = [name for name in row.index if name in valued or name in repeating]
        is_data = looks_like_value(row[known]).any() or any(
            (cells.as_text(frame[name]).str.lower() == row[name].lower()).sum() > 1
            for name in known
        )
        if is_data or len(known) < min(2, max(len(row), 1)) or frame.shape[1] < 2:
            return
        yield at


def _totals(frame: pd.DataFrame, numeric: list[str], style: Style) -> Iterator[int]:
    """Rows that are called a total and add up, and a last row that does either."""
    count = len(frame)
    labelled, bare = np.zeros((2, count), bool)
    for _, column in frame.iloc[:, :_LABEL_COLUMNS].items() if numeric else ():
        if cells.is_textual(column):
            labelled |= cells.matches(column.astype("str"), _TOTAL)
            found = np.flatnonzero(cells.matches(cells.as_text(column[labelled]), _BARE_TOTAL))
            found = np.flatnonzero(labelled)[found]
            bare[found] |= (found >= count - _EDGE_ROWS).all()
    columns = []
    for name in numeric[:_SUMMED_COLUMNS]:
        with suppress(BadInput):  # it is said again if the column is used
            columns.append(read_numbers(frame[name], style)[0])
    if not columns:
        return
    values = np.column_stack(columns)
    candidates = np.flatnonzero(labelled | (np.arange(count) == count - 1))
    sums = np.cumsum(np.where(labelled[:, None], 0, np.nan_to_num(values)), axis=0)
    start = 0
    for at in candidates:
        # Small whole numbers add up by chance, so a total must also outgrow the rows in it.
        largest = abs(np.nan_to_num(values[start if labelled[at] else 0 : at])).max(
            axis=0, initial=0
        )
        outgrows = abs(values[at]) > largest * (1 if labelled[at] else 2)
        block = sums[at - 1] - (sums[start - 1] if start and labelled[at] else 0)
        wanted = [block, sums[-1]] if labelled[at] else [block]
        if bare[at] or any(
            _adds_up(values[at], np.where(outgrows, total, np.nan)) for total in wanted
        ):
            yield int(at)
        start = int(at) + 1


def _adds_up(row: Array, sums: Array) -> bool:
    """In most columns, or in two: a row of totals often has means for some."""
    filled = np.nan_to_num(row) != 0
    equal = np.isclose(row, sums, _TOLERANCE, 0)[filled]
    return bool(equal.sum() > min(1, len(equal) / 2))


def _remarks(frame: pd.DataFrame) -> Iterator[int]:
    """Rows with words in their first cell and nothing else: at the end, or marked by #."""
    if frame.shape[1] < 2 or not (
        cells.is_textual(frame.iloc[:, 0]) and cells.is_flat(frame.iloc[:, 0])
    ):
        return
    first, count = cells.as_text(frame.iloc[:, 0]), len(frame)

    def stands_alone(at: int) -> bool:
        rest = frame.iloc[at, 1:].dropna()
        is_empty = cells.is_flat(rest) and (cells.as_text(rest) == "").all()
        return bool(is_empty and (first == first.iloc[at]).sum() == 1)

    yield from filter(stands_alone, np.flatnonzero(cells.matches(first, "^# "))[:100].tolist())
    # Beside a single other column, a text without its label would look the same.
    if frame.shape[1] > 2 or first.str.contains(" ").mean() < 0.5:
        for at in range(count - 1, count - 1 - _EDGE_ROWS, -1):
            text = first.iloc[at : at + 1]
            if (
                not stands_alone(at)
                or not text.str.contains("[ :]").all()
                or looks_like_value(text).all()
            ):
                return
            yield at
