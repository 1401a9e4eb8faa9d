"""One contender's turn: search, final fit, and the one look at the test rows."""

import math
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial

from bakeoff.data.dataset import Labelled
from bakeoff.data.features import Slot
from bakeoff.data.splits import whole_fold
from bakeoff.errors import ModelFailed, RunFailed, describe
from bakeoff.judge.comparison import Comparison
from bakeoff.judge.examination import (
    Examined,
    columns_to_explain,
    examine,
    gallery,
    importances,
    predict_grid,
)
from bakeoff.listener import Listener
from bakeoff.machine import OtherWork
from bakeoff.metrics.metric import smooth_metric
from bakeoff.models.exported import Files
from bakeoff.runs.details import Details
from bakeoff.runs.folder import ALL_ROWS, RunFolder
from bakeoff.runs.outcome import Outcome
from bakeoff.runs.run import REFIT
from bakeoff.runs.tables import Contest
from bakeoff.search.coordinator import Search
from bakeoff.search.entry import Entry, Terms
from bakeoff.search.final import FinalModel, fit_final, fit_members, model_files
from bakeoff.search.pool import Pool
from bakeoff.search.shortlist import Shortlist
from bakeoff.search.storage import Storage, TrialLog
from bakeoff.search.worker import Material
from bakeoff.text import counted

_PREDICT_SECONDS = 600.0


class Round:
    """One repeat of the comparison: a split and a seed, the same for every contender."""

    def __init__(
        self, comparison: Comparison, repeat: int, folder: RunFolder, storage: Storage, pool: Pool,
        listener: Listener, with_importances: bool,
    ) -> None:  # fmt: skip
        self.study = comparison.study
        self.dataset = comparison.dataset
        self.metric, self.problem = comparison.metric, comparison.problem
        self.repeat, self.split = repeat, comparison.splits[repeat]
        self.folder, self.storage, self.pool, self.listener = folder, storage, pool, listener
        self.terms = Terms.of(self.study, repeat, folder.state["window"])
        self.details, self.with_importances = Details(comparison, repeat), with_importances

    @cached_property
    def material(self) -> Material:
        dataset, split = self.dataset, self.split
        steps = ({0: split.screen} if split.screen else {}) | dict(enumerate(split.folds, 1))
        rows = dataset.rows.take(split.train)
        return Material(rows, self.problem, self.metric, steps, split.whole)

    @cached_property
    def test(self) -> Labelled:
        return self.dataset.rows.take(self.split.test)

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """The columns whose importance to measure."""
        return columns_to_explain(self.dataset, self.material.rows)

    def play(self, entry: Entry) -> Contest:
        name = entry.name + f" (repeat {self.repeat})" * (self.study.repeats > 1)
        log = TrialLog(self.storage, name, self.metric, entry.space.distributions)
        place = self.folder.search_folder(entry.name, self.repeat)
        earlier, limit = Outcome.load(place), self.terms.budget or self.terms.trials or 0
        refit = self.study.refit_all and self.repeat == 0
        if (
            earlier
            and (earlier.limit, earlier.refitted, earlier.trials) == (limit, refit, len(log.trials))
            and not (earlier.error or entry.doubt())
            and self.folder.holds(earlier.files)
        ):
            return Contest(entry, self.repeat, earlier, log.trials)

        shortlist = Shortlist(place, self.metric.sign)
        if entry.doubt() or not shortlist.is_intact(log.trials):
            self.storage.forget(name)
            log = TrialLog(self.storage, name, self.metric, entry.space.distributions)
        self.listener.begin(name, self.metric)
        outcome = Outcome(limit, test_looks=earlier.test_looks if earlier else 0)
        began = time.monotonic()
        try:
            self.pool.prepare(self.material, entry.contender)
            outcome.startup_seconds, others = time.monotonic() - began, OtherWork()
            if entry.spec.search != "none":
                search = Search(entry, self.terms, self.material, self.pool, log, shortlist)
                search.run(self.listener.progress)
            outcome.search_seconds = log.spent
            final = self._fit(entry, log, shortlist, outcome)
            # Every choice is made, and the model is only files by now.
            examined = self._examine(entry, final, outcome)
            if self.repeat == 0:
                outcome.files = self.folder.stage_model(entry.name, final.files)
                outcome.details = self.details.of_model(entry, log.trials, final)
                self._explain(entry, final, examined, outcome)
            if refit:
                with _optional(REFIT, name, outcome):
                    files = self._refit_on_all(entry, final)
                    outcome.files |= self.folder.stage_model(entry.name + ALL_ROWS, files)
                    outcome.refitted = True
            outcome.other_cores = others.cores()
        except ModelFailed as error:
            outcome.error, outcome.outputs = str(error), None
        outcome.trials = len(log.trials)
        outcome.save(place)
        seconds = outcome.search_seconds + outcome.fit_seconds
        work = counted(len(log.trials), "trial") if log.trials else "fitted"
        self.listener.end(outcome.error or f"{work} in {seconds:.1f} s")
        return Contest(entry, self.repeat, outcome, log.trials)

    def _fit(
        self, entry: Entry, log: TrialLog, shortlist: Shortlist, outcome: Outcome
    ) -> FinalModel:
        self.listener.stage("final fit")
        left = None if self.terms.budget is None else self.terms.budget - log.spent
        watch, began = self.details.rows_to_watch(entry), time.monotonic()
        final = fit_final(
            entry, self.terms, self.material, self.pool, log.trials, shortlist, left, watch
        )
        outcome.fit_seconds = time.monotonic() - began
        outcome.threshold, outcome.validation_score = final.threshold, final.validation_score
        outcome.members, outcome.cut_short = len(final.recipes), final.cut_short
        return final

    def _examine(self, entry: Entry, final: FinalModel, outcome: Outcome) -> Examined:
        self.listener.stage("scoring")
        examined: Examined = self.pool.call(
            _PREDICT_SECONDS, examine, final.files, self.test.features
        )
        outcome.outputs, outcome.predict_seconds = examined.outputs, examined.seconds
        outcome.test_looks += 1
        return examined

    def _explain(
        self, entry: Entry, final: FinalModel, examined: Examined, outcome: Outcome
    ) -> None:
        """Each part is a job of its own, so that even a crashed worker costs only that part."""
        details, call = outcome.details, partial(self.pool.call, _PREDICT_SECONDS)
        with _optional("figure of activations", entry.name, outcome):
            details |= call(gallery, entry.contender, entry.space.choices)
        if self.details.grid is not None:
            with _optional("figure of predictions", entry.name, outcome):
                surface = call(predict_grid, final.files, self.details.grid)
                details["surface"] = self.details.drawable(surface)
        if not self.with_importances:
            details["importance_skipped"] = True
            return
        with _optional("column importances", entry.name, outcome):
            if len(self.slots) > 1:
                smooth = smooth_metric(self.dataset.target.task, self.metric)
                details["importance"] = call(
                    importances, final.files, self.test, examined, self.slots, smooth
                )

    def _refit_on_all(self, entry: Entry, final: FinalModel) -> Files:
        self.listener.stage("refit on all rows")
        whole = whole_fold(self.dataset, self.terms.seed)
        self.pool.prepare(
            replace(self.material, rows=self.dataset.rows, whole=whole), entry.contender
        )
        fitted = fit_members(entry.contender, final.recipes, self.terms, self.pool, math.inf, None)
        recipes = [final.recipes[index] for index in fitted]
        return model_files(entry.contender, recipes, list(fitted.values()), final.threshold)


@contextmanager
def _optional(part: str, model: str, outcome: Outcome) -> Iterator[None]:
    """For work whose failure must not cost a model that is already fitted and scored."""
    try:
        yield
    except Exception as error:
        # A full disk or a lost cluster stops the run, and the same command carries it on.
        if isinstance(error, OSError) or type(error) is RunFailed:
            raise
        reason = str(error) if isinstance(error, ModelFailed) else describe(error)
        outcome.details["failures"][part] = reason
        warnings.warn(f"{model} is kept, but its {part} failed: {reason}", stacklevel=1)
