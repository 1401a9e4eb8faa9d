"""Turns a search into the model to export, by fitting its members on all training rows."""

import math
import time
from dataclasses import dataclass, field, replace

import numpy as np

from bakeoff.arrays import Array
from bakeoff.data.dataset import LabelledRows
from bakeoff.ensembling.planning import MemberConfig, plan_members
from bakeoff.errors import ModelFailed
from bakeoff.machine import OtherWork
from bakeoff.models.ensemble import Files, SavedPipeline, ensemble_files
from bakeoff.models.family import Curves, ModelFamily
from bakeoff.models.pipeline import Preprocessed, fit_pipeline
from bakeoff.search.coordinator import SearchResult
from bakeoff.search.job_output import Failure
from bakeoff.search.records import CUT_SHORT
from bakeoff.search.repeat import Repeat
from bakeoff.search.worker import installed
from bakeoff.text import counted

_LEAST_SECONDS = 1.0
_HANG_SECONDS = 30.0


@dataclass(frozen=True)
class FittedEnsemble:
    """Every choice is made, and the model is only files. With an `error`, there is no model."""

    search: SearchResult
    files: Files = field(default_factory=dict)
    members: list[MemberConfig] = field(default_factory=list)
    validation_score: float = math.nan
    threshold: float = 0.5
    cut_short: bool = False
    curves: Curves = field(default_factory=dict)
    seconds: float = 0.0
    other_cores: float = 0.0
    error: str = ""


@dataclass(frozen=True)
class _FittedMember:
    config: MemberConfig
    pipeline: SavedPipeline
    cut_short: bool
    curves: Curves


def fit_ensemble(search: SearchResult, repeat: Repeat) -> FittedEnsemble:
    if search.error:
        return FittedEnsemble(search, error=search.error)
    model, listener = search.model, repeat.listener
    listener.begin(repeat.title(model), repeat.data.metric)
    listener.stage("final fit")
    try:
        repeat.pool.prepare(repeat.data, model.family)
        began, others = time.monotonic(), OtherWork()
        ensemble = _fit(search, repeat)
    except ModelFailed as error:
        if error.output:
            repeat.keep_log(model, "final-fit", error.log)
        listener.end(str(error))
        return FittedEnsemble(search, error=str(error))
    seconds = time.monotonic() - began
    listener.end(f"{counted(len(ensemble.members), 'member')} fitted in {seconds:.1f} s")
    return replace(ensemble, seconds=seconds, other_cores=others.cores())


def _fit(search: SearchResult, repeat: Repeat) -> FittedEnsemble:
    model, budget = search.model, repeat.budget.seconds
    left = math.inf if budget is None else max(budget - search.seconds, _LEAST_SECONDS)
    best = search.shortlist.best(search.trials)
    out_of_fold = {trial.number: search.shortlist.out_of_fold(trial) for trial in best}
    # With no complete trial, the first is the best guess; it has no validation score.
    candidates = best or [trial for trial in search.trials if trial.error == CUT_SHORT][:1]
    if model.spec.search == "none":
        configs = [MemberConfig(None, model.space.params({}), repeat.seed)]
    elif candidates:
        configs = plan_members(model, repeat, candidates, out_of_fold, left)
    else:
        raise ModelFailed(f"every trial failed; the first: {search.trials[0].error}")
    members = _fit_members(model.family, configs, repeat, left)
    configs = [member.config for member in members]
    ensemble = FittedEnsemble(
        search,
        members=configs,
        cut_short=any(member.cut_short for member in members),
        curves=search.shortlist.curves(best[0]) if best else members[0].curves,
    )
    if best:
        outputs = [out_of_fold[config.trial] for config in configs if config.trial is not None]
        mean = repeat.data.out_of_fold(
            np.average(outputs, 0, [config.weight for config in configs])
        )
        ensemble = replace(
            ensemble, validation_score=repeat.data.metric.score(mean), threshold=mean.threshold
        )
    return replace(ensemble, files=_files(members, ensemble.threshold))


def refit(ensemble: FittedEnsemble, rows: LabelledRows, stopping: Array, repeat: Repeat) -> Files:
    """The same members on other rows, in whatever time that takes."""
    family = ensemble.search.model.family
    repeat.pool.prepare(replace(repeat.data, rows=rows, stopping=stopping), family)
    return _files(_fit_members(family, ensemble.members, repeat, math.inf), ensemble.threshold)


def _files(members: list[_FittedMember], threshold: float) -> Files:
    weights = [member.config.weight for member in members]
    return ensemble_files([member.pipeline for member in members], weights, threshold)


def _fit_members(
    family: ModelFamily, configs: list[MemberConfig], repeat: Repeat, seconds: float
) -> list[_FittedMember]:
    """One that fails, or for which no time is left, is left out."""
    pool, deadline = repeat.pool, time.monotonic() + seconds
    # A fit that cannot watch the clock is taken to hang only well past what its trial took.
    allowed = min(2 * seconds, 10 * (repeat.budget.trial_timeout or math.inf))
    patience = max(_HANG_SECONDS, allowed, *(4 * config.seconds for config in configs))
    waiting = list(enumerate(configs))
    running: dict[int, float] = {}
    ended: dict[int, _FittedMember | Failure] = {}
    while waiting or running:
        while waiting and pool.free > 0:
            index, config = waiting.pop(0)
            left = deadline - time.monotonic()
            has_one = running or any(isinstance(result, _FittedMember) for result in ended.values())
            if not has_one or left > 0.7 * config.seconds:
                # A little past the budget beats a schedule that is cut off.
                limit = max(left, config.seconds) + _LEAST_SECONDS if math.isfinite(left) else None
                pool.submit(index, _fit_and_save, family, config, limit)
                running[index] = time.monotonic()
        ended |= dict(pool.collect() if waiting or running else [])
        for index, began in running.items():
            if index not in ended and time.monotonic() - began > patience:
                ended[index] = pool.abandon(index, f"timed out after {patience:.0f} s")
        running = {index: began for index, began in running.items() if index not in ended}
    results = [ended[index] for index in sorted(ended)]
    members = [result for result in results if isinstance(result, _FittedMember)]
    if not members and isinstance(failure := results[0], Failure):
        raise ModelFailed(f"the final fit failed: {failure.reason}", failure.output)
    return members


def _fit_and_save(
    run: str, family: ModelFamily, config: MemberConfig, seconds: float | None
) -> _FittedMember:
    deadline = None if seconds is None else time.monotonic() + seconds
    train, stopping = training_rows(run, family, config)
    problem = installed[run].problem
    pipeline, fit = fit_pipeline(
        family, config.params, problem, train, stopping, config.seed, deadline
    )
    return _FittedMember(config, SavedPipeline.of(pipeline), fit.cut_short, fit.curves)


def training_rows(
    run: str, family: ModelFamily, config: MemberConfig
) -> tuple[Preprocessed, Array]:
    """In a worker: the rows that a member learns from, and which of them may stop it early."""
    data = installed[run]
    rows, stopping = data.rows, data.stopping
    if config.row_share < 1:
        kept = np.random.default_rng(config.seed).random(len(rows)) < config.row_share
        rows, stopping = rows.take(np.flatnonzero(kept)), stopping[kept]
    return Preprocessed.fit(
        data.problem.encoding(family, config.params), rows, data.problem.task
    ), stopping
