"""Turns a search into the model to export: a bag of its best trials' fold pipelines, or a refit."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from bakeoff.arrays import Array
from bakeoff.ensembling.planning import (
    MemberConfig,
    plan_members,
    recipe_configs,
    refit_config,
    trial_recipe,
)
from bakeoff.ensembling.refitting import fit_members
from bakeoff.ensembling.selection import pick_members
from bakeoff.errors import ModelFailed
from bakeoff.machine import OtherWork
from bakeoff.metrics.blending import fit_temperature, with_temperature
from bakeoff.models.ensemble import Files, SavedPipeline, ensemble_files
from bakeoff.models.family import Curves
from bakeoff.search.budget import LEAST_FIT_SECONDS, refit_seconds, worth_a_refit
from bakeoff.search.model_search import SearchResult
from bakeoff.search.named_model import NamedModel
from bakeoff.search.records import CUT_SHORT, Trial
from bakeoff.search.repeat import Repeat
from bakeoff.search.shortlist import EXPORTED, Listed
from bakeoff.text import counted


@dataclass(frozen=True)
class Costs:
    search_seconds: float = 0.0
    fit_seconds: float = 0.0
    predict_seconds: float = 0.0
    startup_seconds: float = 0.0
    other_cores: float = 0.0


@dataclass(frozen=True)
class FittedEnsemble:
    """Every choice is made, and the model is only files. With an `error`, there is no model."""

    name: str
    model: NamedModel | None
    """None for the blend."""
    trials: list[Trial]
    costs: Costs
    files: Files = field(default_factory=dict)
    members: list[MemberConfig] = field(default_factory=list)
    """What a refit would fit. In a bag, each stands for a pipeline of every fold."""
    recipe: list[dict[str, Any]] = field(default_factory=list)
    """What was exported, as the members that a study would list."""
    pipelines: int = 0
    is_bag: bool = False
    out_of_fold: Array | None = None
    validation_score: float = math.nan
    threshold: float = 0.5
    temperature: float = 1.0
    is_preferred: bool = False
    """Of the blend: whether validation supports it as the default."""
    cut_short: bool = False
    curves: Curves = field(default_factory=dict)
    error: str = ""


@dataclass(frozen=True)
class _Chosen:
    members: list[MemberConfig]
    pipelines: list[SavedPipeline]
    weights: list[float]
    recipe: list[dict[str, Any]]
    is_bag: bool
    cut_short: bool = False
    curves: Curves = field(default_factory=dict)


def fit_ensembles(searches: Sequence[SearchResult], repeat: Repeat) -> list[FittedEnsemble]:
    if not repeat.budget.time_limit:
        budget = repeat.budget.seconds or math.inf
        return [_fit_ensemble(search, repeat, budget - search.seconds) for search in searches]
    # One time limit leaves time to refit only the models that matter most.
    found = {
        search.model.name: (search.model, search.shortlist.best(search.trials))
        for search in searches
    }
    costs = {name: refit_seconds(found[name][1][0], repeat.data) for name in worth_a_refit(found)}
    dearest = max(costs.values(), default=1.0)
    costs |= {name: dearest for name, (_, best) in found.items() if not best}
    for search in searches:
        if search.error:
            costs.pop(search.model.name, None)
    ensembles = []
    for search in searches:
        seconds = None
        if cost := costs.pop(search.model.name, 0):
            seconds = repeat.clock.left() * cost / (cost + sum(costs.values()))
        ensembles.append(_fit_ensemble(search, repeat, seconds))
    return ensembles


def _fit_ensemble(search: SearchResult, repeat: Repeat, seconds: float | None) -> FittedEnsemble:
    """`seconds` is the time for a refit. With None, the trials' own pipelines are exported."""
    model, best = search.model, search.shortlist.best(search.trials)
    costs = Costs(
        search.seconds, startup_seconds=search.startup_seconds, other_cores=search.other_cores
    )
    threshold = (
        repeat.data.metric.rule.untuned if model.spec.threshold is None else model.spec.threshold
    )
    ensemble = FittedEnsemble(
        model.name,
        model,
        search.trials,
        costs,
        threshold=threshold,
        temperature=model.spec.temperature,
        error=search.error,
    )
    if search.error:
        return ensemble
    listed = {trial.number: search.shortlist.read(trial.number) for trial in best}
    out_of_fold = {number: found.out_of_fold for number, found in listed.items()}
    began, others = time.monotonic(), OtherWork()
    if seconds is None or (model.is_bagged and best):
        chosen = _bag(search, repeat, best, out_of_fold)
    else:
        try:
            repeat.listener.begin(repeat.title(model.name), repeat.data.metric)
            repeat.listener.stage("final fit")
            repeat.pool.prepare(repeat.data, model.family)
            began = time.monotonic()
            chosen = _refit(search, repeat, best, out_of_fold, max(seconds, LEAST_FIT_SECONDS))
        except ModelFailed as error:
            if error.output:
                repeat.keep_log(model.name, "final-fit", error.log)
            repeat.listener.end(str(error))
            return replace(ensemble, error=str(error))
        repeat.listener.end(
            f"{counted(len(chosen.members), 'member')} fitted in {time.monotonic() - began:.1f} s"
        )
    if best:
        trials = [
            (member.trial, member.weight) for member in chosen.members if member.trial is not None
        ]
        mean = np.average(
            [out_of_fold[number] for number, _ in trials], 0, [weight for _, weight in trials]
        )
        temperature = (
            fit_temperature(repeat.data.out_of_fold(mean)) if model.spec.ensembles else 1.0
        )
        validation = repeat.data.out_of_fold(with_temperature(mean, temperature))
        ensemble = replace(
            ensemble,
            out_of_fold=validation.outputs,
            validation_score=repeat.data.metric.validation_score(validation),
            temperature=temperature,
            threshold=validation.threshold,
        )
        # For the blend, which takes a bag's pipelines from the trials themselves.
        exported = Listed(
            mean,
            trials=trials,
            weights=[] if chosen.is_bag else chosen.weights,
            recipe=chosen.recipe,
        )
        search.shortlist.add(EXPORTED, exported, [] if chosen.is_bag else chosen.pipelines)
    return replace(
        ensemble,
        costs=replace(
            costs,
            fit_seconds=time.monotonic() - began,
            other_cores=max(search.other_cores, others.cores()),
        ),
        files=ensemble_files(
            chosen.pipelines, chosen.weights, ensemble.threshold, ensemble.temperature
        ),
        members=chosen.members,
        recipe=chosen.recipe,
        pipelines=len(chosen.pipelines),
        is_bag=chosen.is_bag,
        cut_short=chosen.cut_short,
        curves=listed[best[0].number].curves if best else chosen.curves,
    )


def _bag(
    search: SearchResult, repeat: Repeat, best: list[Trial], out_of_fold: dict[int, Array]
) -> _Chosen:
    data, budget = repeat.data, repeat.budget
    picks: Counter[int] = Counter()
    for number in islice(
        pick_members(data.out_of_fold(out_of_fold[best[0].number]), out_of_fold, data.metric), 8
    ):
        if number in picks or len(picks) < budget.most_bagged_trials:
            picks[number] += 1
    members, pipelines, weights = [], [], []
    for trial in (trial for trial in best if trial.number in picks):
        members.append(refit_config(search.model, trial, repeat, weight=picks[trial.number]))
        folds = search.shortlist.pipelines(trial.number)
        pipelines += folds
        weights += [picks[trial.number] / len(folds)] * len(folds)
    recipe = [
        trial_recipe(search.model, trial, repeat, picks[trial.number])
        for trial in best
        if trial.number in picks
    ]
    return _Chosen(members, pipelines, weights, recipe, is_bag=True)


def _refit(
    search: SearchResult,
    repeat: Repeat,
    best: list[Trial],
    out_of_fold: dict[int, Array],
    seconds: float,
) -> _Chosen:
    model = search.model
    # With no complete trial, the first is the best guess; it has no validation score.
    candidates = best or [trial for trial in search.trials if trial.error == CUT_SHORT][:1]
    if model.spec.search == "none":
        configs = recipe_configs(model, repeat)
    elif candidates:
        configs = plan_members(model, repeat, candidates, out_of_fold, seconds)
    else:
        raise ModelFailed(f"every trial failed; the first: {search.trials[0].error}")
    fitted = fit_members(configs, repeat, seconds)
    return _Chosen(
        members=[member.config for member in fitted],
        pipelines=[member.pipeline for member in fitted],
        weights=[member.config.weight for member in fitted],
        recipe=[
            member.config.recipe() | {"is_exact": not (member.cut_short or member.config.fold)}
            for member in fitted
        ],
        is_bag=False,
        cut_short=any(member.cut_short for member in fitted),
        curves=fitted[0].curves,
    )
