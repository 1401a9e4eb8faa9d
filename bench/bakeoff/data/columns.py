"""Decides what each column of a table means for learning."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bakeoff.arrays import Array
from bakeoff.data import cells, dates, numbers
from bakeoff.data.categories import Case, infer_case
from bakeoff.data.cells import Style
from bakeoff.errors import BadInput

USED_KINDS = ("number", "boolean", "duration", "date", "category", "text")
# A column is still numbers or dates with this share of other cells, which count as missing.
_STRAY_SHARE = 0.05
_ROWS_FOR_ID = 20
_RUNNING_SPREAD = 1.5
_TYPICAL_OF = 1_000
_ID_NAME = (
    r"(?i:(^|[\W_])(p?id|uu?id|unnamed)($|[\W_])|(^|[\W_])(key|no|nr)\.?$|^index$)|[a-z](Id|ID)$"
)
_MEASURE_NAME = r"(?i)(^|[\W_])(years?|age)($|[\W_])"


@dataclass(frozen=True)
class Column:
    """`kind` is one of USED_KINDS, or says why the column is no input: id, constant, target..."""

    name: str
    kind: str
    detail: str = ""
    case: Case = "fold words"
    typical: float | None = None
    """The median date, or the median size of the numbers other than 0."""
    percent: bool = False
    minutes_first: bool = False
    """Whether a duration such as 52:37 is minutes and seconds."""

    def read(self, column: pd.Series, style: Style) -> tuple[Array, pd.Series]:
        """As numbers, NaN where missing, and the cells that cannot be read."""
        if self.kind == "date":
            return dates.read_dates(column, style, self.typical)
        if self.kind == "duration":
            return numbers.read_durations(column, self.minutes_first)
        return numbers.read_numbers(column, style, boolean=self.kind == "boolean")


def typical_size(values: Array) -> float | None:
    sizes = np.sort(abs(values[:: len(values) // _TYPICAL_OF + 1]))
    sizes = sizes[sizes > 0]
    return float(sizes[len(sizes) // 2]) if len(sizes) else None


@dataclass(frozen=True)
class _Survey:
    """What a look at all cells of a column showed."""

    column: Column
    filled: int = 0
    distinct: int = 0
    is_id: bool = False
    values: Array | None = None


def _survey(series: pd.Series, style: Style, kind: str | None) -> _Survey:
    """`kind` is the user's word."""
    name = str(series.name)
    found = kind if kind and kind != "number" else kind_of(series)
    column = Column(name, "number" if kind == "number" and found != "duration" else found)
    is_worded = column.kind in ("category", "text")
    survey = _survey_words(column, series) if is_worded else _survey_values(column, series, style)
    missing = f"{len(series) - survey.filled:,} missing" * (survey.filled < len(series))
    detail = ", ".join(filter(None, [survey.column.detail, missing]))
    return replace(survey, column=replace(survey.column, detail=detail))


def _survey_words(column: Column, series: pd.Series) -> _Survey:
    text = cells.as_text(series)
    counts = text[~cells.is_missing(text)].value_counts(sort=False)
    filled, distinct = int(counts.sum()), counts.index.str.lower().nunique()
    if column.kind == "text":
        return _Survey(column, filled, distinct)
    case = infer_case(counts)
    distinct = len(counts) if case == "keep" else distinct
    detail = f"{distinct:,} values" + ", letter case kept" * (case == "keep")
    return _Survey(
        replace(column, case=case, detail=detail), filled, distinct, distinct >= 0.98 * filled
    )


def _survey_values(column: Column, series: pd.Series, style: Style) -> _Survey:
    if column.kind == "duration":
        column = replace(column, minutes_first=numbers.starts_with_minutes(series))
    values, unread = column.read(series, style)
    present = values[~np.isnan(values)]
    if not len(present):
        if len(unread):
            raise BadInput(
                f"column {column.name!r} cannot be read as a {column.kind}: {unread.iloc[0]!r}"
            )
        return _Survey(column, values=values)
    column = replace(
        column,
        detail=f"{len(unread):,} unreadable, such as {unread.iloc[0][:30]!r}"
        if len(unread)
        else "",
        typical=float(np.median(present)) if column.kind == "date" else typical_size(present),
        percent=numbers.has_percent_signs(series),
    )
    is_id = (
        column.kind == "number"
        and len(present) == len(series)
        and _numbers_the_rows(column.name, present)
    )
    return _Survey(column, len(present), 1 + int(present.min() < present.max()), is_id, values)


def kind_of(column: pd.Series) -> str:
    if not cells.is_textual(column):
        kind = {"b": "boolean", "M": "date", "m": "duration"}.get(column.dtype.kind, "number")
        return _kind_of_numbers(column.dropna().to_numpy(float)) if kind == "number" else kind
    text = cells.sample_of(column)
    if isinstance(column.dtype, pd.CategoricalDtype) or text.empty:
        return "category"
    if (plain := cells.plain_numbers(text)) is not None:
        return "category" if _are_codes(text) else _kind_of_numbers(plain)
    words = set(text.str.lower().unique().tolist())
    if any(words <= pair for pair in ({"yes", "no"}, {"true", "false"}, {"y", "n"})):
        # "None" or "NA" beside yes and no reads as missing, which the models see as a third state.
        return "boolean"
    numeric = numbers.looks_like_number(text)
    # One stray cell must not turn a short column of measurements into categories.
    if numeric.mean() >= 1 - _STRAY_SHARE or (
        text[numeric].nunique() > 10 >= 5 * text[~numeric].nunique()
    ):
        return "category" if _are_codes(text) else "number"
    if dates.looks_like_date(text).mean() >= 1 - _STRAY_SHARE:
        return "date"
    if numbers.looks_like_duration(text).mean() >= 1 - _STRAY_SHARE:
        return "duration"
    return "text" if _is_free_text(column, text) else "category"


def _kind_of_numbers(values: Array) -> str:
    return "date" if dates.are_compact_dates(values[:_TYPICAL_OF]) else "number"


def _are_codes(text: pd.Series) -> bool:
    """Postcodes and the like have leading zeros. So have padded numbers, such as the time 0830."""
    if not cells.matches(text, r"^0\d{2,}$").any():
        return False
    is_clock = cells.matches(text, r"^([01]\d|2[0-4])[0-5]\d$").all() and text.nunique() > 24
    return not is_clock and (text.nunique() <= len(text) / 2 or text.str.len().median() > 4)


def _is_free_text(column: pd.Series, sample: pd.Series) -> bool:
    """Long names that repeat, such as products, are categories. Their count needs the whole column."""
    sizes = cells.as_text(column).replace("", None).value_counts()
    share, words = len(sizes) / sizes.sum(), _word_count(sample)
    if (share > 0.5 and words >= 2) or (share > 0.2 and words >= 4 and len(sizes) > 50):
        return True
    # A filler such as "No comment" may stand in most rows, with free text in the others.
    own = sizes[sizes < max(10, 0.02 * sizes.sum())]
    return len(own) > max(20, 0.8 * own.sum()) and _word_count(pd.Series(own.index[:2_000])) >= 3


def _word_count(text: pd.Series) -> float:
    """The mean for some cells. Where a script has no spaces, two characters count as a word."""
    return float((1 + text.str.count(r"\s+") + text.str.count(cells.UNSPACED) // 2).mean())


def _numbers_the_rows(name: str, values: Array) -> bool:
    """Whether whole numbers, all different, run with few gaps or go by a name such as `user_id`."""
    if not np.array_equal(values[:100], values[:100].round()) or not pd.Index(values).is_unique:
        return False
    # Measurements that filled their range so closely would repeat. Deleted rows leave some gaps.
    runs = np.ptp(values) < _RUNNING_SPREAD * len(values) and not re.search(_MEASURE_NAME, name)
    return bool(runs or re.search(_ID_NAME, name))


def type_columns(
    frame: pd.DataFrame,
    style: Style,
    roles: Mapping[str, str],
    kinds: Mapping[str, str],
    cases: Mapping[str, Case],
    raw: bool,
) -> tuple[tuple[Column, ...], dict[str, Array]]:
    """The columns, and the values of those that were read as numbers on the way.

    `roles` names the columns that are no inputs; `kinds` and `cases` are the user's word.
    """
    alone = frame.shape[1] - len(roles) == 1
    columns, values = [], {}
    for label, series in frame.items():
        name = str(label)
        if name in roles:
            columns.append(Column(name, roles[name]))
            continue
        if not cells.is_flat(series):
            if name in kinds:
                raise BadInput(
                    f"column {name!r} holds lists, structs or bytes, and cannot be a {kinds[name]}"
                )
            columns.append(Column(name, "unsupported", "lists, structs or bytes"))
            continue
        survey = _survey(series, style, kinds.get(name))
        column = survey.column
        if survey.values is not None:
            values[name] = survey.values
        if not (raw or name in kinds or name in cases):
            column = _unless_useless(survey, len(series), alone)
        if raw and (column.kind not in ("number", "boolean") or column.detail):
            raise BadInput(
                f"raw = true needs complete numbers, but {name!r} is: {column.kind}, {column.detail}"
            )
        columns.append(replace(column, case=cases[name], detail="") if name in cases else column)
    inputs = [column for column in columns if column.kind in USED_KINDS]
    if len(inputs) == 1 and (lone := inputs[0]).kind == "category" and lone.name not in kinds:
        is_worded = _word_count(cells.sample_of(frame[lone.name])) >= 4
        columns[columns.index(lone)] = Column(lone.name, "text") if is_worded else lone
    if not inputs:
        left_out = ", ".join(f"{column.name!r} ({column.kind})" for column in columns[:10])
        raise BadInput(f"no column is left to learn from: {left_out}")
    return tuple(columns), values


def _unless_useless(survey: _Survey, rows: int, alone: bool) -> Column:
    column = survey.column
    if survey.distinct + (survey.filled < rows) <= 1:
        return Column(column.name, "constant")
    if not survey.is_id or survey.filled < _ROWS_FOR_ID:
        return column
    if not alone:
        return Column(column.name, "id")
    # A lone x of 0, 1, 2... is a measurement, and lone words are texts.
    return Column(column.name, "text") if column.kind == "category" else column


def excel_date_notes(values: Mapping[str, Array], columns: Iterable[Column]) -> list[str]:
    """Nothing in a file tells Excel's count of days from any other number, so the user is asked."""
    return [
        f"Column {column.name!r} is read as numbers. If they are Excel's dates, give it the type "
        '"date" in data.types.'
        for column in columns
        if column.kind == "number" and dates.may_be_excel_dates(values[column.name])
    ]
