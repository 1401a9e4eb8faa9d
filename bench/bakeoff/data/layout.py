"""Finds the table in a grid of cells: below any title, inside empty margins, with or without a header."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bakeoff.arrays import Array
from bakeoff.data import cells
from bakeoff.data.dates import looks_like_date
from bakeoff.data.numbers import looks_like_duration, looks_like_number
from bakeoff.data.table import Table, check_size, name_key, positions, unique_names
from bakeoff.errors import BadInput

_SAMPLE_ROWS, _SAMPLE_COLUMNS, _TITLE_ROWS = 500, 200, 20
_SAMPLE_CELLS, _SHORT_FILE = 500_000, 10


@dataclass
class Grid:
    cells: pd.DataFrame
    """Trimmed text, or a sheet's typed values; "" where nothing is. The index counts empty rows."""
    separator: str = ""
    short_line: list[str] = field(default_factory=list)
    """The line just above, if it has one cell too few: a title, or names as R writes them."""
    notes: list[str] = field(default_factory=list)


def looks_like_value(text: pd.Series) -> pd.Series:
    found = looks_like_number(text)
    return found if found.all() else found | looks_like_date(text) | looks_like_duration(text)


def find_table(grid: Grid, header: bool | None, expected: Collection[str]) -> Table:
    """`expected` holds names that show the row in which they stand to be the header."""
    check_size(*grid.cells.shape)
    filled = (grid.cells != "").to_numpy(bool)
    frame = grid.cells if filled.any(axis=1).all() else grid.cells[filled.any(axis=1)]
    filled = filled[filled.any(axis=1)]
    check_size(*frame.shape)
    top = frame.iloc[: min(_SAMPLE_ROWS, _SAMPLE_CELLS // frame.shape[1])].to_numpy(object)
    # A number may be a position, unless it is too large for one, like the year 2021.
    places = {str(at) for at in range(-top.shape[1], max(top.shape[1], len(expected)) + 1)}
    wanted = set(map(name_key, expected)) - places
    start = _first_row(top, filled, wanted)
    names = None
    if header is not False and grid.short_line and not _shows_header(top[start:], wanted):
        names, start, header = ["", *grid.short_line], 0, True
    elif header is None:
        header = _has_header(top[start:], wanted)
    # Without a header below it, a nearly empty row is a row with gaps.
    start *= header
    used = filled[start:].any(axis=0) | (names is not None)
    # Empty margins go, unless they are gaps in unnamed rows of a known width.
    if header or len(expected) - len(used) not in (0, 1):
        frame = frame.iloc[start:, used.argmax() : len(used) - used[::-1].argmax()]
    rows = frame.index - frame.index[0]
    # A blank line after every row is a doubled line end. Two rows alone cannot show that.
    if grid.separator and len(grid.cells) > 3 - header and not (rows % 2).any():
        rows //= 2
    if header and names is None:
        first = frame.iloc[:1].to_numpy(object)[0]
        # Files that were joined end to end repeat their header.
        suspects = np.flatnonzero(frame.iloc[:, -1] == first[-1])[: 1 if len(first) == 1 else None]
        repeats = suspects
        if len(suspects) > 1:
            repeats = suspects[(frame.iloc[suspects].to_numpy(object) == first).all(axis=1)]
        names, rows = list(first), rows.delete(repeats) - 1
        frame = frame.iloc[1:] if len(repeats) == 1 else frame.drop(frame.index[repeats])
    frame = frame.set_axis(rows).set_axis(unique_names(names or positions(frame.shape[1])), axis=1)
    return Table(frame, header, grid.separator or ",", grid.notes)


def _first_row(top: Array, filled: Array, wanted: set[str]) -> int:
    """The first row below any title and comments that were padded to the table's width."""
    for at, row in enumerate(top[:_TITLE_ROWS]):
        if filled[at].sum() > 1 and _names_any(row, wanted):
            return at
    head = filled[: _TITLE_ROWS + 1]
    counts = head.sum(axis=1)
    # A note beside the table does not widen it.
    width = (filled[:_SAMPLE_ROWS].sum(axis=0) > (len(filled) > _SHORT_FILE)).sum()
    is_title = (counts == 1) | (counts <= min(2, width // 3))
    # The second header cell alone is filled when pandas saves one column with its index.
    is_title &= head[:, filled.any(axis=0).argmax()] | (width > 2)
    is_comment = np.array([str(cell).startswith("#") for cell in top[: len(head), 0]])
    is_caption = (counts == 2) & (width > 3)
    # The header itself may start with # or have gaps, so such rows go only where a header follows.
    for skipped in (is_title | is_comment | is_caption, is_title):
        first = int(np.argmin(skipped))
        if counts[first] >= width - 1 and (
            skipped is is_title or _shows_header(top[first:], wanted)
        ):
            return first
    return 0


def _names_any(row: Array, wanted: set[str]) -> bool:
    return any(name_key(str(cell)) in wanted for cell in row)


def _text_columns(top: Array) -> list[pd.Series]:
    chosen = np.unique(np.linspace(0, top.shape[1] - 1, _SAMPLE_COLUMNS).astype(int))
    return [pd.Series(top[:, at]).astype("str") for at in chosen]


def _shows_header(top: Array, wanted: set[str]) -> bool:
    """Whether the first row has an expected name, or a word above numbers or dates."""
    if _names_any(top[0], wanted) or list(map(str, top[0])) == positions(max(3, len(top[0]))):
        return True
    for column in _text_columns(top):
        present = ~cells.is_missing(column).to_numpy()
        is_value = looks_like_value(column).to_numpy()
        body = is_value[1:][present[1:]]
        # A row of units may stand between the name and the values.
        if present[0] and not is_value[0] and len(body) and body[len(body) > 3 :].mean() > 0.9:
            return True
    return False


def _are_years(values: pd.Series) -> Array:
    return cells.matches(values.astype("str"), r"^(19|20)\d\d$")


def _has_header(top: Array, wanted: set[str]) -> bool:
    if _shows_header(top, wanted):
        return True
    columns, first = _text_columns(top), pd.Series(top[0]).astype("str")
    values = first[looks_like_value(first)]
    if len(values) > 1 and len(top) > _SHORT_FILE and values.is_unique and _are_years(values).all():
        return bool(_are_years(pd.Series(top[1:, values.index].ravel())).mean() < 0.1)
    recurs = any(
        (column[1:] == column[0]).any()
        for column in columns
        if column[0].lower() not in cells.MISSING
    )
    if recurs or len(values):
        return False
    if len(top) > 1 and not any(column[1:].nunique() <= (len(top) - 1) / 5 for column in columns):
        raise BadInput(
            f"its first row, {first[:3].tolist()}, may be names or data: give --header or --no-header"
        )
    return True
