"""Reads a column of dates. pandas parses them; this settles what a cell alone leaves open."""

import warnings
from datetime import date

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from bakeoff.arrays import Array
from bakeoff.data import cells
from bakeoff.data.cells import Style
from bakeoff.errors import BadInput

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)(?:[a-z]*day)?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th|\.)?", r"(?:\d{4}|\d\d)"
_DAY_MONTH = rf"(?:[1-9]|\d\d)[-/.](?:[1-9]|\d\d)[-/.]{_YEAR}"
# pandas would take much else for a date, such as "3-4" or "May".
_DATE = (
    rf"(?i)(?:{_WEEKDAY},? )?(?:\d{{4}}[-/.](?:\d\d?|{_MONTH})[-/.]\d\d?|{_DAY_MONTH}"
    rf"|\d{{4}}[-/](?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])/(?:19|20)\d\d"
    rf"|{_DAY}[ /-]?{_MONTH},?[ /-]?{_YEAR}|{_MONTH}[ -]+{_DAY},?[ -]+{_YEAR}"
    rf"|{_MONTH}[ -]+\d{{4}}|{_MONTH}-\d\d)"
)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?"
_ZONE = r" ?(?:[Zz]|[A-Z]{1,4}T|UTC|MSK)?(?: ?[+-]\d\d?:?(?:\d\d)?)?"
_ABOVE_12 = r"(?:1[3-9]|2\d|3[01])"
_SHOWS_DAY_FIRST = {
    True: rf"^{_ABOVE_12}[-/.]\d\d?[-/.]\d",
    False: rf"^\d\d?[-/.]{_ABOVE_12}[-/.]\d",
}
_EXCEL_DAYS_TO_1970, _EXCEL_LAST_DAY = 25_569, 2_958_465
_YEARS_AHEAD = 20


def _without_clock(text: pd.Series) -> pd.Series:
    return text.str.replace(f"(?:,? +(?:at )?|T){_CLOCK}{_ZONE}( |$)", r"\1", regex=True)


def looks_like_date(text: pd.Series) -> pd.Series:
    return _without_clock(text).str.fullmatch(_DATE)


def are_compact_dates(numbers: Array) -> bool:
    """Whether all are like 20240217."""
    in_range = len(numbers) > 0 and numbers.min() > 1900_00_00 and numbers.max() < 2100_00_00
    return bool(in_range and not np.isnan(_days_of_numbers(numbers)).any())


def may_be_excel_dates(numbers: Array) -> bool:
    """Whether all would be days between 1995 and 2040."""
    return bool(not ((numbers < 34_700) | (numbers > 51_136)).any() and (numbers % 1 == 0).any())


def day_orders(text: pd.Series) -> dict[bool, pd.Series]:
    """Whether the day comes first, as far as cells show it, with the cells that do."""
    shown = {order: text[cells.matches(text, sign)] for order, sign in _SHOWS_DAY_FIRST.items()}
    return {order: found for order, found in shown.items() if len(found)}


def read_dates(
    column: pd.Series, style: Style, typical: float | None = None, utc: bool = False
) -> tuple[Array, pd.Series]:
    """Days since 1970 by the clock as written, NaN where missing, and the cells that are no dates.

    Two-digit years get the century that is nearest to the `typical` day.
    """
    utc |= style.format_1
    if types.is_datetime64_any_dtype(column) and isinstance(
        column.dtype, pd.DatetimeTZDtype | np.dtype
    ):
        return _days(pd.to_datetime(column, utc=True) if utc else column), cells.NO_CELLS
    return cells.read_distinct(column, lambda text: _parse_dates(text, style, typical, utc))


def _parse_dates(text: pd.Series, style: Style, typical: float | None, utc: bool) -> Array:
    days = _days(
        pd.to_datetime(
            text.where(text.str.fullmatch(r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+)?")),
            format="ISO8601",
            errors="coerce",
        )
    )
    rest = text[np.isnan(days)]
    numbers = rest[rest.str.fullmatch(r"\d+(?:\.\d+)?")]
    days[numbers.index] = _days_of_numbers(cells.as_floats(numbers))
    rest = rest[looks_like_date(rest)]
    day_first = _day_first(rest, style)
    rest = rest[~cells.matches(rest, _SHOWS_DAY_FIRST[not day_first])]
    # Named zones are ambiguous, so only an offset counts, and only for UTC.
    zone = r" ?(?:[A-Z]{1,4}T|UTC|MSK)" if utc else _ZONE
    rest = rest.str.replace(f"({_CLOCK}){zone}( |$)", r"\1\2", regex=True)
    starts_with_day = cells.matches(rest, f"^{_DAY_MONTH}")
    for part, first in ((rest[starts_with_day], day_first), (rest[~starts_with_day], False)):
        days[part.index] = _parse_with_pandas(part, first)
    short = rest.index[~cells.matches(_without_clock(rest), r"\d{4}")]
    if len(short) and not style.format_1:
        days[short] = _in_likely_century(days[short], typical)
    return days


def _parse_with_pandas(text: pd.Series, day_first: bool) -> Array:
    days = np.full(len(text), np.nan)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guess = guess_datetime_format(text.iloc[0], day_first) if len(text) else None
        # One format is quick to apply; "mixed" takes the cells one by one.
        for spelling in filter(None, ("%b-%y", guess, "mixed")):
            left = np.isnan(days)
            days[left] = _days(
                pd.to_datetime(
                    text[left], format=spelling, dayfirst=day_first, errors="coerce", utc=True
                )
            )
    return days


def _day_first(text: pd.Series, style: Style) -> bool:
    numeric = text[cells.matches(text, f"^{_DAY_MONTH}")]
    if style.day_first_is_stated or numeric.empty:
        return bool(style.day_first)
    short = numeric[cells.matches(numeric, r"^\d\d[-/]\d\d[-/]\d\d\b")]
    first, middle, last = (short.str[at : at + 2].astype(int) for at in (0, 3, 6))
    if middle.max() <= 12 and last.max() <= 31 and first.nunique() < min(last.nunique(), 13):
        raise BadInput(
            f"in column {text.name!r}, {short.iloc[0]!r} may start with the year: write years with "
            "four digits, or give --day-first or --month-first"
        )
    orders = day_orders(numeric)
    if len(orders) == 2:
        raise BadInput(
            f"column {text.name!r} mixes day-first and month-first dates: {orders[True].iloc[0]!r} and "
            f"{orders[False].iloc[0]!r}. With --day-first or --month-first the others count as missing"
        )
    # Dates with dots start with the day.
    order = next(iter(orders), cells.matches(numeric, r"^\d\d?\.").any() or style.day_first)
    if order is None:
        raise BadInput(
            f"in column {text.name!r}, {numeric.iloc[0]!r} may start with the day or the month: "
            "give --day-first or --month-first"
        )
    return bool(order)


def _in_likely_century(days: Array, typical: float | None) -> Array:
    """Without a typical day: the years lie as close together as they can, and not far ahead."""
    moments = pd.Series(pd.to_datetime(np.floor(days), unit="D"))
    years = np.unique(moments.dt.year.dropna() % 100)
    if not len(years):
        return days
    if typical is None:
        gaps = np.diff(years, append=years[0] + 100)
        latest = date.today().year + _YEARS_AHEAD
        last_year = latest - (latest - years[gaps.argmax()]) % 100
    else:
        last_year = 1970 + typical // 365.25 + 50
    shift = last_year - (last_year - moments.dt.year) % 100 - moments.dt.year
    for years_off in shift.dropna().unique():
        moments[shift == years_off] += pd.DateOffset(years=int(years_off))
    return np.asarray(_days(moments) + days % 1)


def _days_of_numbers(numbers: Array) -> Array:
    """From Excel's count of days, or from digits such as 20240217."""
    digits = pd.Series(
        np.where((numbers >= 1e7) & (numbers < 1e8) & (numbers % 1 == 0), numbers, 0)
    )
    compact = _days(
        pd.to_datetime(digits.astype(int).astype("str"), format="%Y%m%d", errors="coerce")
    )
    return np.where(numbers <= _EXCEL_LAST_DAY, numbers - _EXCEL_DAYS_TO_1970, compact)


def _days(moments: pd.Series) -> Array:
    since = moments.dt.tz_localize(None).dt.as_unit("us") - pd.Timestamp(0).as_unit("us")
    return np.array(since / pd.Timedelta(days=1), dtype=np.float64)
