"""The target: which task it poses, and its values as numbers."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from bakeoff.arrays import Array
from bakeoff.data import cells
from bakeoff.data.categories import Case, infer_case, spelling_key
from bakeoff.data.cells import Style
from bakeoff.data.numbers import (
    looks_like_duration,
    looks_like_number,
    read_durations,
    read_numbers,
    starts_with_minutes,
)
from bakeoff.errors import BadInput, unknown

Task = Literal["binary", "multiclass", "multilabel", "regression"]
MAX_CLASSES = 1_000
_FEW_INTEGERS, _STRAY_WORDS = 20, 2
_USUAL_PAIRS = {
    tuple(pair.split("/"))
    for pair in [
        "0/1",
        "-1/1",
        "-1/+1",
        "no/yes",
        "n/y",
        "false/true",
        "f/t",
        "negative/positive",
        "neg/pos",
    ]
}
# "None" and "NA" are absent on purpose: among words, they are classes.
_NO_LABEL = frozenset(["", "?", "nan", "null", "n/a", "#n/a", "<na>", "\\n"])


@dataclass(frozen=True)
class Target:
    task: Task
    names: tuple[str, ...]
    classes: tuple[tuple[Any, ...], ...] = ()
    """For each target column its labels as typed. Of two, the second is the positive one."""
    rarer_moved_last: tuple[int, ...] = ()
    """The target columns whose two labels are out of order, so that the rarer is the positive."""
    case: Case = "fold words"

    @property
    def outputs(self) -> int:
        """How many numbers a model gives for a row."""
        return len(self.classes[0]) if self.task in ("binary", "multiclass") else len(self.names)

    @property
    def kind(self) -> str:
        """As `--task` names it."""
        return "regression" if self.task == "regression" else "classification"

    def describe(self) -> str:
        if self.task in ("binary", "multiclass"):
            labels = self.classes[0]
            which = (
                f"{labels[0]!r} and the positive {labels[1]!r}"
                if len(labels) == 2
                else f"{len(labels)} classes"
            )
            return f"{self.task} classification of {self.names[0]!r} ({which})"
        shown = ", ".join(map(repr, self.names[:3])) + ", ..." * (len(self.names) > 3)
        return (
            f"{'multi-label classification' if self.task == 'multilabel' else self.task} of {shown}"
        )


def has_target(frame: pd.DataFrame) -> Array:
    """Which rows have a value in every target column."""
    present = np.ones(len(frame), bool)
    for _, column in frame.items():
        if not cells.is_flat(column):
            raise BadInput(f"the target {column.name!r} holds lists, structs or bytes")
        if cells.is_textual(column):
            text = cells.as_text(column)
            gaps = (
                cells.is_missing(text) if _is_numeric(column) else text.str.lower().isin(_NO_LABEL)
            )
            present &= ~gaps.to_numpy()
        else:
            present &= column.notna().to_numpy()
    return present


def doubtful_classes(target: Target) -> list[str]:
    """A note for each class that its author may have meant as a gap."""
    return [
        f"{label!r} in {name!r} is read as a class. If it means missing, leave those cells empty."
        for name, labels in zip(target.names, target.classes, strict=False)
        for label in labels
        if str(label).lower() in cells.MISSING
    ]


def _is_value(text: pd.Series) -> pd.Series:
    return looks_like_number(text) | looks_like_duration(text)


def _is_numeric(column: pd.Series) -> bool:
    """Whether a column of text holds numbers: at least two different ones, and hardly anything else."""
    text = cells.sample_of(column)
    numeric = _is_value(text)
    distinct = text[numeric].nunique()
    least_share = 0.9 if _are_few(distinct, len(text)) else 0.5
    if _are_few(distinct, len(text)) and not numeric.all():
        # Beside other words, a frequent "None" is a word too.
        least_share /= max(1 - cells.as_text(column).str.lower().isin(["none", "na"]).mean(), 1e-9)
    return bool(distinct >= 2 and numeric.mean() > least_share)


def _are_few(distinct: int, rows: int) -> bool:
    """Whether so many different numbers may be classes."""
    return distinct <= min(_FEW_INTEGERS, rows / 3)


def _read_values(column: pd.Series, style: Style) -> tuple[Array, pd.Series]:
    if column.dtype.kind == "m" or (
        cells.is_textual(column) and looks_like_duration(cells.sample_of(column)).mean() > 0.5
    ):
        return read_durations(column, starts_with_minutes(column))
    return read_numbers(column, style)


def infer_target(
    frame: pd.DataFrame, task: str | None, positive: Any, style: Style, case: Case | None = None
) -> Target:
    names = tuple(map(str, frame.columns))
    columns = [frame[name] for name in names]
    if task is None:
        classes_only = all(_holds_classes(column, style, len(names) > 1) for column in columns)
        task = "classification" if classes_only else "regression"
    if task == "regression":
        return Target("regression", names)
    case = case or infer_case(cells.as_text(columns[0]).value_counts())
    counts = [_class_counts(column, positive, case) for column in columns]
    moved = tuple(at for at, sizes in enumerate(counts) if positive is None and _first_wins(sizes))
    classes = tuple(tuple(sizes)[:: -1 if at in moved else 1] for at, sizes in enumerate(counts))
    if len(names) == 1:
        return Target(
            "binary" if len(classes[0]) == 2 else "multiclass", names, classes, moved, case
        )
    for name, labels in zip(names, classes, strict=True):
        if len(labels) > 2:
            raise BadInput(
                f"several class targets must have two values each, but {name!r} has {len(labels)}"
            )
    return Target("multilabel", names, classes, moved, case)


def _first_wins(sizes: dict[Any, int]) -> bool:
    """Whether the first of two classes is the positive one: by custom, or else as the rarer."""
    if len(sizes) != 2:
        return False
    (first, first_rows), (second, second_rows) = sizes.items()
    pair = _key(first), _key(second)
    return pair not in _USUAL_PAIRS and (pair[::-1] in _USUAL_PAIRS or first_rows < second_rows)


def _holds_classes(column: pd.Series, style: Style, several: bool) -> bool:
    if types.is_bool_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if column.dtype.kind == "M":
        raise BadInput(
            f"the target {column.name!r} holds dates. Make it a number, such as the days since a start"
        )
    if cells.is_textual(column):
        text = cells.sample_of(column)
        are_codes = cells.matches(text, r"^0\d+$").any() and text.nunique() <= len(text) / 3
        if are_codes or not _is_numeric(column):
            return True
    values, words = _read_values(column, style)
    values = np.unique(values[~np.isnan(values)])
    whole = np.array_equal(values, values.round())
    few = whole and _are_few(len(values), len(column))
    are_classes = len(values) <= 2 or (few and not several)
    if len(words) and (not are_classes or len(words) <= _STRAY_WORDS * words.nunique()):
        raise BadInput(
            f"the target {column.name!r} holds numbers, but data row {words.index[0]} holds "
            f"{words.iloc[0][:30]!r}. Leave such cells empty, or give --task classification if it is a class"
        )
    return are_classes


def _class_counts(column: pd.Series, positive: Any, case: Case) -> dict[Any, int]:
    """Each class in its commonest spelling, numbers in their order and words in the alphabet's."""
    counts = (cells.as_text(column) if _is_words(column) else column).value_counts(sort=False)
    spellings: dict[str, Any] = {}
    sizes: Counter[str] = Counter()
    for label, rows in Counter(dict(zip(counts.index.tolist(), counts, strict=True))).most_common():
        if rows:
            sizes[_key(label, case)] += rows
            spellings.setdefault(
                _key(label, case), label if isinstance(label, str | int | float) else str(label)
            )
    name = column.name
    if len(spellings) < 2:
        raise BadInput(
            f"the target {name!r} has only one class, {next(iter(spellings.values()))!r}"
        )
    if len(spellings) > MAX_CLASSES or (len(column) > 50 and len(spellings) > 0.6 * len(column)):
        raise BadInput(
            f"the target {name!r} has {len(spellings):,} classes in {len(column):,} rows; the limit is "
            f"{MAX_CLASSES:,}, with about two rows each. For numbers, give --task regression"
        )
    as_numbers = pd.to_numeric(pd.Series(list(spellings)), errors="coerce")
    order = sorted(
        spellings, key=(lambda key: (float(key), key)) if as_numbers.notna().all() else None
    )
    if positive is not None:
        if _key(positive, case) not in order:
            raise unknown("positive class", positive, map(str, spellings.values()))
        order.sort(key=lambda key: key == _key(positive, case))
    labels = _as_python_values([spellings[key] for key in order])
    return {label: sizes[key] for label, key in zip(labels, order, strict=True)}


def _as_python_values(labels: list[Any]) -> list[Any]:
    """Labels that a file wrote just as Python would come back as numbers or booleans. `007` stays text."""
    if set(labels) == {"False", "True"}:
        return [label == "True" for label in labels]
    with suppress(ValueError):
        numbers = [(float if "." in str(label) else int)(str(label)) for label in labels]
        if list(map(str, numbers)) == list(map(str, labels)):
            return numbers
    return labels


def _is_words(column: pd.Series) -> bool:
    return types.infer_dtype(column) in ("string", "mixed", "mixed-integer")


def _key(label: Any, case: Case = "fold") -> str:
    return spelling_key(str(label), case)


def with_test_classes(target: Target, frame: pd.DataFrame) -> Target:
    """Adds the classes that only a given test set has. No model can get those rows right."""
    if target.task != "multiclass":
        return target
    known = {_key(label, target.case) for label in target.classes[0]}
    column = frame.iloc[:, 0]
    worded = any(isinstance(label, str) for label in target.classes[0])
    labels = (cells.as_text(column) if worded else column).unique().tolist()
    new = {
        _key(label, target.case): label
        for label in (labels if worded else _as_python_values(labels))
    }
    if not known & new.keys():
        raise BadInput(
            f"the test rows share no class with the training rows, such as {next(iter(new.values()))!r}"
        )
    return replace(
        target, classes=((*target.classes[0], *(new[key] for key in sorted(new.keys() - known))),)
    )


def encode_target(target: Target, frame: pd.DataFrame, style: Style) -> Array:
    """Class numbers, one a row; or a column for each label or each number to predict."""
    columns = []
    for index, name in enumerate(target.names):
        if target.task == "regression":
            values, _ = _read_values(frame[name], style)
        else:
            numbers = {
                _key(label, target.case): at for at, label in enumerate(target.classes[index])
            }
            codes, spellings = pd.factorize(cells.as_text(frame[name]))
            values = np.array(
                [numbers.get(_key(text, target.case), np.nan) for text in spellings.tolist()], float
            )[codes]
        if np.isnan(values).any():
            row = frame.index[np.isnan(values).argmax()]
            expected = (
                "a number"
                if target.task == "regression"
                else f"one of {list(target.classes[index])}"
            )
            raise BadInput(
                f"the target {name!r} holds {frame[name][row]!r} in data row {row}, which is not {expected}"
            )
        columns.append(values)
    y = np.column_stack(columns)
    if target.task == "regression":
        return y
    return (y if target.task == "multilabel" else y[:, 0]).astype(np.int32)
