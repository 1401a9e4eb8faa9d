"""Runs one trial in a worker: a pipeline for each fold. Grid, random and TPE search all come here."""

import math
import time
from dataclasses import dataclass, field, replace

import numpy as np

from bakeoff.arrays import Array, weights_of
from bakeoff.metrics.metric import smooth_metric
from bakeoff.models.ensemble import SavedPipeline
from bakeoff.models.family import Curves, FitResult, ModelFamily, Params
from bakeoff.models.pipeline import HeldOut, Pipeline, fit_pipeline
from bakeoff.search.records import CUT_SHORT, Trial
from bakeoff.search.shortlist import Cutoff
from bakeoff.search.worker import SCREEN, PreprocessedFold, SearchData, installed, warm_up

_SLACK = 1.5
_KEPT_FIT_SHARE = 0.8
"""Of its time, for a fit that will be kept even if cut. Predicting and saving take the rest."""


@dataclass(frozen=True)
class TrialSpec:
    trial: Trial
    family: ModelFamily
    params: Params
    seed: int
    seconds: float | None = None
    pruning_thresholds: dict[int, float] | None = None
    """For each step, the score that it must reach to go on. None runs all folds, unscreened."""
    is_bagged: bool = False
    keep: Cutoff | None = None
    """How good the trial must be for its pipelines to be wanted."""
    keeps_cut_fits: bool = False
    """Whether a fit that the clock has ended still counts. Each fold then gets an equal time."""
    warms_up: str | None = None
    """The model's name, if the worker may not have its libraries yet."""


@dataclass(frozen=True)
class TrialResult:
    trial: Trial
    out_of_fold: Array | None = None
    """A complete trial's outputs for the validation rows of all folds, in their order."""
    curves: Curves = field(default_factory=dict)
    pipelines: list[SavedPipeline] = field(default_factory=list)


@dataclass
class _FoldFit:
    pipeline: Pipeline
    fit: FitResult
    seconds: float
    outputs: Array
    predict_seconds: float


def seed_of_fold(seed: int, fold: int) -> int:
    """The members of a bag gain from differing."""
    return seed + 7_919 * (fold - 1)


def run_trial(run: str, spec: TrialSpec) -> TrialResult:
    began = time.monotonic()
    deadline = math.inf if spec.seconds is None else began + spec.seconds
    if spec.warms_up and spec.warms_up not in installed[run].warmed_up:
        warm_up(run, spec.family)
        installed[run].warmed_up.add(spec.warms_up)
        began = time.monotonic()
    result = _cross_validate(installed[run], spec, deadline)
    result.trial.seconds = time.monotonic() - began
    return result


def _cross_validate(data: SearchData, spec: TrialSpec, deadline: float) -> TrialResult:
    metric, trial, thresholds = data.metric, replace(spec.trial, steps={}), spec.pruning_thresholds
    steps = [step for step in data.steps if step != SCREEN or thresholds is not None]
    folds: dict[int, _FoldFit] = {}
    for at, step in enumerate(steps):
        began = time.monotonic()
        # A trial that cannot finish is found out early, in the share of its time that one fit has.
        sizes = [len(data.steps[later].train) for later in steps[at:]]
        share = min(1, (_KEPT_FIT_SHARE if spec.keeps_cut_fits else _SLACK) * sizes[0] / sum(sizes))
        fold = _fit_fold(data, spec, step, began + share * (deadline - began))
        if step != SCREEN:
            folds[step] = fold
            _note_fits(trial, list(folds.values()))
        scored = folds or {step: fold}
        outputs = np.concatenate([done.outputs for done in scored.values()])
        score = metric.validation_score(data.out_of_fold(outputs, list(scored)))
        is_last, now = step == steps[-1], time.monotonic()
        is_cut = fold.fit.cut_short and not spec.keeps_cut_fits
        if math.isfinite(score) and not is_cut:
            trial.steps[step] = trial.value = score
        if is_cut or (
            not is_last and now + (now - began) / 2 > deadline and not spec.keeps_cut_fits
        ):
            return TrialResult(replace(trial, state="pruned", value=None, error=CUT_SHORT))
        if not is_last and metric.sign * (score - (thresholds or {}).get(step, score)) < 0:
            return TrialResult(replace(trial, state="pruned"))
    return _complete(data, spec, trial, folds)


def _fit_fold(data: SearchData, spec: TrialSpec, step: int, deadline: float) -> _FoldFit:
    fold, rows = _preprocessed(data, spec, step), data.steps[step]
    began, held = time.monotonic(), None
    if spec.is_bagged and spec.family.stops_in_step:
        held = HeldOut(
            fold.valid_X, data.rows.y[rows.valid], weights_of(data.rows.weight, rows.valid)
        )
    pipeline, fit = fit_pipeline(
        spec.family,
        spec.params,
        data.problem,
        fold.train,
        rows.stopping,
        seed_of_fold(spec.seed, step) if spec.is_bagged else spec.seed,
        deadline=deadline if math.isfinite(deadline) else None,
        held_out=held,
    )
    fitted = time.monotonic()
    outputs = pipeline.predict_encoded(fold.valid_X.copy() if spec.family.code else fold.valid_X)
    return _FoldFit(
        pipeline, fit, fitted - began + fold.seconds, outputs, time.monotonic() - fitted
    )


def _preprocessed(data: SearchData, spec: TrialSpec, step: int) -> PreprocessedFold:
    return data.preprocessed(step, data.problem.encoding(spec.family, spec.params))


def _note_fits(trial: Trial, folds: list[_FoldFit]) -> None:
    """What planning the final fit needs to know, also of a trial that is cut short."""
    trial.fit_seconds = float(np.median([fold.seconds for fold in folds]))
    trial.predict_seconds = sum(fold.predict_seconds for fold in folds)
    stopped = [fold.fit.best_iteration for fold in folds if fold.fit.best_iteration is not None]
    trial.best_iteration = float(np.median(stopped)) if stopped else None


def _complete(
    data: SearchData, spec: TrialSpec, trial: Trial, folds: dict[int, _FoldFit]
) -> TrialResult:
    if all(fold.fit.held_out_losses for fold in folds.values()):
        trial.best_iteration = rounds = _stop_in_step(data, spec, folds)
        trial.fold_iterations = [
            min(rounds, len(fold.fit.held_out_losses)) for fold in folds.values()
        ]
    metric, smooth = data.metric, smooth_metric(data.problem.task, data.metric)
    predictions = data.out_of_fold(np.concatenate([fold.outputs for fold in folds.values()]))
    if not math.isfinite(score := metric.validation_score(predictions)):
        raise FloatingPointError(f"{metric.name} is not a number on the validation rows")
    trial.steps[max(folds)] = score
    trial = replace(
        trial, state="complete", value=score, loss=-smooth.sign * smooth.score(predictions)
    )
    is_wanted = spec.keep and spec.keep.admits(trial)
    # Without a bag, the last fold has seen the most and the latest rows.
    kept = list(folds.values())[0 if spec.is_bagged else -1 :]
    pipelines = [SavedPipeline.of(fold.pipeline) for fold in kept] if is_wanted else []
    return TrialResult(trial, predictions.outputs, folds[1].fit.curves, pipelines)


def _stop_in_step(data: SearchData, spec: TrialSpec, folds: dict[int, _FoldFit]) -> int:
    """Cuts every fold's model to the one number of rounds that is best for all folds together.

    Each fold's own best round would flatter its predictions, and mislead the blend.
    """
    curves = [fold.fit.held_out_losses for fold in folds.values()]
    longest = max(map(len, curves))
    padded = [np.pad(curve, (0, longest - len(curve)), mode="edge") for curve in curves]
    rounds = int(np.sum(padded, axis=0).argmin()) + 1
    for (step, fold), curve in zip(folds.items(), curves, strict=True):
        if rounds < len(curve):
            fold.pipeline.model = spec.family.truncate(fold.pipeline.model, rounds)
            fold.outputs = fold.pipeline.predict_encoded(_preprocessed(data, spec, step).valid_X)
    return rounds
