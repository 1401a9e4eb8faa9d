"""Searches all models together under one time limit: the portfolio first, then what is paying."""

import statistics
import time
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from bakeoff.errors import ModelFailed, RunFailed
from bakeoff.machine import OtherWork
from bakeoff.metrics.blending import blend_weights
from bakeoff.models.family import Params
from bakeoff.search.budget import GRACE_SECONDS, refit_seconds, worth_a_refit
from bakeoff.search.model_search import OVERDUE, ModelSearch, SearchResult
from bakeoff.search.records import NO_TIME
from bakeoff.search.repeat import Repeat
from bakeoff.text import counted

_LONGEST_SHARE, _REFIT_SHARE, _OVERRUN_SHARE = 0.45, 0.5, 0.15
_LAST_CALL = 0.4
"""Once only this share of the time is left, a model that has had no trial goes first."""
_EXPLORATION = 0.04
_LEAST_SECONDS, _OF_NO_MODEL_SECONDS = 0.2, 600.0
_IMPORTS_WORTH = 6


@dataclass(frozen=True, eq=False)
class _Planned:
    search: ModelSearch
    point: Params
    cost: float
    """Relative to the others of its model."""


def search_together(searches: list[ModelSearch], repeat: Repeat) -> list[SearchResult]:
    began, listener = time.monotonic(), repeat.listener
    listener.begin("search" if repeat.is_only else f"repeat {repeat.number}", repeat.data.metric)
    try:
        repeat.pool.prepare(repeat.data)
    except ModelFailed as error:
        raise RunFailed(str(error)) from None
    startup_seconds, others = time.monotonic() - began, OtherWork()
    _Scheduler(searches, repeat).run()
    trials = sum(len(search.log.trials) for search in searches)
    listener.end(
        f"{counted(trials, 'trial')} of {counted(len(searches), 'model')} in {searches[0].spent:.1f} s"
    )
    return [
        SearchResult(
            search.model,
            search.log.trials,
            search.shortlist,
            _busy_seconds(search) / repeat.pool.size,
            startup_seconds,
            others.cores(),
            NO_TIME * (_is_starved(search) and any(other.best for other in searches)),
        )
        for search in searches
    ]


def _busy_seconds(search: ModelSearch) -> float:
    running = sum(search.spent - began for began, _ in search.running.values())
    return running + sum(trial.seconds for trial in search.log.trials)


def _is_starved(search: ModelSearch) -> bool:
    """Whether it has no complete trial, and only the clock is to blame."""
    broken = any(trial.state == "failed" and trial.error != OVERDUE for trial in search.log.trials)
    return search.model.spec.search != "none" and not (search.best or broken)


class _Scheduler:
    def __init__(self, searches: list[ModelSearch], repeat: Repeat) -> None:
        self.searches, self.repeat, self.pool = searches, repeat, repeat.pool
        spent = max(search.log.spent for search in searches)
        for search in searches:
            search.start_clock(spent)
        repeat.clock.credit(spent)
        self.total = max(repeat.clock.left(), _LEAST_SECONDS)
        self.planned = _plan(searches)
        self.queue = [plan for plan in self.planned if not self._was_tried(plan)]
        self._shares: dict[str, float] = {}
        self._shares_due = 0.0

    @staticmethod
    def _was_tried(plan: _Planned) -> bool:
        return any(trial.point == plan.point for trial in plan.search.log.trials)

    def run(self) -> None:
        by_name = {search.model.name: search for search in self.searches}
        while True:
            while self.pool.free > 0 and self._start_next():
                pass
            if self.pool.free > 0 and not any(search.running for search in self.searches):
                break
            for search in self.searches:
                search.keep_house()
            for (name, number), result in self.pool.collect():
                by_name[name].record(number, result)
            values = [search.best[0].value or 0 for search in self.searches if search.best]
            # Ending a trial loses its work and its worker, so it is done only when time is short.
            spare = min(max(self._seconds_left(), 0), _OVERRUN_SHARE * self.total)
            for search in self.searches:
                grace = GRACE_SECONDS / 2 + spare + search.model.family.import_seconds
                search.end_overdue(grace, grace if values else _OF_NO_MODEL_SECONDS)
            best = max(values, key=lambda value: self.repeat.data.metric.sign * value, default=None)
            share = 1 - self.repeat.clock.left() / self.total
            self.repeat.listener.progress(
                share, sum(search.ended for search in self.searches), best
            )
            if (
                values
                and self._seconds_left() <= 0
                and not any(search.running for search in self.searches)
            ):
                break
        for search in self.searches:
            search.finish()

    def _seconds_left(self) -> float:
        """Less what the final fits and the test predictions will take."""
        data, searched = (
            self.repeat.data,
            {search.model.name: search for search in self.searches if search.best},
        )
        # Each fold's pipeline predicts a quarter as many rows as all folds did, in its family and in the blend.
        predicting = sum(
            trial.predict_seconds for search in searched.values() for trial in search.best[:2]
        )
        reserve = predicting * len(data.folds) / 2 / self.pool.size
        refitted = worth_a_refit(
            {name: (search.model, search.best) for name, search in searched.items()}
        )
        refitting = sum(refit_seconds(searched[name].best[0], data) for name in refitted)
        if any(search.model.spec.search == "none" for search in self.searches):
            refitting = self.total
        return self.repeat.clock.left() - reserve - min(refitting, _REFIT_SHARE * self.total)

    def _start_next(self) -> bool:
        left = self._seconds_left()
        has_model = any(search.best or search.running for search in self.searches)
        if left < _LEAST_SECONDS and has_model:
            return False
        longest = max(min(left, _LONGEST_SHARE * self.total), _LEAST_SECONDS)
        ready = [
            search
            for search in self.searches
            if search.has_more and self._suits_worker(search, left)
        ]
        if interrupted := [search for search in ready if search.interrupted]:
            interrupted[0].start(interrupted[0].sampled_point(), longest, is_prunable=False)
            return True
        waiting = [plan for plan in self.queue if plan.search in ready]
        if left < _LAST_CALL * self.total:
            waiting.sort(key=lambda plan: bool(plan.search.log.trials))
        for plan in waiting:
            if not plan.search.log.trials or self._expected_seconds(plan) < left:
                self.queue.remove(plan)
                plan.search.start(
                    plan.point, longest + self._import_seconds(plan.search), is_prunable=False
                )
                return True
        affordable = [search for search in ready if _usual_seconds(search) < left or not has_model]
        if not affordable:
            return False
        search = max(affordable, key=self._priority)
        is_prunable = search.model.spec.search != "grid" and bool(search.best)
        search.start(
            search.sampled_point(),
            min(longest, max(self.total / 8, 4 * _usual_seconds(search))),
            is_prunable,
        )
        return True

    def _import_seconds(self, search: ModelSearch) -> float:
        """That the next free worker would spend on this model's libraries."""
        return (
            0.0
            if self.pool.next_has_served(search.model.name)
            else search.model.family.import_seconds
        )

    def _suits_worker(self, search: ModelSearch, left: float) -> bool:
        """With little time left, a slow import is done by one worker only."""
        is_alone = sum(other.has_more for other in self.searches) == 1
        return (
            is_alone
            or not search.log.trials
            or _IMPORTS_WORTH * self._import_seconds(search) <= left
        )

    def _expected_seconds(self, plan: _Planned) -> float:
        """From how this model's earlier configurations compared with their usual cost."""
        paces = [
            trial.seconds / other.cost
            for other in self.planned
            if other.search is plan.search
            for trial in plan.search.log.trials
            if trial.point == other.point and trial.state == "complete"
        ]
        return plan.cost * statistics.median(paces) if paces else 0.0

    def _priority(self, search: ModelSearch) -> float:
        """Each model's time follows its weight in a blend of the trials so far."""
        if time.monotonic() > self._shares_due:
            began = time.monotonic()
            candidates = [
                (other.model.name, outputs)
                for other in self.searches
                for outputs in other.out_of_fold()
            ]
            if candidates:
                names, outputs = zip(*candidates, strict=True)
                data = self.repeat.data
                weights = blend_weights(
                    data.out_of_fold(outputs[0]), outputs, data.metric.stock_name, len(names)
                )
                self._shares = {
                    name: float(weights[np.array(names) == name].sum()) for name in names
                }
            self._shares_due = time.monotonic() + max(1.0, 30 * (time.monotonic() - began))
        return (_EXPLORATION + self._shares.get(search.model.name, 0)) / (
            _busy_seconds(search) + 0.01
        )


def _usual_seconds(search: ModelSearch) -> float:
    seconds = [trial.seconds for trial in search.best] or [
        trial.seconds for trial in search.log.trials
    ]
    return statistics.median(seconds or [0.0])


def _plan(searches: list[ModelSearch]) -> list[_Planned]:
    """The recorded order over all families. The other configurations follow, model by model in turn."""
    ranked = sorted(
        (
            (rank, search, point, cost)
            for search in searches
            for rank, point, cost in search.model.shared_portfolio
        ),
        key=lambda pick: pick[0],
    )
    plans = [_Planned(search, point, cost) for _, search, point, cost in ranked]
    unranked = [search for search in searches if not search.model.shared_portfolio]
    in_turn = zip_longest(
        *(
            [_Planned(search, point, 1.0) for point in search.model.space.portfolio]
            for search in unranked
        )
    )
    others = [plan for turn in in_turn for plan in turn if plan]
    return [plan for pair in zip_longest(plans, others) for plan in pair if plan]
