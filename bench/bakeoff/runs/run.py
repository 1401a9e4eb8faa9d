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

import bakeoff
from bakeoff.data.schema import Schema
from bakeoff.data.targets import Target
from bakeoff.errors import BadInput, describe, unknown
from bakeoff.metrics.predictions import Predictions
from bakeoff.migration import upgraded_details, upgraded_facts
from bakeoff.models.ensemble import MANIFEST, Ensemble
from bakeoff.models.intervals import Intervals
from bakeoff.runs.advice import advice
from bakeoff.runs.csv_text import read_csv
from bakeoff.runs.folder import ALL_ROWS, DETAILS, FACTS, REFIT, RunFacts, read_json, read_state
from bakeoff.runs.labels import prediction_columns, value_columns
from bakeoff.runs.leaderboard import leaderboard
from bakeoff.runs.new_rows import read_new_rows
from bakeoff.runs.ownership import model_files
from bakeoff.search.records import NO_TIME
from bakeoff.study import ALL_MODELS, Reading, validated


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
        self.request: Any = None
        """The study, data and code folder, while the program that made this run has them."""
        self._models: dict[str, Ensemble] = {}

    @property
    def verdict(self) -> str:
        return str(self.facts["verdict"])

    @property
    def advice(self) -> str:
        """Which model to use, and why. It is the one that `predict` uses."""
        return advice(
            self.summary,
            self.comparisons,
            self.facts["best"],
            self.facts["held_out"],
            self.facts["study"]["repeats"],
        )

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

    @property
    def has_failures(self) -> bool:
        """Getting no time under a time limit is no failure."""
        lacks_refit = any(REFIT in self.failures(name) for name in self.summary["model"])
        return lacks_refit or bool((self.summary["error"].dropna() != NO_TIME).any())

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
        names, classes = tuple(stored["names"]), tuple(map(tuple, stored["classes"]))
        return Target(stored["task"], names, classes, case=stored.get("case", Target.case))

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
        interval: float | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Predictions for raw rows: a file, a frame, an array, a sparse matrix, or one row as a dict.

        The columns are those in `keep`, then `prediction`, then `proba_<label>` for each class.
        An empty row in a file gets an empty prediction.
        `all_rows` takes the unscored refit that a study with `refit_all` has.
        For a regression, `interval=0.9` adds `lower` and `upper`, between which 90% of true values lie.
        """
        ensemble = self._model(model or self.best, all_rows)
        intervals = None if interval is None else self._intervals(ensemble, interval)
        new = read_new_rows(self.schema, rows, validated(Reading, reading), ensemble.inputs)
        kept, table = {}, new.table
        for column in [keep] if isinstance(keep, str | int) else keep:
            if table is None:
                raise BadInput("a sparse matrix has no columns to keep")
            name = table.find(column, "column to keep")
            kept[name] = table.frame[name].array
        new.warn_of_broken_columns(self.facts["profile"], ensemble)
        outputs = ensemble.predict(new.features, in_parallel=True)
        columns = prediction_columns(self.target, outputs, ensemble.threshold)
        if intervals and interval:
            lower, upper = intervals.bounds(new.features, outputs, interval)
            columns |= value_columns(self.target, "lower", lower) | value_columns(
                self.target, "upper", upper
            )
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

    def _intervals(self, ensemble: Ensemble, level: float) -> Intervals:
        if not 0 < level < 1:
            raise BadInput(f"interval: should lie between 0 and 1, such as 0.9; got {level}")
        if self.target.task != "regression":
            raise BadInput("intervals are for a regression; for classes, see the proba_ columns")
        if ensemble.intervals is None:
            raise BadInput(
                "this model has no intervals. They need the validation rows of a search, "
                'which search = "none" and runs of bakeoff 0.1 lack'
            )
        return ensemble.intervals

    def score(
        self, rows: Any, y: Any = None, model: str | None = None, **reading: Any
    ) -> pd.DataFrame:
        """Each stored model's score on newly labelled rows, with its 95% interval, beside its test score.

        The rows hold the target, or `y` does. Nothing is trained or written.
        """
        from bakeoff.evaluation.objective import restored  # not needed to predict
        from bakeoff.runs.rescoring import score_models

        metric = restored(self.facts, self.target, self.trust)
        models = {name: self._model(name) for name in ([model] if model else self._fitted)}
        inputs = {form for ensemble in models.values() for form in ensemble.inputs}
        new = read_new_rows(self.schema, rows, validated(Reading, reading), inputs)
        new.warn_of_broken_columns(self.facts["profile"], next(iter(models.values())))
        tested = self.summary.set_index("model")[["score", "ci_low", "ci_high"]].add_prefix("test_")
        if self.facts.get("is_weighted") and not new.column_of("weight"):
            warnings.warn(
                "the test scores are weighted, but these rows have no weights", stacklevel=2
            )
        return score_models(models, new, y, self.target, metric).join(tested, on="model")

    def estimator(self, model: str | None = None, all_rows: bool = False) -> Any:
        """A model as a fitted scikit-learn estimator on raw rows. It can be pickled."""
        from bakeoff.runs.estimator import RunClassifier, RunRegressor  # slow to import

        name = model or self.best
        self._model(name, all_rows)
        folder = self.path / "models" / (name + ALL_ROWS * all_rows)
        files = {path.name: path.read_bytes() for path in model_files(folder)}
        kind = RunRegressor if self.target.task == "regression" else RunClassifier
        return kind(files, self.schema, self.target)

    def libraries(self, model: str | None = None) -> set[str]:
        """The built-in families of a model's members. Empty if any member comes from other code."""
        manifest = self.path / "models" / (model or self.best) / MANIFEST
        try:
            families = {member["family"] for member in json.loads(manifest.read_bytes())["members"]}
        except (OSError, ValueError, KeyError, TypeError):
            return set()  # opening the model says what is wrong
        return families if families <= {*ALL_MODELS} else set()

    def ablate(self, model: str | None = None, params: Any = None, **settings: Any) -> Any:
        """Varies one parameter at a time from a model's best configuration; see `bakeoff.ablate`."""
        return bakeoff.ablate(self, model, params, **settings)

    def predictions_of(self, model: str) -> pd.DataFrame:
        """In the first repeat, whose models are the saved ones."""
        rows = self.predictions[self.predictions["model"] == model]
        return rows[rows["repeat"] == 0] if "repeat" in rows else rows

    def scored_predictions(self, model: str) -> Predictions:
        """Of a model of two classes, on the test rows of the first repeat."""
        rows = self.predictions_of(model)
        labels, weight = (
            self.target.classes[0],
            rows["weight"].to_numpy() if "weight" in rows else None,
        )
        threshold = self.summary.set_index("model")["threshold"][model]
        truth, outputs = rows["truth"] == labels[1], rows[[f"proba_{label}" for label in labels]]
        return Predictions("binary", truth.to_numpy(int), outputs.to_numpy(), weight, threshold)

    @cached_property
    def _fitted(self) -> list[str]:
        if not (names := self.summary.dropna(subset="score")["model"].tolist()):
            raise BadInput(f"{self.path} has no model: all of them failed")
        return list(names)

    def _model(self, name: str, all_rows: bool = False) -> Ensemble:
        if name not in self._fitted:
            raise unknown("model", name, self._fitted)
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
        return f"{self.advice}\n{self.verdict}\n{self.leaderboard().to_string(index=False)}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.advice)}</p><p>{escape(self.verdict)}</p>{self.leaderboard().to_html(index=False)}"


def _with_empty_rows(frame: pd.DataFrame, places: pd.Index) -> pd.DataFrame:
    """Each row at its place in the input, and empty rows between."""
    if places[-1] + 1 == len(frame):
        return frame
    # In types that allow a missing value, so that the label 1 does not become 1.0.
    nullable = frame.select_dtypes(["integer", "bool"]).convert_dtypes().dtypes
    return frame.astype(nullable).set_axis(places).reindex(range(places[-1] + 1))
