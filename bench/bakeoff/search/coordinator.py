"""Runs the searches: one after another under equal budgets, or together under one time limit."""

import math
import time
from collections.abc import Sequence

from bakeoff.errors import ModelFailed
from bakeoff.machine import OtherWork
from bakeoff.search.budget import GRACE_SECONDS, seconds_to_reserve
from bakeoff.search.mirror import Mirror
from bakeoff.search.model_search import ModelSearch, SearchResult
from bakeoff.search.named_model import NamedModel
from bakeoff.search.repeat import Repeat
from bakeoff.search.time_limit import search_together
from bakeoff.text import counted

_FIRST_FIT_SECONDS = 10.0
_FALLBACK_SHARE = 0.8
"""Of the time that is left when cross-validation proves too slow. Cheaper trials may try the rest."""


def search(models: Sequence[NamedModel], repeat: Repeat, mirror: Mirror) -> list[SearchResult]:
    if repeat.budget.time_limit and models:
        return search_together([ModelSearch(model, repeat, mirror) for model in models], repeat)
    return [_search_alone(ModelSearch(model, repeat, mirror), repeat) for model in models]


def _search_alone(search: ModelSearch, repeat: Repeat) -> SearchResult:
    model, log, began = search.model, search.log, time.monotonic()
    repeat.listener.begin(repeat.title(model.name), repeat.data.metric)
    try:
        repeat.pool.prepare(repeat.data, model.family)
        startup_seconds, others = time.monotonic() - began, OtherWork()
        search.start_clock(log.spent)
        _run(search, repeat)
    except ModelFailed as error:
        repeat.keep_log(model.name, "start", error.log)
        repeat.listener.end(str(error))
        return SearchResult(model, log.trials, search.shortlist, log.spent, error=str(error))
    repeat.listener.end(
        f"{counted(len(log.trials), 'trial')} in {log.spent:.1f} s" * bool(log.trials)
    )
    return SearchResult(
        model, log.trials, search.shortlist, log.spent, startup_seconds, others.cores()
    )


def _run(search: ModelSearch, repeat: Repeat) -> None:
    pool, seconds = repeat.pool, repeat.budget.seconds
    proposed = None
    while search.running or _may_start(search):
        while pool.free > 0 and _may_start(search):
            (point, is_prunable), proposed = proposed or search.next_trial(), None
            search.start(point, _seconds_for_trial(search, is_prunable), is_prunable)
        # TPE thinks while the workers are busy, so that none of them waits for it.
        if not (proposed or pool.has_results) and _may_start(search):
            proposed = search.next_trial()
        search.keep_house()
        for (_, number), result in pool.collect():
            search.record(number, result)
        # While there is no model at all, the oldest trial may overrun.
        search.end_overdue(
            GRACE_SECONDS, GRACE_SECONDS if search.best else max(seconds or 0, _FIRST_FIT_SECONDS)
        )
        share = max(search.ended / search.limit, search.spent / (seconds or math.inf))
        repeat.listener.progress(share, search.ended, search.best[0].value if search.best else None)
    search.finish()


def _seconds_left(search: ModelSearch) -> float:
    budget, repeat = search.budget, search.repeat
    if budget.seconds is None:
        return math.inf
    if search.model.is_bagged:
        # A bag needs no final fit, unless the budget is too small for its trials.
        cut_at = budget.seconds if search.best else search.first_cut_at or budget.seconds
        return budget.seconds - _FALLBACK_SHARE * (budget.seconds - cut_at) - search.spent
    in_a_row = math.ceil(
        (budget.most_members if search.model.spec.ensembles else 1) / repeat.pool.size
    )
    reserve = seconds_to_reserve(
        next(iter(search.best), None), repeat.data, budget.seconds, in_a_row
    )
    return budget.seconds - reserve - search.spent


def _may_start(search: ModelSearch) -> bool:
    if not search.has_more:
        return False
    if search.budget.trials:
        return (
            min(search.running, default=search.next_number)
            > search.next_number - search.budget.window
        )
    quickest = min((trial.seconds for trial in search.best), default=0.0)
    is_first = len(search.log.trials) == len(search.interrupted)
    return is_first or _seconds_left(search) > max(quickest / 2, 0.05)


def _seconds_for_trial(search: ModelSearch, is_prunable: bool) -> float:
    seconds, budget = _seconds_left(search), search.budget.seconds
    if not search.best:
        return max(seconds, GRACE_SECONDS / 2)
    if is_prunable and budget:
        # One slow guess must not take the time of many.
        seconds = min(seconds, max(budget / 4, 3 * max(trial.seconds for trial in search.best)))
    return max(seconds, 0)
