"""Reads a column of numbers, booleans or durations, however they were spelled."""

import numpy as np
import pandas as pd
from pandas.api import types

from bakeoff.arrays import Array
from bakeoff.data import cells
from bakeoff.data.cells import Style
from bakeoff.errors import BadInput

_WORDS = {"yes": 1, "no": 0, "true": 1, "false": 0}
BOOLEANS = _WORDS | {"y": 1, "n": 0, "t": 1, "f": 0}
_EXPONENT, _INFINITY = r"(?:[eE][+-]?\d+)?", r"(?i:[+-]?inf(?:inity)?)"
_NUMBER = {
    ".": rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:,\d\d)*(?:,\d{{3}})+)(?:\.\d*)?|\.\d+){_EXPONENT}",
    ",": rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d*)?|,\d+){_EXPONENT}",
}
_ONLY_A_POINT = r"^-?\d+\.(\d\d?|\d{4,})$"
_DURATION = r"(?i)(?:-?\d+ days?,? ?)?[+-]?\d+(?::[0-5]\d){1,2}(?:\.\d+)?(?: ?[ap]m)?|-?\d+ days?"
_SAMPLE = 2_000
_HALF_DAY = 12 * 3_600


def _bare(text: pd.Series) -> pd.Series:
    """Numbers without currency signs, percent signs, or spaces between thousands."""
    if not cells.matches(text, "[^0-9A-Za-z.,+-]|-$").any():
        return text
    text = text.str.normalize("NFKC").str.replace("\u2212", "-")
    for pattern, replacement in (
        ("[$€£¥₹%] ?| [$€£¥₹%]", ""),
        ("(\\d)[ '\u2019](\\d{3})", r"\1\2"),
        ("(\\d{4})[ '\u2019](\\d{3})", r"\1\2"),
        (r"^\(([\d.,]+)\)$", r"-\1"),
        (r"^([\d.,]+)-$", r"-\1"),
    ):
        text = text.str.replace(pattern, replacement, regex=True)
    return text


def looks_like_number(text: pd.Series) -> pd.Series:
    if (plain := cells.plain_numbers(text)) is not None:
        return pd.Series(~np.isnan(plain), text.index)
    return _bare(text).str.fullmatch(f"{_NUMBER['.']}|{_NUMBER[',']}|{_INFINITY}")


def looks_like_duration(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(_DURATION)


def decimal_marks(text: pd.Series) -> dict[str, pd.Series]:
    """Each mark that some cells can only mean as a decimal mark, with those cells."""
    if cells.matches(text, _ONLY_A_POINT).all():
        return {".": text} if len(text) else {}
    bare = _bare(text)
    point, comma = (bare.str.fullmatch(_NUMBER[mark]) for mark in ".,")
    only = {".": text[point & ~comma], ",": text[comma & ~point]}
    return {mark: shown for mark, shown in only.items() if len(shown)}


def has_percent_signs(column: pd.Series) -> bool:
    if not cells.is_textual(column):
        return False
    some = column.iloc[:: len(column) // _SAMPLE + 1] if len(column) >= _SAMPLE else column
    return bool(cells.matches(some if some.dtype == "str" else some.astype("str"), "%").any())


def read_numbers(column: pd.Series, style: Style, boolean: bool = False) -> tuple[Array, pd.Series]:
    """The values, NaN where missing, and the cells that are neither numbers nor marks for missing."""
    unread = cells.NO_CELLS
    if types.is_numeric_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
    elif (boolean and (plain := _plain_booleans(column)) is not None) or (
        style.decimal == "." and (plain := cells.plain_numbers(column)) is not None
    ):
        values = plain
    else:
        typed, words = (
            cells.typed_numbers(column),
            BOOLEANS if boolean or style.format_1 else _WORDS,
        )
        values = np.empty(len(column))
        values[typed] = column[typed].to_numpy(object).astype(float)
        values[~typed], unread = cells.read_distinct(
            column[~typed], lambda text: _parse_numbers(text, style, words)
        )
    too_large = np.abs(values) > 1e30
    if too_large.any():
        row = column.index[too_large.argmax()]
        raise BadInput(
            f"column {column.name!r} holds an infinite or huge number in data row {row}: "
            f"{column[row]}. Replace it, or leave the cell empty"
        )
    return values, unread


def _plain_booleans(column: pd.Series) -> Array | None:
    codes, spellings = cells.distinct(column)
    values = [BOOLEANS.get(word.lower()) for word in spellings]
    return None if None in values else np.array(values, float)[codes]


def _parse_numbers(text: pd.Series, style: Style, words: dict[str, int]) -> Array:
    bare, mark = _bare(text), _decimal_mark(text, style)
    readable = bare.str.fullmatch(f"{_NUMBER[mark]}|{_INFINITY}").to_numpy()
    digits = bare.where(readable).str.replace("," if mark == "." else ".", "").str.replace(",", ".")
    values = cells.as_floats(digits)
    percent = cells.matches(text, "[%\uff05]")
    if percent.any() and not style.format_1:
        # Among percentages, a bare number has only lost its sign.
        values = np.where(
            percent | (percent[readable].sum() > readable.sum() / 2), values / 100, values
        )
    return np.asarray(np.where(readable, values, text.str.lower().map(words).to_numpy(float)))


def _decimal_mark(text: pd.Series, style: Style) -> str:
    marks = {} if style.decimal_is_stated else decimal_marks(text)
    if len(marks) == 2:
        raise BadInput(
            f"column {text.name!r} mixes decimal marks: {marks['.'].iloc[0]!r} and "
            f"{marks[','].iloc[0]!r}. With --decimal . or --decimal , the others count as missing"
        )
    mark = next(iter(marks), style.decimal)
    if mark is None and len(unclear := text[_bare(text).str.fullmatch(r"[+-]?\d+[.,]\d+")]):
        raise BadInput(
            f"in column {text.name!r}, {unclear.iloc[0]!r} may have a decimal or a thousands "
            "mark: give --decimal . or --decimal ,"
        )
    return mark or "."


def starts_with_minutes(column: pd.Series) -> bool:
    """Whether 52:37 is minutes and seconds, as it is in race times beside 1:03:35."""
    text = cells.sample_of(column).astype("str")
    short, full = (
        text.str.extract(rf"^(\d+)(?::\d\d){{{colons}}}$")[0].astype(float) for colons in (1, 2)
    )
    return bool(full.max() < short.median() and short.max() < 60)


def read_durations(column: pd.Series, minutes_first: bool) -> tuple[Array, pd.Series]:
    """Seconds. A time of day is the time since midnight."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(float, na_value=np.nan), cells.NO_CELLS
    return cells.read_distinct(column, lambda text: _parse_durations(text, minutes_first))


def _parse_durations(text: pd.Series, minutes_first: bool) -> Array:
    text = text.str.lower().where(looks_like_duration(text), "")
    clock = text.str.replace(" ?[ap]m$", "", regex=True)
    # Only seconds have a fraction, as in the lap time 1:23.456.
    lacks_hours = cells.matches(text, r"^\d+:\d\d(\.\d+)?$" if minutes_first else r"^\d+:\d\d\.")
    clock = clock.mask(lacks_hours, "0:" + clock)
    clock = clock.mask(clock.str.count(":") == 1, clock + ":00")
    seconds = pd.to_timedelta(clock, errors="coerce").dt.total_seconds().to_numpy(float)
    of_half_day = seconds % _HALF_DAY + _HALF_DAY * cells.matches(text, "pm$")
    return np.asarray(np.where(cells.matches(text, "[ap]m$"), of_half_day, seconds))
