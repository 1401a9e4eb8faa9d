"""Reads a file or a Python object into a table. Text cells stay text; `cells` types them."""

import csv
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.io.common import get_handle
from python_calamine import CalamineError

from bakeoff.data.cells import is_missing, looks_like_value
from bakeoff.data.delimited import SAMPLE_ROWS, TITLE_ROWS, read_delimited
from bakeoff.data.table import Table, name_key
from bakeoff.errors import BadInput, unknown
from bakeoff.study import Reading

MAX_BYTES = 4 * 2**30
MAX_ROWS = 10_000_000
MAX_COLUMNS = 20_000
_UNREADABLE = (OSError, EOFError, pa.ArrowException, duckdb.Error, csv.Error, CalamineError,
               zipfile.BadZipFile, lzma.LZMAError, zlib.error, ImportError, ValueError)  # fmt: skip


def read_table(source: Any, reading: Reading, expected: Collection[str] = ()) -> Table:
    """`expected` holds names that, if they appear in the first row, show it to be a header."""
    if not isinstance(source, str | Path):
        table = _from_object(source)
    else:
        path = Path(source)
        if not path.is_file():
            raise BadInput(f"{path} is not a file")
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GB")
        try:
            table = _from_file(path, reading, expected)
        except BadInput as error:
            raise BadInput(f"{path}: {error}") from None
        except (UnicodeError, LookupError):
            raise BadInput(
                f"{path} is not {reading.encoding} text. If it is text, name its encoding, "
                "as in --encoding cp1252 or --encoding utf-16"
            ) from None
        except _UNREADABLE as error:
            raise BadInput(
                f"{path} cannot be read as a table: {str(error).splitlines()[0]}"
            ) from None
    _check_size(*table.frame.shape)
    return table


def _check_size(rows: int, columns: int) -> None:
    if not rows or not columns:
        raise BadInput("the data is empty: it has no rows")
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise BadInput(
            f"the data is past the limit of {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns"
        )


def _from_object(source: Any) -> Table:
    if hasattr(source, "to_pandas"):
        source = source.to_pandas()
    if isinstance(source, np.ndarray) and source.ndim > 2:
        raise BadInput(f"the data must have rows and columns; got {source.ndim} dimensions")
    frame = pd.DataFrame(source).reset_index(drop=True)
    named = list(frame.columns) != list(range(frame.shape[1]))
    return Table(frame.set_axis(_unique_names(map(str, frame.columns)), axis=1), named)


def _from_file(path: Path, reading: Reading, expected: Collection[str]) -> Table:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        frame = pd.read_parquet(path)
        return _from_object(frame.reset_index() if any(frame.index.names) else frame)
    is_sheet = suffix in (".xlsx", ".xlsm", ".xls", ".ods")
    table = _read_sheet(path, reading) if is_sheet else _read_text(path, reading)
    _check_size(*table.frame.shape)
    grid = table.frame.apply(lambda column: column.str.strip())
    filled = (grid != "").to_numpy()
    filled, grid = filled[filled.any(axis=1)], grid[filled.any(axis=1)]
    _check_size(*grid.shape)
    titles = _title_rows(filled)
    header = _has_header(grid.iloc[titles:], expected) if reading.header is None else reading.header
    # Without a header below it, a nearly empty row is a row with gaps.
    titles *= header
    used = filled[titles:].any(axis=0)
    # Empty margins go, unless they are gaps in unnamed rows of a known width.
    if header or len(expected) - len(used) not in (0, 1):
        grid = grid.iloc[titles:, used.argmax() : len(used) - used[::-1].argmax()]
    names = _unique_names(grid.iloc[0]) if header else [str(at) for at in range(grid.shape[1])]
    places = grid.index - grid.index[0]
    # A blank line after every row is a doubled line end. Two rows alone cannot show that.
    if not is_sheet and len(table.frame) > 3 - header and not (places % 2).any():
        places //= 2
    grid = grid.set_axis(places - int(header)).iloc[int(header) :].set_axis(names, axis=1)
    if header:
        # Files that were joined end to end repeat their header.
        suspects = grid[grid.iloc[:, -1] == names[-1]]
        grid = (
            grid.drop(suspects.index[(suspects == names).all(axis=1)]) if len(names) > 1 else grid
        )
    return Table(grid, header, table.separator, table.notes)


def _read_sheet(path: Path, reading: Reading) -> Table:
    with pd.ExcelFile(path, engine="calamine") as book:
        names = list(map(str, book.sheet_names))
        if reading.sheet is not None and reading.sheet not in names:
            raise unknown("sheet", reading.sheet, names)
        sheets = {
            name: pd.read_excel(book, name, header=None, dtype="str", na_filter=False)
            for name in ([reading.sheet] if reading.sheet else names)
        }
    # A cover page or a few notes beside the table are no reason to ask.
    largest = max(sheet.size for sheet in sheets.values())
    tables = [name for name, sheet in sheets.items() if 4 * sheet.size >= largest]
    if len(tables) > 1 and largest:
        raise BadInput(f"several sheets hold a table; choose one with --sheet: {', '.join(tables)}")
    return Table(sheets[tables[0]], notes=[f"Read the sheet {tables[0]!r}."] * (len(names) > 1))


def _read_text(path: Path, reading: Reading) -> Table:
    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        raw = opened.handle.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise BadInput(f"it unpacks to more than the limit of {MAX_BYTES // 2**30} GB")
    text = raw.decode(reading.encoding).removeprefix("\ufeff").removesuffix("\x1a")
    del raw
    if "\0" in text:
        raise UnicodeError
    cells, separator = read_delimited(text)
    return Table(cells, separator=separator)


def _title_rows(filled: Any) -> int:
    """How many rows at the top are a title that a spreadsheet padded to the table's width."""
    counts = filled[: TITLE_ROWS + 1].sum(axis=1)
    width = filled[:SAMPLE_ROWS].any(axis=0).sum()
    sparse = (counts == 1) | (counts <= min(2, width // 3))
    # The second header cell alone is filled when pandas saves one column with its index.
    sparse &= filled[: TITLE_ROWS + 1, filled.any(axis=0).argmax()] | (width > 2)
    first = int(np.argmin(sparse))
    return first if counts[first] >= width - 1 else 0


def _has_header(grid: pd.DataFrame, expected: Collection[str]) -> bool:
    first, body = list(grid.iloc[0]), grid.iloc[1:SAMPLE_ROWS]
    counted = [str(at) for at in range(len(first))]
    # A number may be a position, unless it is too large for one, like the year 2021.
    places = {str(at) for at in range(-len(first), max(len(first), len(expected)) + 1)}
    wanted = set(map(name_key, expected)) - places
    if wanted & set(map(name_key, first)) or (len(first) > 2 and first == counted):
        return True
    is_value = looks_like_value(grid.iloc[0]).to_numpy()
    is_word = ~is_value & ~is_missing(grid.iloc[0]).to_numpy()
    recurs = False
    for at, (_, column) in enumerate(body.items()):
        present = column[~is_missing(column)]
        if is_word[at] and len(present) and looks_like_value(present).mean() > 0.9:
            return True
        recurs |= bool(is_word[at] and (present == first[at]).any())
    if is_value.any() or recurs:
        return False
    if len(body) and not any(body.nunique() <= len(body) / 5):
        raise BadInput(
            f"its first row, {first[:3]}, may be names or data: give --header or --no-header"
        )
    return True


def _unique_names(cells: Any) -> list[str]:
    names = [" ".join(cell.split()) or f"unnamed_{at}" for at, cell in enumerate(cells)]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise BadInput(f"two columns are named {repeated[0]!r}; rename one")
    return names
