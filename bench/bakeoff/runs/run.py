"""A finished run, opened from its folder."""

import json
import math
import os
import warnings
from collections.abc import Sequence
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, cast

import pandas as pd
from pydantic import TypeAdapter
from scipy import sparse

from bakeoff.data.features import Features, matrix_features
from bakeoff.data.files import read_table
from bakeoff.data.schema import Schema
from bakeoff.data.stray_rows import without_stray_rows
from bakeoff.data.style import style_of
from bakeoff.data.table import Table
from bakeoff.data.targets import Target
from bakeoff.errors import BadInput, describe, unknown
from bakeoff.migration import upgraded_details, upgraded_facts
from bakeoff.models.ensemble import Ensemble
from bakeoff.processes import usable_cores
from bakeoff.runs.csv_text import read_csv
from bakeoff.runs.folder import ALL_ROWS, DETAILS, FACTS, REFIT, RunFacts, read_json, read_state
from bakeoff.runs.labels import prediction_columns
from bakeoff.runs.leaderboard import leaderboard
from bakeoff.study import Reading, validated

_UNSEEN_TO_WARN = 10


class Run:
    """Opening a run reads only data. A model that holds its author's code needs `trust=True`."""

    def __init__(self, path: str | Path, trust: bool = False, was_rerun: bool = True) -> None:
        self.path, self.trust = Path(path).absolute(), trust
        facts = read_json(self.path / FACTS)
        if facts is None or not facts.keys() >= RunFacts.__required_keys__:
            state = read_state(self.path)
            if facts or (state and (state.finished or (self.path / FACTS).exists())):
                raise self._damaged(FACTS, "it cannot be read")
            raise BadInput(
                f"{path} has not finished; its command carries it on"
                if state
                else f"{path} is not a run folder"
            )
        self.facts, self._format = cast(RunFacts, upgraded_facts(facts)), facts["format"]
        self.was_rerun = was_rerun
        self._models: dict[str, Ensemble] = {}

    @property
    def verdict(self) -> str:
        return str(self.facts["verdict"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self._table(
            "summary.csv", len(self.facts["study"]["models"]) + self.facts["has_blend"], "study"
        )

    @cached_property
    def trials(self) -> pd.DataFrame:
        return self._table("trials.csv", self.summary["trials"].sum())

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        has_blend = self.facts["has_blend"]
        pairs = math.comb(self.summary["score"].count() - has_blend, 2) + has_blend
        pairs *= self.facts["held_out"]
        return self._table("comparisons.csv", pairs, "model_a", "model_b", "verdict")

    @cached_property
    def predictions(self) -> pd.DataFrame:
        target, worded = self.target, []
        for name, labels in zip(target.names, target.classes, strict=False):
            if any(isinstance(label, str) for label in labels):
                worded += [
                    prefix + f"_{name}" * (len(target.names) > 1)
                    for prefix in ("truth", "prediction")
                ]
        rows = self.summary["test_rows"].sum() if "test_rows" in self.summary else 0
        return self._table("predictions.csv", rows, "group", *worded)

    @cached_property
    def details(self) -> dict[str, Any]:
        """What the report's figures are drawn from."""
        try:
            details = dict(json.loads((self.path / DETAILS).read_text(encoding="utf-8")))
            return upgraded_details(details, self._format) | {"models": details["models"]}
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise self._damaged(DETAILS, describe(error)) from None

    def failures(self, model: str) -> dict[str, str]:
        """Why parts beside the scored model are missing, such as its importances."""
        return dict(self.details["models"].get(model, {}).get("failures", {}))

    def logs(self, model: str) -> list[Path]:
        """The tracebacks and output of a model's failed trials and fits, the earliest first."""
        return sorted(
            self.path.glob(f"search/{model}/*/*.log"), key=lambda log: (len(log.name), log)
        )

    def _table(self, name: str, least_rows: int, *text: str) -> pd.DataFrame:
        try:
            table = read_csv(self.path / name, ("model", "error", *text))
            with (self.path / name).open("rb") as file:
                file.seek(-1, os.SEEK_END)
                ends_a_line = file.read() == b"\n"
        except (OSError, ValueError) as error:
            raise self._damaged(name, describe(error)) from None
        if len(table) < least_rows or not ends_a_line:
            raise self._damaged(name, "it is cut short")
        return table

    def _damaged(self, name: str, cause: str) -> BadInput:
        found = f"is damaged: {cause}" if (self.path / name).exists() else "is missing"
        return BadInput(f"{self.path / name} {found}. The run's own command writes it again")

    @cached_property
    def target(self) -> Target:
        stored = self.facts["target"]
        return Target(stored["task"], tuple(stored["names"]), tuple(map(tuple, stored["classes"])))

    @cached_property
    def schema(self) -> Schema:
        return TypeAdapter(Schema).validate_python(self.facts["schema"])

    @property
    def best(self) -> str:
        """The model that `predict` uses: the blend if validation supports it, else the best on validation."""
        if self.facts["best"] is None:
            raise BadInput(f"{self.path} has no model: all of them failed")
        return str(self.facts["best"])

    def predict(
        self,
        rows: Any,
        model: str | None = None,
        keep: str | int | Sequence[str | int] = (),
        all_rows: bool = False,
        **reading: Any,
    ) -> pd.DataFrame:
        """Predictions for raw rows: a file, a frame, an array, a sparse matrix, or one row as a dict.

        The columns are those in `keep`, then `prediction`, then `proba_<label>` for each class.
        An empty row in a file gets an empty prediction.
        `all_rows` takes the unscored refit that a study with `refit_all` has.
        """
        ensemble = self._model(model or self.best, all_rows)
        features, table = self._read(rows, validated(Reading, reading), ensemble.inputs)
        kept = {}
        for column in [keep] if isinstance(keep, str | int) else keep:
            if table is None:
                raise BadInput("a sparse matrix has no columns to keep")
            name = table.find(column, "column to keep")
            kept[name] = table.frame[name].array
        if table is not None:
            self._warn_of_unseen(ensemble, features, table)
        outputs = ensemble.predict(features, usable_cores())
        columns = prediction_columns(self.target, outputs, ensemble.threshold)
        kept = {
            f"input_{name}" if name in columns else name: values for name, values in kept.items()
        }
        frame = pd.DataFrame(kept | columns)
        if table is None:
            return frame
        if isinstance(rows, pd.Series) and len(rows) != len(frame):
            return frame.set_axis([rows.name or 0])
        if isinstance(rows, pd.DataFrame | pd.Series):
            return frame.set_axis(rows.index[table.frame.index])
        return _with_empty_rows(frame, table.frame.index)

    def _read(self, rows: Any, reading: Reading, inputs: set[str]) -> tuple[Features, Table | None]:
        schema = self.schema.for_inputs(inputs)
        schema.check_shape(rows)
        if schema.matrix_width is not None:
            if getattr(rows, "shape", ())[1:] != (schema.matrix_width,):
                raise BadInput(
                    f"this run learned from a matrix, and predicts from one of {schema.matrix_width} columns, in Python"
                )
            return matrix_features(rows, inputs), None
        only_words = all(column.kind in ("category", "text", "boolean") for column in schema.inputs)
        if only_words and not schema.has_header and reading.header is None:
            # Words alone cannot show whether they are names, so the training file decides.
            reading = reading.model_copy(update={"header": False})
        names = [column.name for column in schema.columns]
        table = schema.align(
            read_table(rows.toarray() if sparse.issparse(rows) else rows, reading, names)
        )
        style = style_of(table, reading, schema.style)
        if isinstance(rows, str | Path):
            table = without_stray_rows(table, style)
        for note in filter(lambda note: note.startswith("Left out"), table.notes):
            warnings.warn(note, stacklevel=3)
        return schema.features(table.frame, style), table

    def _warn_of_unseen(self, ensemble: Ensemble, features: Features, table: Table) -> None:
        """A few new values are normal. A column that is mostly new has probably been respelled."""
        names = [column.name for column in self.schema.inputs if column.kind == "category"]
        for name, unseen in zip(names, ensemble.members[0].encoder.unseen(features), strict=False):
            if unseen.sum() >= _UNSEEN_TO_WARN and unseen.mean() > 0.5:
                example = str(table.frame[name].iloc[unseen.argmax()])[:30]
                warnings.warn(
                    f"column {name!r}: {unseen.sum():,} of {len(unseen):,} rows hold a value that "
                    f"training never saw, such as {example!r}",
                    stacklevel=3,
                )

    def _model(self, name: str, all_rows: bool) -> Ensemble:
        fitted = self.summary.dropna(subset="score")["model"].tolist()
        if name not in fitted:
            raise unknown("model", name, fitted)
        if all_rows and not self.facts["study"]["refit_all"]:
            raise BadInput(
                "this run has no refit on all rows; repeat its command with --refit-all "
                "(in a study or in Python: refit_all) to add one"
            )
        if all_rows and (reason := self.failures(name).get(REFIT)):
            raise BadInput(f"the {REFIT} of {name} failed: {reason}. Leave out --all-rows")
        name += ALL_ROWS * all_rows
        if name not in self._models:
            try:
                self._models[name] = Ensemble.load(self.path / "models" / name, self.trust)
            except BadInput:
                raise
            except Exception as error:  # each library has errors of its own for a broken file
                cause = describe(error) + self._other_versions()
                raise BadInput(f"the model {name!r} cannot be opened: {cause}") from None
        return self._models[name]

    def _other_versions(self) -> str:
        from bakeoff.machine import package_versions  # not needed to predict

        now = package_versions()
        changed = [
            f"{name} {was} (here {now.get(name)})"
            for name, was in self.facts["versions"].items()
            if was != now.get(name)
        ]
        return f". It was saved with {', '.join(changed)}" if changed else ""

    def leaderboard(self) -> pd.DataFrame:
        return leaderboard(self.summary, self.facts["held_out"])

    def __repr__(self) -> str:
        return f"{self.verdict}\n{self.leaderboard().to_string(index=False)}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.verdict)}</p>{self.leaderboard().to_html(index=False)}"


def _with_empty_rows(frame: pd.DataFrame, places: pd.Index) -> pd.DataFrame:
    """Each row at its place in the input, and empty rows between."""
    if places[-1] + 1 == len(frame):
        return frame
    # In types that allow a missing value, so that the label 1 does not become 1.0.
    nullable = frame.select_dtypes(["integer", "bool"]).convert_dtypes().dtypes
    return frame.astype(nullable).set_axis(places).reindex(range(places[-1] + 1))
