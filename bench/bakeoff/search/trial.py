"""Runs one trial in a worker: a pipeline for each fold. Grid, random and TPE search all come here."""

import math
import time
from dataclasses import dataclass, field, replace

import numpy as np

from bakeoff.arrays import Array
from bakeoff.metrics.metric import smooth_metric
from bakeoff.models.family import Curves, FitResult, ModelFamily, Params
from bakeoff.models.pipeline import fit_pipeline
from bakeoff.search.records import CUT_SHORT, Trial
from bakeoff.search.worker import SCREEN, SearchData, installed

_SLACK = 1.5


@dataclass(frozen=True)
class TrialSpec:
    trial: Trial
    family: ModelFamily
    params: Params
    seed: int
    seconds: float | None = None
    pruning_thresholds: dict[int, float] | None = None
    """For each step, the score that it must reach to go on. None runs all folds, unscreened."""


@dataclass(frozen=True)
class TrialResult:
    trial: Trial
    out_of_fold: Array | None = None
    """A complete trial's outputs for the validation rows of all folds, in their order."""
    curves: Curves = field(default_factory=dict)


def run_trial(run: str, spec: TrialSpec) -> TrialResult:
    began = time.monotonic()
    result = _cross_validate(
        installed[run], spec, math.inf if spec.seconds is None else began + spec.seconds
    )
    result.trial.seconds = time.monotonic() - began
    return result


def _cross_validate(data: SearchData, spec: TrialSpec, deadline: float) -> TrialResult:
    metric, trial = data.metric, replace(spec.trial, steps={})
    thresholds = spec.pruning_thresholds
    steps = [step for step in data.steps if step != SCREEN or thresholds is not None]
    outputs: dict[int, Array] = {}
    fits: list[tuple[FitResult, float]] = []
    for at, step in enumerate(steps):
        fold = data.preprocessed(step, data.problem.encoding(spec.family, spec.params))
        began = time.monotonic()
        # A trial that cannot finish is found out early, in the share of its time that one fit has.
        sizes = [len(data.steps[later].train) for later in steps[at:]]
        limit = min(deadline, began + _SLACK * sizes[0] / sum(sizes) * (deadline - began))
        pipeline, fit = fit_pipeline(
            spec.family,
            spec.params,
            data.problem,
            fold.train,
            data.steps[step].stopping,
            spec.seed,
            deadline=limit if math.isfinite(limit) else None,
        )
        if step != SCREEN:
            fits.append((fit, time.monotonic() - began + fold.seconds))
            _note_fits(trial, fits)
        outputs[step] = pipeline.predict_encoded(
            fold.valid_X.copy() if spec.family.code else fold.valid_X
        )
        scored = [done for done in outputs if done != SCREEN] or [SCREEN]
        predictions = data.out_of_fold(np.concatenate([outputs[done] for done in scored]), scored)
        score = metric.score(predictions)
        if math.isfinite(score) and not fit.cut_short:
            trial.steps[step] = trial.value = score
        is_last, now = step == steps[-1], time.monotonic()
        if fit.cut_short or (not is_last and now + (now - began) / 2 > deadline):
            return TrialResult(replace(trial, state="pruned", value=None, error=CUT_SHORT))
        if not is_last and metric.sign * (score - (thresholds or {}).get(step, score)) < 0:
            return TrialResult(replace(trial, state="pruned"))
    if not math.isfinite(score):
        raise FloatingPointError(f"{metric.name} is not a number on the validation rows")
    smooth = smooth_metric(data.problem.task, metric)
    trial = replace(trial, state="complete", loss=-smooth.sign * smooth.score(predictions))
    return TrialResult(trial, predictions.outputs, fits[0][0].curves)


def _note_fits(trial: Trial, fits: list[tuple[FitResult, float]]) -> None:
    """What planning the final fit needs to know, also of a trial that is cut short."""
    trial.fit_seconds = float(np.median([seconds for _, seconds in fits]))
    stopped = [fit.best_iteration for fit, _ in fits if fit.best_iteration is not None]
    trial.best_iteration = float(np.median(stopped)) if stopped else None
