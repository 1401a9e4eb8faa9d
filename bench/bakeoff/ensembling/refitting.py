"""Fits members on all training rows, in the workers."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bakeoff.arrays import Array
from bakeoff.data.dataset import LabelledRows
from bakeoff.ensembling.planning import MemberConfig
from bakeoff.errors import ModelFailed
from bakeoff.models.ensemble import SavedPipeline
from bakeoff.models.family import Curves
from bakeoff.models.pipeline import Preprocessed, fit_pipeline
from bakeoff.search.budget import LEAST_FIT_SECONDS
from bakeoff.search.job_output import Failure
from bakeoff.search.repeat import Repeat
from bakeoff.search.worker import installed

_HANG_SECONDS = 30.0
_Fit = tuple[SavedPipeline, bool, Curves]


@dataclass(frozen=True)
class FittedMember:
    config: MemberConfig
    pipeline: SavedPipeline
    cut_short: bool
    curves: Curves


def refit_on(
    rows: LabelledRows, stopping: Array, configs: Sequence[MemberConfig], repeat: Repeat
) -> list[FittedMember]:
    """Members of any models on other rows, in whatever time that takes."""
    data, fitted = replace(repeat.data, rows=rows, stopping=stopping), []
    for model, family in {config.model: config.family for config in configs}.items():
        repeat.pool.prepare(data, family)
        fitted += fit_members(
            [replace(config, fold=None) for config in configs if config.model == model],
            repeat,
            math.inf,
        )
    return fitted


def fit_members(configs: list[MemberConfig], repeat: Repeat, seconds: float) -> list[FittedMember]:
    """One that fails, or for which no time is left, is left out."""
    pool, deadline = repeat.pool, time.monotonic() + seconds
    # A fit that cannot watch the clock is taken to hang only well past what its trial took.
    allowed = min(2 * seconds, 10 * (repeat.budget.trial_timeout or math.inf))
    patience = max(_HANG_SECONDS, allowed, *(4 * config.seconds for config in configs))
    waiting = list(enumerate(configs))
    running: dict[int, float] = {}
    ended: dict[int, _Fit | Failure] = {}
    while waiting or running:
        while waiting and pool.free > 0:
            index, config = waiting.pop(0)
            left = deadline - time.monotonic()
            has_one = running or any(isinstance(result, tuple) for result in ended.values())
            if not has_one or left > 0.7 * config.seconds:
                # A little past the budget beats a schedule that is cut off.
                limit = (
                    max(left, config.seconds) + LEAST_FIT_SECONDS if math.isfinite(left) else None
                )
                pool.submit(index, _fit_and_save, config, limit)
                running[index] = time.monotonic()
        ended |= dict(pool.collect() if waiting or running else [])
        for index, began in running.items():
            if index not in ended and time.monotonic() - began > patience:
                ended[index] = pool.abandon(index, f"timed out after {patience:.0f} s")
        running = {index: began for index, began in running.items() if index not in ended}
    members = [
        FittedMember(configs[index], *result)
        for index, result in sorted(ended.items())
        if not isinstance(result, Failure)
    ]
    if not members and isinstance(failure := ended[min(ended)], Failure):
        raise ModelFailed(f"the final fit failed: {failure.reason}", failure.output)
    return members


def _fit_and_save(run: str, config: MemberConfig, seconds: float | None) -> _Fit:
    deadline = None if seconds is None else time.monotonic() + seconds
    train, stopping = training_rows(run, config)
    problem = installed[run].problem
    pipeline, fit = fit_pipeline(
        config.family, config.params, problem, train, stopping, config.seed, deadline
    )
    return SavedPipeline.of(pipeline), fit.cut_short, fit.curves


def training_rows(run: str, config: MemberConfig) -> tuple[Preprocessed, Array]:
    """In a worker: the rows that a member learns from, and which of them may stop it early."""
    data = installed[run]
    rows, stopping = data.rows, data.stopping
    if config.fold:
        rows, stopping = rows.take(data.steps[config.fold].train), data.steps[config.fold].stopping
    if config.row_share < 1:
        kept = np.random.default_rng(config.seed).random(len(rows)) < config.row_share
        rows, stopping = rows.take(np.flatnonzero(kept)), stopping[kept]
    return Preprocessed.fit(
        data.problem.encoding(config.family, config.params), rows, data.problem.task
    ), stopping
