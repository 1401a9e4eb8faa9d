"""Loads a study's data: reads it, types it, and checks that it can be learned from."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bakeoff.arrays import Array
from bakeoff.data import cells
from bakeoff.data.beside import role_columns, target_frames
from bakeoff.data.builtin import Source, load_builtin
from bakeoff.data.categories import Case, infer_case, spelling_key
from bakeoff.data.cells import Style
from bakeoff.data.columns import Column, excel_date_notes, kind_of, type_columns
from bakeoff.data.dataset import Dataset, LabelledRows
from bakeoff.data.dates import read_dates
from bakeoff.data.features import Features, matrix_features
from bakeoff.data.files import read_table
from bakeoff.data.own_inputs import ArrayForm, FrameForm, as_prose
from bakeoff.data.schema import Schema
from bakeoff.data.stray_rows import without_stray_rows
from bakeoff.data.style import style_of
from bakeoff.data.table import MAX_ROWS, Table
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
from bakeoff.study import ROLES, DataSpec, Study

MIN_ROWS = 10
_NAMING_ROWS = 10_000
MAX_OUTPUT_CELLS = 250_000_000


def load_dataset(
    study: Study,
    source: Source | None = None,
    task: str | None = None,
    inputs: Collection[str] = (),
) -> Dataset:
    """`source` is data given in Python. `task` is what the metric implies, if the study is silent.

    `inputs` are the forms in which the models want the rows.
    """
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
    dataset = (_from_matrix if sparse.issparse(source.train) else _from_table)(source, spec, inputs)
    count, target = len(dataset.rows) - dataset.given_test, dataset.target
    if count < (2 if study.split.test == "train" else MIN_ROWS):
        raise BadInput(f"too few rows: {count} have a target, and at least {MIN_ROWS} are needed")
    if count * target.outputs > MAX_OUTPUT_CELLS:
        raise BadInput(f"rows times classes is past the limit of {MAX_OUTPUT_CELLS:,}")
    if target.task == "regression" and not np.ptp(dataset.rows.y[:count], axis=0).all():
        raise BadInput("the target has only one value")
    check_given_test(dataset)
    return with_units(dataset, study.split)


def _from_matrix(source: Source, spec: DataSpec, inputs: Collection[str]) -> Dataset:
    if source.y is None or spec.roles or spec.drop:
        raise BadInput(
            "a sparse matrix needs y, and has no columns to name: give group, time and weight as arrays"
        )
    width, notes = source.train.shape[1], list(source.notes)
    if source.train.shape[0] > MAX_ROWS:
        raise BadInput(f"the data is past the limit of {MAX_ROWS:,} rows")
    if any(not sparse.issparse(X) or X.shape[1] != width for X, _ in source.parts):
        raise BadInput(f"the test rows must be a sparse matrix of {width} columns too")
    frames = target_frames([(y, X, X.shape[0]) for X, y in source.parts], spec.task)
    frames = [rows_with_target(frame, list(frame.columns), notes) for frame in frames]
    features = [
        matrix_features(X, inputs).take(frame.index.to_numpy())
        for (X, _), frame in zip(source.parts, frames, strict=True)
    ]
    roles = role_columns([(X, X.shape[0]) for X, _ in source.parts], source.roles, {})
    values = features[0].counts[0].data
    dataset = _assemble(
        Schema((), matrix_width=width), features, frames, roles, [Style(".")] * 2, spec
    )
    return replace(
        dataset,
        is_text=bool((values >= 0).all() and (values == values.round()).all()),
        column_names=source.column_names,
        notes=notes + dataset.notes,
    )


def _from_table(source: Source, spec: DataSpec, inputs: Collection[str]) -> Dataset:
    wanted = spec.target or source.target
    tables = [read_table(source.train, spec, list(map(str, wanted)))]
    if source.test is not None:
        tables.append(read_table(source.test, spec, list(tables[0].frame.columns)))
    sizes = [
        (X, len(X) if isinstance(X, pd.DataFrame) else len(table.frame))
        for (X, _), table in zip(source.parts, tables, strict=True)
    ]
    names = _join_targets(tables, source, spec) if source.y is not None else []
    table, styles = tables[0], [style_of(tables[0], spec)]
    names = names or list(dict.fromkeys(table.find(column, "target") for column in wanted))
    if not names:
        raise BadInput(
            f"name the column to predict with --target: {', '.join(table.frame.columns[:30])}"
        )
    roles = role_columns(sizes, source.roles, spec.roles)
    special = {
        role: table.find(column, f"{role} column")
        for role, column in spec.roles.items()
        if role not in roles
    }
    unused = {table.find(column, "column to drop"): "dropped" for column in spec.drop}
    unused |= {name: role for role, name in special.items() if role != "time"}
    unused |= dict.fromkeys(names, "target")
    kinds, cases = (
        {
            table.find(column, f"column in data.{key}"): word
            for column, word in getattr(spec, key).items()
        }
        for key in ("types", "case")
    )

    table = without_stray_rows(table, styles[0])
    notes = [*source.notes, *table.notes]
    frames = [rows_with_target(table.frame, names, notes)]
    columns, values = type_columns(frames[0], styles[0], unused, kinds, cases, spec.raw)
    notes += excel_date_notes(values, (column for column in columns if column.name not in kinds))
    schema = Schema(columns, styles[0], table.has_header)
    if isinstance(source.train, np.ndarray) and source.train.ndim > 2:
        schema = replace(schema, row_shape=source.train.shape[1:])
        schema.check_shape(source.test)
    if "frame" in inputs:
        schema = replace(schema, frame_form=FrameForm.of(frames[0], schema.inputs, styles[0]))
    if "array" in inputs:
        schema = replace(schema, array_form=ArrayForm.of(frames[0], columns, source.train))
    features = [schema.features(frames[0], styles[0], values)]
    for test in map(schema.align, tables[1:]):
        if lacking := [name for name in (*names, *special.values()) if name not in test.frame]:
            raise BadInput(f"the test rows lack the column {lacking[0]!r}")
        styles.append(style_of(test, spec, styles[0]))
        test = without_stray_rows(test, styles[1])
        notes += [f"In the test rows: {note}" for note in test.notes]
        frames.append(rows_with_target(test.frame, names, notes))
        features.append(schema.features(frames[1], styles[1]))

    roles |= {role: [frame[name] for frame in frames] for role, name in special.items()}
    targets = [frame[names] for frame in frames]
    case = cases.get(names[0])
    dataset = _assemble(
        schema, features, targets, roles, styles, spec, case, kinds.get(special.get("time", ""))
    )
    sample = frames[0].iloc[:: 1 + len(frames[0]) // _NAMING_ROWS]
    texts = {
        column.name: as_prose(sample[column.name], styles[0]).tolist()
        for column in schema.inputs
        if column.kind == "text"
    }
    return replace(dataset, is_text=bool(texts), texts=texts, notes=notes + dataset.notes)


def _join_targets(tables: list[Table], source: Source, spec: DataSpec) -> list[str]:
    """Makes a separate y the last columns of its table, and gives their names."""
    given = [(y, X, len(table.frame)) for (X, y), table in zip(source.parts, tables, strict=True)]
    frames = target_frames([part for part in given if part[0] is not None], spec.task)
    for table, targets in zip(tables, frames, strict=False):
        if shared := [name for name in targets.columns if name in table.frame.columns]:
            raise BadInput(
                f"X holds the target {shared[0]!r} too; drop it, or name it with target="
            )
        table.frame = pd.concat([table.frame, targets.set_axis(table.frame.index)], axis=1)
    return list(frames[0].columns)


def rows_with_target(frame: pd.DataFrame, names: list[str], notes: list[str]) -> pd.DataFrame:
    present = has_target(frame[names])
    if not present.any():
        raise BadInput(f"no row has a value in the target {names[0]!r}")
    if present.all():
        return frame
    notes.append(f"Dropped {(~present).sum():,} rows without a target.")
    return frame[present]


def _assemble(
    schema: Schema,
    features: list[Features],
    targets: list[pd.DataFrame],
    roles: Mapping[str, list[pd.Series]],
    styles: list[Style],
    spec: DataSpec,
    target_case: Case | None = None,
    time_kind: str | None = None,
) -> Dataset:
    """Each list has an entry for the training rows, and one for any test rows."""
    target: Target = infer_target(targets[0], spec.task, spec.positive, styles[0], target_case)
    for test in targets[1:]:
        target = with_test_classes(target, test)
    y = np.concatenate(
        [encode_target(target, frame, styles[at]) for at, frame in enumerate(targets)]
    )
    read: dict[str, Any] = dict.fromkeys(ROLES)
    for role, columns in roles.items():
        kind = "number" if role == "weight" else time_kind or kind_of(columns[0])
        read[role] = np.concatenate(
            [
                read_role(role, kind, column.loc[targets[at].index], styles[at])
                for at, column in enumerate(columns)
            ]
        )
    stacked = features[0] if len(features) == 1 else Features.stack(features)
    return Dataset(
        schema,
        target,
        LabelledRows(stacked, y, weight=read["weight"], times=read["time"]),
        numbering=np.concatenate([frame.index for frame in targets]),
        given_test=sum(map(len, targets[1:])),
        groups=None if read["group"] is None else _one_spelling(read["group"]),
        notes=doubtful_classes(target),
    )


def _one_spelling(groups: Array) -> Array:
    """Each group as it was first written, in the training and test rows alike."""
    codes, spellings = pd.factorize(groups)
    case = infer_case(pd.Series(np.bincount(codes), spellings))
    first: dict[str, str] = {}
    usual = [first.setdefault(spelling_key(text, case), text) for text in spellings]
    return np.asarray(np.array(usual, object)[codes])


def read_role(role: str, kind: str, column: pd.Series, style: Style) -> Array:
    """A group, time or weight column, which must be complete."""
    if role == "group":
        values = cells.as_text(column).to_numpy(object)
        bad = values == ""
    else:
        if kind == "date":
            # Rows are ordered by the moment, whatever each one's clock said.
            values, _ = read_dates(column, style, utc=True)
        else:
            values, _ = Column(str(column.name), kind).read(column, style)
        bad = np.isnan(values) | ((values < 0) & (role == "weight"))
    if bad.any():
        row = column.index[bad.argmax()]
        need = {"group": "a value", "time": "a date or a number", "weight": "a number of 0 or more"}
        raise BadInput(
            f"the {role} column {column.name!r} needs {need[role]} in data row {row}; "
            f"got {column[row]!r}"
        )
    if role == "weight" and not values.any():
        raise BadInput(f"the weight column {column.name!r} is all zero")
    return np.asarray(values)
