"""CSV and its kin as a grid of text: CleverCSV finds the separator, and Arrow reads the cells."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from bakeoff.data.layout import Grid, looks_like_value
from bakeoff.data.table import check_size, name_key, positions
from bakeoff.errors import BadInput
from bakeoff.study import Reading

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 2**15
_ROWS_OF_WORDS = 10
_MARKS = [",", ";", "\t", "|"]
_QUOTED = r'("[^"]*")'


def read_delimited(text: str, reading: Reading, expected: Collection[str]) -> Grid:
    text = _without_skipped_lines(text if "\n" in text else text.replace("\r", "\n"), reading)
    if not re.search(r"[^\s,;|]", text):
        raise BadInput("the file is empty")
    separator = reading.sep or _find_separator(_sample(text), expected)
    # NumPy writes the header as the last comment above the rows.
    header = re.match(r"(?:#.*\n)*# (.*\n)(.*)", text) if separator == " " else None
    if (
        header
        and len(header[1].split()) == len(header[2].split())
        and _has_name([header[1]], " ", expected)
    ):
        text = text[header.start(1) :]
    # Arrow takes every space for a separator, and no quote after a space for a quote.
    padding = (
        r"^ +| +(?=[ \r\n]|\Z)" if separator == " " else rf'(?<={re.escape(separator)}) +(?=")'
    )
    unpad = re.compile(f"{_QUOTED}|{padding}", re.MULTILINE)
    if separator == " " or unpad.sub(r"\1", _sample(text)) != _sample(text):
        text = unpad.sub(r"\1", text)
    quoted = _uses_quotes(text, separator)
    widths = Counter(row.actual_columns for row in _parse(_sample(text), separator, 1, quoted)[1])
    width = max(widths, key=lambda count: (widths[count], count), default=1)
    check_size(1, width)
    frame, misfits = _parse(text, separator, width, quoted)
    if quoted and '"' in text:
        _refuse_swallowed_rows(frame, separator, text.rstrip().endswith('"'))
    return _place_misfits(Grid(frame, separator), misfits, quoted, reading.skip_rows)


def _without_skipped_lines(text: str, reading: Reading) -> str:
    text = "".join(text.split("\n", reading.skip_rows)[reading.skip_rows :])
    for _ in range(reading.skip_footer):
        text = text.rstrip().rpartition("\n")[0]
    return text


def _sample(text: str) -> str:
    """Some whole lines from the top, without comments. Of very long lines, a few."""
    lines: list[str] = []
    size = 0
    for found in re.finditer(r"^(?!# )[^\n]*\S[^\n]*", text, re.MULTILINE):
        lines.append(found[0])
        size += len(found[0])
        if len(lines) >= (_SAMPLE_LINES if size < _SAMPLE_CHARACTERS else 5):
            break
    return "\n".join(lines) + "\n"


def _find_separator(sample: str, expected: Collection[str]) -> str:
    from clevercsv import Detector  # slow to import

    lines, unquoted = sample.splitlines(), re.sub(_QUOTED, "x", sample)
    if len(expected) > 1 and name_key(lines[0]) in set(map(name_key, expected)):
        # One column, whatever its cells hold.
        return "\x1f"
    rows = unquoted.splitlines()
    # A mark that only a title or a footer has is no candidate.
    common = [mark for mark in _MARKS if 2 * sum(mark in row for row in rows) >= len(rows)]
    named = [mark for mark in common if _has_name(lines, mark, expected)]
    if not named and _is_spaced(rows, common, expected):
        return " "
    marks = named or common or _MARKS
    # Commas stand inside cells far more often than tabs do, but a tab may be padding.
    if (
        "\t" in (named or common)
        and not re.search(r"[,;|]\t|\t[,;|]", unquoted)
        and re.search(r"\S\t+\S", unquoted)
    ):
        return "\t"
    dialect = Detector().detect(sample, delimiters=marks, method="consistency")
    return str((dialect and dialect.delimiter) or next(iter(named), ","))


def _is_spaced(rows: list[str], marks: list[str], expected: Collection[str]) -> bool:
    """Spaces part words too, so they count only where the rows agree on the number of cells."""
    width = Counter(len(row.split()) for row in rows).most_common(1)[0][0]
    even = [row for row in rows if len(row.split()) == width]
    if width < 2 or len(even) < min(0.9 * len(rows), max(len(rows) - 3, 2)):
        return False
    if marks == [","]:
        has_decimals = re.search(r"\d,\d+ +(\S+ +)*-?\d+,\d", even[-1])
        return bool(has_decimals or ("," not in even[0] and _has_name(even[:1], " ", expected)))
    # A few short texts have equally many words by chance.
    return not marks and (
        len(rows) >= _ROWS_OF_WORDS
        or bool(re.search(r"\d", even[-1]))
        or _has_name(even, " ", expected)
    )


def _has_name(lines: list[str], separator: str, expected: Collection[str]) -> bool:
    """Whether a line, parted like this, has a cell that is an expected name and no position."""
    found = {name_key(cell.strip(' "')) for line in lines for cell in line.split(separator)}
    return any(name_key(name) in found for name in expected if not name.lstrip("-").isdecimal())


def _parse(
    text: str, separator: str, width: int, quoted: bool
) -> tuple[pd.DataFrame, list[csv.InvalidRow]]:
    """The rows of this width under their line numbers, and the other rows."""
    misfits, names = [], positions(width)

    def set_aside(row: csv.InvalidRow) -> str:
        misfits.append(row)
        return "skip"

    table = csv.read_csv(
        pa.BufferReader(text.encode()),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        csv.ParseOptions(
            delimiter=separator,
            quote_char=quoted and '"',
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    frame = pa.table(list(map(compute.utf8_trim_whitespace, table.columns)), names).to_pandas()
    lines = np.delete(np.arange(len(frame) + len(misfits)), [row.number - 1 for row in misfits])
    return frame.set_axis(lines), misfits


def _place_misfits(grid: Grid, misfits: list[csv.InvalidRow], quoted: bool, skipped: int) -> Grid:
    """A row of another width may have a trailing separator, or be a comment, title or footer."""
    frame, separator, width = grid.cells, grid.separator, grid.cells.shape[1]
    comments = [row.number - 1 for row in misfits if row.text.startswith("#")]
    misfits = [row for row in misfits if row.text.strip(f"{separator} \t")[:1] not in ("", "#")]
    ends_empty = (frame.iloc[:, -1] == "").all()
    mended = {
        row.number - 1: row.text[:-1] if row.actual_columns > width else row.text + separator
        for row in misfits
        if row.actual_columns == (width + 1 if row.text.endswith(separator) else width - ends_empty)
    }
    if mended:
        more = _parse("\n".join(mended.values()), separator, width, quoted)[0]
        frame = pd.concat([frame, more.set_axis(list(mended))]).sort_index()
    others = [row for row in misfits if row.number - 1 not in mended]
    filled = frame.index[(frame != "").any(axis=1)] if others else frame.index
    for row in others:
        texts = _parse(row.text, separator, row.actual_columns, quoted)[0].iloc[0]
        is_data = len(texts) > 1 and looks_like_value(texts).any()
        if row.number <= filled.min() and len(texts) == width - 1 > 1 and not is_data:
            grid.short_line = texts.tolist()
        elif row.number > filled.max() and (len(texts) < width or not is_data):
            grid.notes.append(f"Left out the footer {row.text[:60]!r}.")
        elif row.number > filled.min() or (is_data and looks_like_value(texts).mean() > 0.5):
            raise BadInput(
                f"the file is ragged: row {row.number + skipped} has {len(texts)} cells where most "
                f"have {width}: {row.text[:60]!r}. Mend it, or see --sep, --skip-rows and --skip-footer"
            )
    grid.cells = frame.set_axis(frame.index - np.searchsorted(comments, frame.index))
    return grid


def _uses_quotes(text: str, separator: str) -> bool:
    """Tab-separated files often have one row a line, and quotation marks that are only text."""
    if separator != "\t" or '"' not in text:
        return True
    lines = [line for line in text.split("\n") if line.strip()]
    is_even = len({line.count("\t") for line in lines}) == 1
    return not (is_even and any(line.count('"') % 2 for line in lines))


def _refuse_swallowed_rows(cells: pd.DataFrame, separator: str, ends_in_quote: bool) -> None:
    """After a stray quote, whole rows become part of one cell."""
    gaps, last = cells.shape[1] - 1, cells.iloc[-1, -1]
    found = [last] if "\n" in last and not ends_in_quote else []
    for _, column in cells.items() if gaps > 2 else ():
        long = column[column.str.contains("\n", regex=False)]
        found += long[long.str.count(re.escape(separator)) == gaps * long.str.count("\n")].tolist()
    if found:
        raise BadInput(f"a quotation mark is not closed on its row, before {found[0][:40]!r}")
