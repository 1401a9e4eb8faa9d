"""Chooses the members of the exported model on validation rows, and fits them on all training rows."""

import math
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bakeoff.arrays import Array
from bakeoff.data.features import Features
from bakeoff.errors import ModelFailed
from bakeoff.metrics import Answers
from bakeoff.models.base import Contender, Curves, Params
from bakeoff.models.encoding import Encoder
from bakeoff.models.exported import Files, describe_model, member_name
from bakeoff.models.member import fit_member
from bakeoff.search.ensemble import pick_members
from bakeoff.search.entry import Entry, Terms
from bakeoff.search.pool import Pool, failure_reason
from bakeoff.search.records import CUT_SHORT, Trial
from bakeoff.search.shortlist import Shortlist
from bakeoff.search.trial import validation_answers
from bakeoff.search.worker import Material, materials

_MEMBERS_UNDER_BUDGET, _MEMBERS_UNDER_TRIALS = 8, 4
_USUAL_SHARE, _LARGEST_SHARE = 0.2, 0.55
_SAVING_SECONDS = 0.15
_LEAST_SECONDS = 1.0
_HANG_SECONDS = 30.0


@dataclass(frozen=True)
class Recipe:
    """How to fit one member."""

    trial: int | None
    params: Params
    seed: int
    share: float = 1.0
    cost: float = 0.0
    rows: float = 1.0
    """The share of the training rows that there is time for."""


@dataclass(frozen=True)
class FittedMember:
    files: Files
    cut_short: bool
    curves: Curves
    watched: dict[int, Array]


@dataclass
class FinalModel:
    files: Files
    recipes: list[Recipe]
    validation_score: float | None
    threshold: float
    cut_short: bool
    curves: Curves = field(default_factory=dict)
    watched: dict[int, Array] = field(default_factory=dict)


def _growth(material: Material) -> float:
    return len(material.rows) / len(material.steps[1].train)


def _cost(trial: Trial, material: Material) -> float:
    """Of one member, with a margin: more rows also fit the caches less well."""
    return trial.fit_seconds * math.pow(_growth(material), 1.1) * 1.1 + _SAVING_SECONDS


def seconds_to_reserve(
    entry: Entry, best: list[Trial], material: Material, budget: float, workers: int
) -> float:
    """The part of a budget that the search leaves for the final fit."""
    if not best:
        return budget * min(
            _LARGEST_SHARE, _growth(material) / (_growth(material) + sum(map(bool, material.steps)))
        )
    cost = _cost(best[0], material)
    most = math.ceil(_MEMBERS_UNDER_BUDGET / workers) if entry.spec.ensembles else 1
    return min(
        cost * min(most, max(1, round(_USUAL_SHARE * budget / cost))), _LARGEST_SHARE * budget
    )


def _recipes(
    entry: Entry,
    terms: Terms,
    material: Material,
    best: list[Trial],
    outputs: dict[int, Array],
    seconds: float,
    workers: int,
) -> list[Recipe]:
    """As many members as the workers can fit in `seconds`, with those that can't finish made shorter."""
    contender, loads = entry.contender, [0.0] * workers
    size = _MEMBERS_UNDER_BUDGET if terms.budget else _MEMBERS_UNDER_TRIALS
    affordable = [
        one for one in best if _cost(one, material) <= max(seconds, 1.2 * _cost(best[0], material))
    ]
    picks = (
        pick_members(best[0], affordable, outputs, material)
        if outputs and entry.spec.ensembles
        else iter(best[:1])
    )
    recipes: list[Recipe] = []
    for trial, _ in zip(picks, range(size), strict=False):
        same = [at for at, one in enumerate(recipes) if one.trial == trial.number]
        if same and not contender.gains_from_seeds:
            recipes[same[0]] = replace(recipes[same[0]], share=recipes[same[0]].share + 1)
            continue
        cost = _cost(trial, material)
        if min(loads) and min(loads) + cost > seconds:
            break
        loads[loads.index(min(loads))] += cost
        params = contender.for_refit(
            entry.space.params(trial.point), trial.length, _growth(material)
        )
        recipe = Recipe(trial.number, params, terms.seed + len(recipes), cost=cost)
        if (pace := seconds / cost) < 0.9:
            # What a shorter fit does not save, fewer rows do; but never fewer than a fold had.
            shorter, saved = contender.shortened(params, pace)
            rows = min(1.0, max(pace / saved, 1 / _growth(material)))
            recipe = replace(recipe, params=shorter, rows=rows, cost=cost * saved * rows)
        recipes.append(recipe)
    return recipes


def fit_final(
    entry: Entry, terms: Terms, material: Material, pool: Pool, trials: list[Trial], shortlist: Shortlist,
    seconds: float | None, watch: Features | None,
) -> FinalModel:  # fmt: skip
    """`seconds` is what is left of the budget."""
    best = shortlist.best(trials)
    stored = {trial.number: shortlist.read(trial) for trial in best}
    outputs = {number: one[0] for number, one in stored.items()}
    left = math.inf if seconds is None else max(seconds, _LEAST_SECONDS)
    cut_short = [trial for trial in trials if trial.error == CUT_SHORT]
    if entry.spec.search == "none":
        recipes = [Recipe(None, entry.space.params({}), terms.seed)]
    elif best or cut_short:
        # With no whole trial, the first is the best guess; it has no validation score.
        recipes = _recipes(entry, terms, material, best or cut_short[:1], outputs, left, pool.size)
    else:
        raise ModelFailed(f"every trial failed; the first: {trials[0].error}")
    fitted = fit_members(entry.contender, recipes, terms, pool, left, watch)
    recipes = [recipes[index] for index in fitted]
    answers: Answers | None = None
    if best:
        mean = np.average(
            [outputs[one.trial] for one in recipes if one.trial is not None],
            0,
            [one.share for one in recipes],
        )
        answers = validation_answers(material, mean)
    threshold, first = answers.threshold if answers else 0.5, next(iter(fitted.values()))
    return FinalModel(
        model_files(entry.contender, recipes, list(fitted.values()), threshold), recipes,
        material.metric.score(answers) if answers else None, threshold,
        any(one.cut_short for one in fitted.values()),
        stored[best[0].number][1] if best else first.curves, first.watched,
    )  # fmt: skip


def model_files(
    contender: Contender, recipes: list[Recipe], members: list[FittedMember], threshold: float
) -> Files:
    files = describe_model(contender.kind, [recipe.share for recipe in recipes], threshold)
    for index, member in enumerate(members):
        files |= {member_name(index) + suffix: content for suffix, content in member.files.items()}
    return files


def fit_members(
    contender: Contender,
    recipes: list[Recipe],
    terms: Terms,
    pool: Pool,
    seconds: float,
    watch: Features | None,
) -> dict[int, FittedMember]:
    """By the recipe's index. One that fails, or for which no time is left, is left out."""
    deadline = time.monotonic() + seconds
    # A fit that cannot watch the clock is taken to hang only well past what its trial took.
    allowed = min(2 * seconds, 10 * (terms.trial_timeout or math.inf))
    patience = max(_HANG_SECONDS, allowed, *(4 * one.cost for one in recipes))
    waiting, reason = list(enumerate(recipes)), ""
    running: dict[int, float] = {}
    fitted: dict[int, FittedMember] = {}
    while waiting or running:
        while waiting and pool.free > 0:
            index, recipe = waiting.pop(0)
            left = deadline - time.monotonic()
            if not (fitted or running) or left > 0.7 * recipe.cost:
                # A little past the budget beats a schedule that is cut off.
                limit = max(left, recipe.cost) + _LEAST_SECONDS if math.isfinite(left) else None
                pool.submit(
                    index, _fit_and_save, contender, recipe, limit, None if index else watch
                )
                running[index] = time.monotonic()
        for index, result in pool.collect() if waiting or running else []:
            del running[index]
            if isinstance(result, FittedMember):
                fitted[index] = result
            else:
                reason = failure_reason(result)
        for index in [
            index for index, began in running.items() if time.monotonic() - began > patience
        ]:
            pool.abandon(index)
            del running[index]
            reason = f"timed out after {patience:.0f} s"
    if not fitted:
        raise ModelFailed(f"the final fit failed: {reason}")
    return dict(sorted(fitted.items()))


def _fit_and_save(
    run: str, contender: Contender, recipe: Recipe, seconds: float | None, watch: Features | None
) -> FittedMember:
    deadline = None if seconds is None else time.monotonic() + seconds
    material = materials[run]
    rows, stopping, problem = material.rows, material.whole.stopping, material.problem
    if recipe.rows < 1:
        kept = np.random.default_rng(recipe.seed).random(len(rows)) < recipe.rows
        rows, stopping = rows.take(np.flatnonzero(kept)), stopping[kept]
    encoded = Encoder.fit(*problem.encoding(contender, recipe.params), rows, problem.task)
    member, fitted = fit_member(
        contender, recipe.params, problem, encoded, rows, stopping, recipe.seed, deadline, watch
    )
    with TemporaryDirectory() as folder:
        member.save(Path(folder, "member"))
        files = {
            path.name.removeprefix("member"): path.read_bytes() for path in Path(folder).iterdir()
        }
    return FittedMember(files, fitted.cut_short, fitted.curves, fitted.watched)
