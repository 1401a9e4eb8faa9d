"""One contender's turn: search, final fit, and the one look at the test rows."""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bakeoff.data.dataset import Dataset
from bakeoff.data.features import Features
from bakeoff.data.splits import Split, whole_fold
from bakeoff.errors import ModelFailed
from bakeoff.judge.examination import Exam, Examined, columns_to_explain, examine, input_grid
from bakeoff.listener import Listener
from bakeoff.machine import OtherWork
from bakeoff.metrics import Metric, smooth_metric
from bakeoff.models.exported import holds_code
from bakeoff.models.member import Problem
from bakeoff.runs.folder import RunFolder
from bakeoff.runs.outcome import Outcome
from bakeoff.runs.run import ALL_ROWS
from bakeoff.runs.tables import Contest, answers_for
from bakeoff.search.coordinator import Search
from bakeoff.search.entry import Entry, Terms
from bakeoff.search.final import FinalModel, fit_final, fit_members, model_files
from bakeoff.search.pool import Pool
from bakeoff.search.records import ranked
from bakeoff.search.shortlist import Shortlist
from bakeoff.search.space import label
from bakeoff.search.storage import Storage, TrialLog
from bakeoff.search.worker import Material
from bakeoff.study import Study

_WATCHED_ROWS = 1_000
_CASES = 32
_PREDICT_SECONDS = 600.0


@dataclass
class Round:
    """One repeat of the comparison: a split and a seed, the same for every contender."""

    study: Study
    dataset: Dataset
    metric: Metric
    split: Split
    repeat: int
    terms: Terms
    folder: RunFolder
    storage: Storage
    pool: Pool
    listener: Listener

    @cached_property
    def material(self) -> Material:
        dataset, split = self.dataset, self.split
        steps = ({0: split.screen} if split.screen else {}) | dict(enumerate(split.folds, 1))
        problem = Problem(dataset.target.task, dataset.target.outputs, dataset.is_text)
        return Material(dataset.rows.take(split.train), problem, self.metric, steps, split.whole)

    @cached_property
    def exam(self) -> Exam:
        dataset, train, task = self.dataset, self.material.rows, self.dataset.target.task
        return Exam(
            dataset.rows.take(self.split.test), task, smooth_metric(task, self.metric),
            columns_to_explain(dataset, train), input_grid(dataset, train),
        )  # fmt: skip

    def play(self, entry: Entry) -> Contest:
        name = entry.name + f" (repeat {self.repeat})" * (self.study.repeats > 1)
        log = TrialLog(self.storage, name, self.metric, entry.space.distributions)
        place = self.folder.search_folder(entry.name, self.repeat)
        earlier, limit = Outcome.load(place), self.terms.budget or self.terms.trials or 0
        if earlier and earlier.limit == limit and not earlier.error:
            return Contest(entry, self.repeat, earlier, log.trials)
        self.listener.begin(name, self.metric)
        outcome = Outcome(limit, test_looks=earlier.test_looks if earlier else 0)
        shortlist, began = Shortlist(place, self.metric.sign), time.monotonic()
        try:
            self.pool.prepare(self.material, entry.contender)
            outcome.startup_seconds, others = time.monotonic() - began, OtherWork()
            if entry.spec.search != "none":
                Search(
                    entry,
                    self.terms,
                    self.material,
                    self.pool,
                    log,
                    shortlist,
                    self.listener.progress,
                ).run()
            outcome.search_seconds = log.spent
            self._finish(entry, log, shortlist, outcome)
            outcome.other_cores = others.cores()
        except ModelFailed as error:
            outcome.error, outcome.outputs = str(error), None
        outcome.save(place)
        self.listener.end(
            outcome.error
            or f"{len(log.trials)} trials in {outcome.search_seconds + outcome.fit_seconds:.1f} s"
        )
        return Contest(entry, self.repeat, outcome, log.trials)

    def _finish(self, entry: Entry, log: TrialLog, shortlist: Shortlist, outcome: Outcome) -> None:
        self.listener.stage("final fit")
        left = None if self.terms.budget is None else self.terms.budget - log.spent
        watch, began = self._watched_rows(entry), time.monotonic()
        final = fit_final(
            entry, self.terms, self.material, self.pool, log.trials, shortlist, left, watch
        )
        outcome.fit_seconds = time.monotonic() - began
        self.listener.stage("scoring")
        # Every choice is made, and the model is only files by now.
        examined: Examined = self.pool.call(
            _PREDICT_SECONDS,
            examine,
            final.files,
            self.exam,
            entry.contender,
            entry.space.choices,
            self.repeat == 0,
        )
        outcome.outputs, outcome.predict_seconds = examined.outputs, examined.seconds
        outcome.threshold, outcome.members, outcome.cut_short = (
            final.threshold,
            len(final.recipes),
            final.cut_short,
        )
        outcome.validation_score = (
            math.nan if final.validation_score is None else final.validation_score
        )
        outcome.test_looks += 1
        if self.repeat == 0:
            outcome.details = self._details(entry, log, final, examined)
            self.folder.stage_model(entry.name, final.files)
            if self.study.refit_all:
                self._refit_on_all_rows(entry, final)

    def _refit_on_all_rows(self, entry: Entry, final: FinalModel) -> None:
        self.listener.stage("refit on all rows")
        everything = replace(
            self.material, rows=self.dataset.rows, whole=whole_fold(self.dataset, self.terms.seed)
        )
        self.pool.prepare(everything, entry.contender)
        fitted = fit_members(entry.contender, final.recipes, self.terms, self.pool, math.inf, None)
        recipes = [final.recipes[index] for index in fitted]
        self.folder.stage_model(
            entry.name + ALL_ROWS,
            model_files(entry.contender, recipes, list(fitted.values()), final.threshold),
        )

    @cached_property
    def _sample(self) -> Any:
        return np.sort(np.random.default_rng(0).permutation(self.split.train)[:_WATCHED_ROWS])

    def _watched_rows(self, entry: Entry) -> Features | None:
        """Some training rows, then any grid: what the figures of a fit's progress are drawn from."""
        if entry.spec.search != "none" and self.exam.grid is None:
            return None
        sample = self.dataset.rows.features.take(self._sample)
        return Features.stack([sample, self.exam.grid]) if self.exam.grid else sample

    def _details(
        self, entry: Entry, log: TrialLog, final: FinalModel, examined: Examined
    ) -> dict[str, Any]:
        count, space = len(self._sample), entry.space
        best = ranked(log.trials, self.metric.sign)[:1]
        shown = [*space.distributions, *space.fixed]
        progress = {
            step: self.metric.score(answers_for(self.dataset, self._sample, one[:count]))
            for step, one in final.watched.items()
        }
        return {
            "kind": entry.contender.kind,
            "needs_trust": holds_code(final.files),
            "searched": list(space.distributions),
            "grid_size": space.size if entry.spec.search == "grid" else None,
            "best_params": space.shown(best[0].point if best else {}),
            "members": [
                {
                    "trial": one.trial,
                    "share": one.share,
                    "params": {key: label(one.params[key]) for key in shown},
                }
                for one in final.recipes
            ],
            "curves": final.curves,
            "training_score": progress,
            "importance": examined.importance,
            "surface": None if examined.surface is None else self._drawable(examined.surface),
            "frames": {
                step: self._drawable(one[count:])
                for step, one in final.watched.items()
                if self.exam.grid
            },
            **examined.gallery,
        }

    def _drawable(self, outputs: Any) -> list[float]:
        """One number a point: the value, the chance of the positive class, or the likeliest class."""
        task = self.dataset.target.task
        values = outputs.argmax(axis=1) if task == "multiclass" else outputs[:, -1]
        return [float(f"{value:.4g}") for value in values]

    def shared_details(self) -> dict[str, Any]:
        exam = self.exam
        facts: dict[str, Any] = {"importance_metric": exam.smooth.name}
        if exam.grid is not None:
            rows = exam.rows.take(
                np.random.default_rng(0).permutation(len(exam.rows))[:_WATCHED_ROWS]
            )
            facts["axes"] = [np.unique(column).tolist() for column in exam.grid.numbers.T]
            facts["points"] = {"x": rows.features.numbers.T.tolist(), "y": rows.y.ravel().tolist()}
        if self.study.split.test == "train" and all(
            one.kind == "number" for one in self.dataset.schema.inputs
        ):
            cases, first = np.unique(exam.rows.features.numbers, axis=0, return_index=True)
            if 0 < len(cases) <= _CASES and 0 < cases.shape[1] <= _CASES:
                facts["cases"] = {
                    "x": cases[np.argsort(first)].tolist(),
                    "rows": np.sort(first).tolist(),
                }
        return facts
