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

_EDGE_ROWS, _FOOTER_ROWS, _LEAST_ROWS = 3, 10, 5
_COLUMNS, _LABEL_COLUMNS, _SUMMED_COLUMNS = 60, 3, 8
_TOTAL = r"(?i)^(\S+ ){0,2}(sub-?)?(totals?|sum|summe|gesamt|average|mean)\b.{0,20}$"
_BARE_TOTAL = r"(?i)^(grand )?(totals?|sum|summe|gesamt):?$"
_STATISTIC = r"(?i)^(average|mean|median|min(imum)?|max(imum)?|count|sd|st\.? ?d(ev)?)[.:]?$"
_TOLERANCE, _NEAR_THE_MEAN = 2e-3, 0.05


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
    repeating = [name for name, text in samples.items() if text.nunique() <= len(text) / 5]
    headings = list(_headings(frame, valued, repeating)) if table.has_header else []
    remarks = sorted(set(_remarks(whole)))
    others = np.delete(np.arange(len(frame)), headings + remarks)
    totals = _totals(frame.iloc[others] if headings or remarks else frame, numeric, style)
    found = {
        "units or a second header": headings,
        "totals": others[sorted(totals)].tolist(),
        "a footer or a comment": remarks,
    }
    notes = []
    for kind, rows in found.items():
        if rows:
            shown = ", ".join(filter(None, cells.as_text(frame.iloc[rows[0]])))[:60]
            more = f" and {len(rows) - 1:,} more" * (len(rows) > 1)
            notes.append(f"Left out data row {frame.index[rows[0]]}{more} as {kind}: {shown!r}.")
    stray = whole.index[[row for rows in found.values() for row in rows]]
    return replace(table, frame=whole.drop(stray), notes=table.notes + notes) if notes else table


def _headings(frame: pd.DataFrame, valued: list[str], repeating: list[str]) -> Iterator[int]:
    """First rows with words above the numbers, and with none of the values that categories have."""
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
        # Rare categories beside missing numbers are data too.
        is_data |= bool(valued) and not row.index.isin(valued).any()
        if is_data or len(known) < min(2, max(len(row), 1)) or frame.shape[1] < 2:
            return
        yield at


def _totals(frame: pd.DataFrame, numeric: list[str], style: Style) -> set[int]:
    """Rows that sum up the others, and those that are only called so at the table's end."""
    columns = []
    for name in numeric[:_SUMMED_COLUMNS]:
        with suppress(BadInput):  # it is said again if the column is used
            columns.append(read_numbers(frame[name], style)[0])
    if not columns or len(frame) < 2:
        return set()
    values, last = np.column_stack(columns), len(frame) - 1
    labels = [
        cells.as_text(column)
        for _, column in frame.iloc[:, :_LABEL_COLUMNS].items()
        if cells.is_textual(column) and cells.plain_numbers(column) is None
    ]

    def called(pattern: str) -> Array:
        found = np.zeros(len(frame), bool)
        for text in labels:
            found |= cells.matches(text, pattern)
        return found

    labelled, statistic = called(_TOTAL), called(_STATISTIC)
    plain = np.where((labelled | statistic)[:, None], np.nan, values)
    sums, found, start = np.nansum(plain, axis=0), set(), 0
    for at in np.flatnonzero(labelled).tolist():
        block = np.nan_to_num(plain[start:at])
        # Small whole numbers add up by chance, so a total must also outgrow the rows in it.
        outgrows = abs(values[at]) > abs(block).max(axis=0, initial=0)
        if any(_adds_up(values[at], total, outgrows) for total in (block.sum(axis=0), sums)):
            found.add(at)
        start = at + 1
    # Without a label, a total must outgrow every other row by far.
    for at in (0, last):
        outgrows = (abs(plain) >= abs(values[at]) / 2).sum(axis=0) <= 1
        if _adds_up(values[at], sums - np.nan_to_num(plain[at]), outgrows):
            found.add(at)
    bare = np.flatnonzero(called(_BARE_TOTAL)) if labelled.any() else np.zeros(0, int)
    found.update(bare.tolist() if (bare > last - _EDGE_ROWS).all() else ())
    # "Average" may be a grade and "Max" a name, so these need a total above them or the numbers.
    for at in np.flatnonzero(statistic).tolist() if statistic.sum() <= _FOOTER_ROWS else ():
        is_at_edge = statistic[at:].all() or at == 0
        if is_at_edge and (at - 1 in found or _is_central(values[at], plain)):
            found.add(at)
    return found


def _is_central(row: Array, others: Array) -> bool:
    """Whether a row holds the mean or the median of the others in most columns."""
    frame, filled = pd.DataFrame(others), ~np.isnan(row)
    return any(
        (abs(centre - row) <= _NEAR_THE_MEAN * frame.std())[filled].mean() > 0.5
        for centre in (frame.mean(), frame.median().where(frame.nunique() > len(frame) / 2))
    )


def _adds_up(row: Array, sums: Array, outgrows: Array) -> bool:
    """In most columns, or in two: a row of totals often has means for some."""
    filled = np.nan_to_num(row) != 0
    equal = (np.isclose(row, sums, _TOLERANCE, 0) & outgrows)[filled]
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
        for at in range(count - 1, max(0, count - 1 - _FOOTER_ROWS), -1):
            text = first.iloc[at : at + 1]
            if (
                not stands_alone(at)
                or not text.str.contains("[ :]").all()
                or looks_like_value(text).all()
            ):
                return
            yield at
