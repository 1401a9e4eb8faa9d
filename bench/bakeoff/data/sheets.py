"""A workbook's table as a grid of typed values."""

from pathlib import Path

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook

from bakeoff.arrays import Array
from bakeoff.data.layout import Grid
from bakeoff.errors import BadInput, unknown
from bakeoff.study import Reading


def read_sheet(path: Path, reading: Reading) -> Grid:
    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        if reading.sheet is not None and reading.sheet not in names:
            raise unknown("sheet", reading.sheet, names)
        # The library cannot tell which cells of an OpenDocument sheet are merged.
        merges = path.suffix.lower() != ".ods"
        sheets = {
            name: _values(book, name, merges)
            for name in ([reading.sheet] if reading.sheet else names)
        }
    # A cover page or a few notes beside the table are no reason to ask.
    largest = max(sheet.size for sheet in sheets.values())
    tables = [name for name, sheet in sheets.items() if 4 * sheet.size >= largest]
    if len(tables) > 1 and largest:
        raise BadInput(f"several sheets hold a table; choose one with --sheet: {', '.join(tables)}")
    frame = pd.DataFrame(sheets[tables[0]], dtype=object).iloc[reading.skip_rows :]
    frame = frame[(frame != "").any(axis=1)]
    notes = [f"Read the sheet {tables[0]!r}."] * (len(names) > 1)
    return Grid(frame.iloc[: max(0, len(frame) - reading.skip_footer)], notes=notes)


def _values(book: CalamineWorkbook, name: str, merges: bool) -> Array:
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows = [list(map(_tidied, row)) for row in sheet.to_python(skip_empty_area=False)]
    values = np.array(rows or [[]], object)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges else ():
        area = values[top : bottom + 1, left : right + 1]
        # A title that is merged across the table stays one cell.
        if area.size and (left == right or (values[top] != "").sum() > 1):
            area[:] = area[0, 0]
    return values


def _tidied(cell: object) -> object:
    """Workbooks store whole numbers as floats."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return cell.strip() if isinstance(cell, str) else cell
