"""CSV and its kin as a grid of text: DuckDB finds the separator, and Arrow reads the cells."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from bakeoff.errors import BadInput

SAMPLE_ROWS = 500
TITLE_ROWS = 20
_SAMPLE_CHARACTERS = 2**18


def read_delimited(text: str) -> tuple[pd.DataFrame, str]:
    """The cells and their separator. The index counts empty rows too."""
    if not re.search(r"[^\s,;|]", text):
        raise BadInput("the file is empty")
    sample = text[: max(_SAMPLE_CHARACTERS, text.find("\n", _SAMPLE_CHARACTERS) + 1)]
    separator = _sniff_separator(sample)
    width, title_lines = _shape(sample, separator)
    names, ragged, blank = [str(at) for at in range(width)], [], []

    def judge(row: Any) -> str:
        if not row.text.replace(separator, "").strip():
            blank.append(row.number - 1 - title_lines)
            return "skip"
        ragged.append(row)
        return "error"

    quote = '"' if _uses_quotes(text, separator, width) else False
    try:
        cells = arrow_csv.read_csv(
            pa.BufferReader(text.encode()),
            arrow_csv.ReadOptions(
                column_names=names, skip_rows=title_lines, use_threads=False, block_size=2**24
            ),
            arrow_csv.ParseOptions(
                delimiter=separator,
                quote_char=quote,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=judge,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        ).to_pandas()
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise BadInput(
            f"the file is ragged: row {ragged[0].number} has {ragged[0].actual_columns} cells "
            f"where most have {width}: {ragged[0].text[:60]!r}"
        ) from None
    if quote and '"' in text:
        _refuse_swallowed_rows(cells, separator, text.rstrip().endswith('"'))
    return cells.set_axis(pd.RangeIndex(len(cells) + len(blank)).difference(blank)), separator


def _sniff_separator(sample: str) -> str:
    """Quoted cells are blanked first, since one stray quote would derail the sniffer."""
    lines = [line for line in re.sub('"[^"]*"', "x", sample).splitlines() if line.strip()]
    with TemporaryDirectory() as folder, duckdb.connect() as database:
        path = Path(folder, "sample.csv")
        path.write_text("\n".join(lines[:SAMPLE_ROWS]) + "\n", encoding="utf-8")
        query = """select Delimiter from sniff_csv(?, header=false, all_varchar=true, quote='',
                   escape='', comment='', ignore_errors=true)"""
        return str(database.execute(query, [str(path)]).fetchall()[0][0])


def _shape(sample: str, separator: str) -> tuple[int, int]:
    """How many cells most rows have, and how many short lines of title stand above the first."""
    csv.field_size_limit(max(csv.field_size_limit(), len(sample)))
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator)
    rows = [(row, reader.line_num) for row in islice(reader, SAMPLE_ROWS)]
    widths = Counter(len(row) for row, _ in rows if "".join(row).strip())
    width = max(widths, key=lambda one: (widths[one], one), default=1)
    first = next((at for at, (row, _) in enumerate(rows) if len(row) == width), 0)
    titled = all(sum(map(bool, row)) <= max(1, width - 2) for row, _ in rows[:first])
    return width, rows[first - 1][1] if titled and 0 < first <= TITLE_ROWS else 0


def _uses_quotes(text: str, separator: str, width: int) -> bool:
    """Tab-separated files often have one row a line, and quotation marks that are only text."""
    if separator != "\t" or '"' not in text:
        return True
    lines = [line for line in text.split("\n") if line.strip()]
    return any(line.count("\t") != width - 1 for line in lines) or not any(
        line.count('"') % 2 for line in lines
    )


def _refuse_swallowed_rows(cells: pd.DataFrame, separator: str, ends_in_quote: bool) -> None:
    """After a stray quote, whole rows become part of one cell."""
    gaps, last = cells.shape[1] - 1, cells.iloc[-1, -1]
    found = [last] if "\n" in last and not ends_in_quote else []
    for _, column in cells.items() if gaps > 2 else ():
        long = column[column.str.contains("\n", regex=False)]
        found += long[long.str.count(re.escape(separator)) == gaps * long.str.count("\n")].tolist()
    if found:
        raise BadInput(f"a quotation mark is not closed on its row, before {found[0][:40]!r}")
