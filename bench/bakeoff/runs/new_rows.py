"""Reads new rows as the training rows were read, and warns of columns that look broken."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scipy import sparse

from bakeoff.data.cells import Style
from bakeoff.data.features import Features, matrix_features
from bakeoff.data.files import read_table
from bakeoff.data.profile import Profile, broken_columns
from bakeoff.data.schema import Schema
from bakeoff.data.stray_rows import without_stray_rows
from bakeoff.data.style import style_of
from bakeoff.data.table import Table
from bakeoff.errors import BadInput
from bakeoff.models.ensemble import Ensemble
from bakeoff.study import Reading

_UNSEEN_TO_WARN = 10
_WORDED = ("category", "text", "boolean")


@dataclass(frozen=True)
class NewRows:
    schema: Schema
    features: Features
    table: Table | None = None
    """None for a sparse matrix."""
    style: Style = Style(".")  # noqa: RUF009 - it is frozen

    def column_of(self, role: str) -> str | None:
        """The name of the weights or the groups, if training had a column of them."""
        return next((column.name for column in self.schema.columns if column.kind == role), None)

    def warn_of_broken_columns(self, profile: Profile, ensemble: Ensemble) -> None:
        if self.table is None:
            return
        frame = self.table.frame
        problems = dict(broken_columns(profile, self.schema, self.features, frame))
        names = [column.name for column in self.schema.inputs if column.kind == "category"]
        # Some new values are normal. A column that is mostly new has probably been respelled.
        found = (
            ensemble.members[0].encoder.unseen(self.features)
            if len(frame) >= _UNSEEN_TO_WARN
            else []
        )
        for name, unseen in zip(names, found, strict=False):
            if unseen.sum() >= _UNSEEN_TO_WARN and unseen.mean() > 0.5 + profile.get(name, {}).get(
                "unseen", 0
            ):
                example = str(frame[name].iloc[unseen.argmax()])[:30]
                problems[name] = (
                    f"{unseen.sum():,} of {len(unseen):,} rows hold a value that training never saw, "
                    f"such as {example!r}"
                )
        for name, problem in problems.items():
            warnings.warn(f"column {name!r}: {problem}", stacklevel=3)


def read_new_rows(schema: Schema, rows: Any, reading: Reading, inputs: Collection[str]) -> NewRows:
    """`inputs` are the forms in which the models want the rows."""
    schema = schema.for_inputs(inputs)
    schema.check_shape(rows)
    if schema.matrix_width is not None:
        if getattr(rows, "shape", ())[1:] != (schema.matrix_width,):
            raise BadInput(
                f"this run was trained on a matrix; in Python, pass one of {schema.matrix_width} columns"
            )
        return NewRows(schema, matrix_features(rows, inputs))
    only_words = all(column.kind in _WORDED for column in schema.inputs)
    if only_words and not schema.has_header and reading.header is None:
        # Words alone cannot show whether they are names, so the training file decides.
        reading = reading.model_copy(update={"header": False})
    names = [column.name for column in schema.columns]
    table = schema.align(
        read_table(rows.toarray() if sparse.issparse(rows) else rows, reading, names)
    )
    if isinstance(rows, str | Path):
        style = style_of(table, reading, schema.style)
        table = without_stray_rows(table, style)
    else:
        # Looking through the columns of words for numbers would be most of the time for one row.
        valued = [column.name for column in schema.columns if column.kind not in (*_WORDED, "id")]
        style = style_of(table, reading, schema.style, valued)
    for note in filter(lambda note: note.startswith("Left out"), table.notes):
        warnings.warn(note, stacklevel=3)
    return NewRows(schema, schema.features(table.frame, style), table, style)
