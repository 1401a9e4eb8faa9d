"""Loads a study's data: reads it, types it, and checks that it can be learned from."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bakeoff.arrays import Array
from bakeoff.data import cells
from bakeoff.data.builtin import Source, load_builtin
from bakeoff.data.cells import Style
from bakeoff.data.columns import infer_column, type_columns
from bakeoff.data.dataset import Dataset, Labelled
from bakeoff.data.features import Features, matrix_features
from bakeoff.data.files import MAX_ROWS, read_table
from bakeoff.data.schema import Schema
from bakeoff.data.table import Table, style_of
from bakeoff.data.targets import (
    Target,
    doubtful_classes,
    encode_target,
    has_target,
    infer_target,
    with_test_classes,
)
from bakeoff.data.units import check_given_test, with_units
from bakeoff.errors import BadInput
from bakeoff.study import DataSpec, Study

MIN_ROWS = 10
MAX_OUTPUT_CELLS = 250_000_000


def load_dataset(study: Study, source: Source | None = None, task: str | None = None) -> Dataset:
    """`source` is data given in Python. `task` is what the metric implies, if the study is silent."""
    spec = study.data
    if source is None and spec.builtin:
        source = load_builtin(spec.builtin, spec.options)
    elif source is None and spec.path:
        source = Source(spec.path)
    elif source is None:
        raise BadInput("data: give a path, or the name of a builtin")
    if isinstance(study.split.test, Path):
        source = replace(source, test=study.split.test)
    spec = spec.model_copy(update={"task": spec.task or source.task or task})
    dataset = (_from_matrix if sparse.issparse(source.train) else _from_table)(source, spec)
    count, target = len(dataset.rows) - dataset.given_test, dataset.target
    if count < (2 if study.split.test == "train" else MIN_ROWS):
        raise BadInput(f"too few rows: {count} have a target, and at least {MIN_ROWS} are needed")
    if count * target.outputs > MAX_OUTPUT_CELLS:
        raise BadInput(f"rows times classes is past the limit of {MAX_OUTPUT_CELLS:,}")
    if target.task == "regression" and not np.ptp(dataset.rows.y[:count], axis=0).all():
        raise BadInput("the target has only one value")
    check_given_test(dataset)
    return with_units(dataset, study.split)


def _targets_frame(y: Any, count: int) -> pd.DataFrame:
    frame = pd.DataFrame(y.toarray() if sparse.issparse(y) else y).reset_index(drop=True)
    if len(frame) != count:
        raise BadInput(f"X has {count} rows but y has {len(frame)}")
    unnamed = {
        at: "target" if frame.shape[1] == 1 else f"target_{at}" for at in range(frame.shape[1])
    }
    return frame.rename(columns=unnamed).rename(columns=str)


def _labelled_rows(frame: pd.DataFrame, names: list[str], notes: list[str]) -> pd.DataFrame:
    present = has_target(frame[names])
    if not present.any():
        raise BadInput(f"no row has a value in the target {names[0]!r}")
    if present.all():
        return frame
    notes.append(f"Dropped {(~present).sum():,} rows without a target.")
    return frame[present]


def _read_targets(
    frames: list[pd.DataFrame], styles: list[Style], spec: DataSpec
) -> tuple[Target, Array]:
    target = infer_target(frames[0], spec.task, spec.positive, styles[0])
    if len(frames) > 1:
        target = with_test_classes(target, frames[1])
    return target, np.concatenate(
        [encode_target(target, *pair) for pair in zip(frames, styles, strict=True)]
    )


def _from_matrix(source: Source, spec: DataSpec) -> Dataset:
    if (
        source.y is None
        or any(one is not None for one in (spec.group, spec.time, spec.weight))
        or spec.drop
    ):
        raise BadInput(
            "a sparse matrix needs y, and has no columns to name as group, time, weight or drop"
        )
    parts = [(source.train, source.y)] + [(source.test, source.test_y)] * (source.test is not None)
    width = source.train.shape[1]
    if source.train.shape[0] > MAX_ROWS:
        raise BadInput(f"the data is past the limit of {MAX_ROWS:,} rows")
    if any(not sparse.issparse(x) or x.shape[1] != width for x, _ in parts):
        raise BadInput(f"the test rows must be a sparse matrix of {width} columns too")
    notes = list(source.notes)
    frames = [_targets_frame(y, x.shape[0]) for x, y in parts]
    frames = [_labelled_rows(frame, list(frame.columns), notes) for frame in frames]
    target, y = _read_targets(frames, [Style(".")] * len(frames), spec)
    features = Features.stack(
        [
            matrix_features(x).take(frame.index.to_numpy())
            for (x, _), frame in zip(parts, frames, strict=True)
        ]
    )
    values = features.counts[0].data
    return Dataset(
        Schema((), matrix_width=width), target, Labelled(features, y),
        np.concatenate([frame.index for frame in frames]), sum(map(len, frames[1:])),
        is_text=bool((values >= 0).all() and (values == values.round()).all()),
        column_names=source.column_names, notes=notes,
    )  # fmt: skip


def _open_table(data: Any, y: Any, spec: DataSpec, expected: list[str]) -> tuple[Table, list[str]]:
    """A table, with any separate targets as its last columns, and the names of those."""
    table = read_table(data, spec, expected)
    if y is None:
        return table, []
    targets = _targets_frame(y, len(table.frame))
    if shared := [name for name in targets.columns if name in table.frame.columns]:
        raise BadInput(f"X holds the target {shared[0]!r} too; drop it, or name it with target=")
    return replace(table, frame=pd.concat([table.frame, targets], axis=1)), list(targets.columns)


def _from_table(source: Source, spec: DataSpec) -> Dataset:
    wanted = spec.target or source.target
    table, names = _open_table(source.train, source.y, spec, list(map(str, wanted)))
    names = names or list(dict.fromkeys(table.find(one, "target") for one in wanted))
    if not names:
        raise BadInput(
            f"name the column to predict with --target: {', '.join(table.frame.columns[:30])}"
        )
    special = {
        role: table.find(column, f"{role} column")
        for role, column in (("group", spec.group), ("time", spec.time), ("weight", spec.weight))
        if column is not None
    }
    roles = {table.find(column, "column to drop"): "dropped" for column in spec.drop}
    roles |= {name: role for role, name in special.items() if role != "time"} | dict.fromkeys(
        names, "target"
    )
    notes = [*source.notes, *table.notes]
    frames, styles = [_labelled_rows(table.frame, names, notes)], [style_of(table, spec)]
    kinds = {
        table.find(column, "column in data.types"): kind for column, kind in spec.types.items()
    }
    schema = Schema(
        type_columns(frames[0], styles[0], roles, kinds, spec.raw), styles[0], table.has_header
    )
    if source.test is not None:
        test = schema.align(
            _open_table(source.test, source.test_y, spec, list(table.frame.columns))[0]
        )
        if lacking := [
            name for name in (*names, *special.values()) if name not in test.frame.columns
        ]:
            raise BadInput(f"the test rows lack the column {lacking[0]!r}")
        frames.append(_labelled_rows(test.frame, names, notes))
        styles.append(style_of(test, spec, styles[0]))
    target, y = _read_targets([frame[names] for frame in frames], styles, spec)
    notes += doubtful_classes(target)
    parts = list(zip(frames, styles, strict=True))
    features = [schema.features(*part, new=index > 0) for index, part in enumerate(parts)]
    extra = {
        role: np.concatenate([_read_special(role, frame[name], style) for frame, style in parts])
        for role, name in special.items()
    }
    stacked = features[0] if len(features) == 1 else Features.stack(features)
    return Dataset(
        schema,
        target,
        Labelled(stacked, y, weight=extra.get("weight"), times=extra.get("time")),
        numbering=np.concatenate([frame.index for frame in frames]),
        given_test=sum(map(len, frames[1:])),
        groups=_one_spelling(extra["group"]) if "group" in extra else None,
        is_text=bool(stacked.counts),
        notes=notes,
    )


def _one_spelling(groups: Array) -> Array:
    """Each group as it was first written, in the training and test rows alike."""
    codes, spellings = pd.factorize(groups)
    first: dict[str, str] = {}
    usual = [first.setdefault(cells.spelling_key(text), text) for text in spellings]
    return np.asarray(np.array(usual, object)[codes])


def _read_special(role: str, column: pd.Series, style: Style) -> Array:
    """A group, time or weight column, which must be complete."""
    if role == "group":
        values = cells.as_text(column).to_numpy(object)
        bad = values == ""
    else:
        dated = role == "time" and infer_column(column, style, None, keep_all=True).kind == "date"
        values, _ = (cells.read_dates if dated else cells.read_numbers)(column, style)
        bad = np.isnan(values) | ((values < 0) & (role == "weight"))
    if bad.any():
        row = column.index[bad.argmax()]
        need = {
            "group": "a value",
            "time": "a date or a number",
            "weight": "a number of 0 or more",
        }[role]
        raise BadInput(
            f"the {role} column {column.name!r} needs {need} in data row {row}; got {column[row]!r}"
        )
    if role == "weight" and not values.any():
        raise BadInput(f"the weight column {column.name!r} is all zero")
    return np.asarray(values)
