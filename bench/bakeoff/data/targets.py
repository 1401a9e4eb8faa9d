"""The target: which task it poses, and its values as numbers."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from bakeoff.arrays import Array
from bakeoff.data import cells
from bakeoff.data.cells import Style
from bakeoff.errors import BadInput, unknown

Task = Literal["binary", "multiclass", "multilabel", "regression"]
MAX_CLASSES = 1_000
_FEW_INTEGERS = 20
_USUAL_PAIRS = frozenset(
    [("0", "1"), ("-1", "1"), ("-1", "+1"), ("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"),
     ("negative", "positive"), ("neg", "pos")]
)  # fmt: skip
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

    @property
    def outputs(self) -> int:
        """How many numbers a model gives for a row."""
        return len(self.classes[0]) if self.task in ("binary", "multiclass") else len(self.names)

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


def _is_numeric(column: pd.Series) -> bool:
    """Whether a column of text holds numbers: at least two different ones, and hardly anything else."""
    text = cells.sample_of(column)
    numeric = cells.looks_like_number(text)
    return bool(
        text[numeric].nunique() >= 2
        and (numeric.all() or (numeric.mean() > 0.9 and text.nunique() > 30))
    )


def infer_target(frame: pd.DataFrame, task: str | None, positive: Any, style: Style) -> Target:
    names = tuple(map(str, frame.columns))
    columns = [frame[name] for name in names]
    if task is None:
        task = (
            "classification"
            if all(_holds_classes(one, style, len(names) > 1) for one in columns)
            else "regression"
        )
    if task == "regression":
        return Target("regression", names)
    counts = [_class_counts(column, positive) for column in columns]
    moved = tuple(at for at, sizes in enumerate(counts) if positive is None and _first_wins(sizes))
    classes = tuple(tuple(sizes)[:: -1 if at in moved else 1] for at, sizes in enumerate(counts))
    if len(names) == 1:
        return Target("binary" if len(classes[0]) == 2 else "multiclass", names, classes, moved)
    for name, labels in zip(names, classes, strict=True):
        if len(labels) > 2:
            raise BadInput(
                f"several class targets must have two values each, but {name!r} has {len(labels)}"
            )
    return Target("multilabel", names, classes, moved)


def _first_wins(sizes: dict[Any, int]) -> bool:
    """Whether the first of two classes is the positive one: by custom, or else as the rarer."""
    if len(sizes) != 2:
        return False
    (first, first_rows), (second, second_rows) = sizes.items()
    pair = _key(first).lower(), _key(second).lower()
    return pair not in _USUAL_PAIRS and (pair[::-1] in _USUAL_PAIRS or first_rows < second_rows)


def _holds_classes(column: pd.Series, style: Style, several: bool) -> bool:
    if types.is_bool_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if cells.is_textual(column) and (
        not _is_numeric(column) or cells.sample_of(column).str.fullmatch(r"0\d+").any()
    ):
        return True
    values = np.unique(cells.read_numbers(column, style)[0])
    few = len(values) <= min(_FEW_INTEGERS, len(column) / 3) and np.array_equal(
        values, values.round()
    )
    return len(values) <= 2 or (few and not several)


def _class_counts(column: pd.Series, positive: Any) -> dict[Any, int]:
    """Each class in its commonest spelling, numbers in their order and words in the alphabet's."""
    counts = (cells.as_text(column) if _is_words(column) else column).value_counts(sort=False)
    spellings: dict[str, Any] = {}
    sizes: Counter[str] = Counter()
    for label, rows in Counter(dict(zip(counts.index.tolist(), counts, strict=True))).most_common():
        if rows:
            sizes[_key(label)] += rows
            spellings.setdefault(
                _key(label), label if isinstance(label, str | int | float) else str(label)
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
        if _key(positive) not in order:
            raise unknown("positive class", positive, map(str, spellings.values()))
        order.sort(key=lambda key: key == _key(positive))
    return {spellings[key]: sizes[key] for key in order}


def _is_words(column: pd.Series) -> bool:
    return types.infer_dtype(column) in ("string", "mixed", "mixed-integer")


def _key(label: Any) -> str:
    return cells.spelling_key(str(label))


def with_test_classes(target: Target, frame: pd.DataFrame) -> Target:
    """Adds the classes that only a given test set has. No model can get those rows right."""
    if target.task != "multiclass":
        return target
    known = set(map(_key, target.classes[0]))
    column = frame.iloc[:, 0]
    worded = any(isinstance(label, str) for label in target.classes[0])
    new = {
        _key(one): one for one in (cells.as_text(column) if worded else column).unique().tolist()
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
            values, _ = cells.read_numbers(frame[name], style)
        else:
            numbers = {_key(label): at for at, label in enumerate(target.classes[index])}
            codes, spellings = pd.factorize(cells.as_text(frame[name]))
            values = np.array(
                [numbers.get(_key(one), np.nan) for one in spellings.tolist()], float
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
