"""Fits every variant on the same folds and seeds. The workers never get the test rows."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bakeoff.ablation.reopening import reopen
from bakeoff.ablation.variants import Variant, variants_of
from bakeoff.errors import BadInput, RunFailed, unknown
from bakeoff.evaluation.effects import effects
from bakeoff.evaluation.intervals import PairedBootstrap
from bakeoff.listener import Listener
from bakeoff.metrics.predictions import Predictions
from bakeoff.models.family import Params
from bakeoff.runs.ablation import COLUMNS, Ablation, as_ablation, best_trial, store_ablation
from bakeoff.runs.claim import locked
from bakeoff.runs.ownership import ABLATION, REPORT, is_ablation, is_page, refuse_to_replace
from bakeoff.runs.run import Run
from bakeoff.search.job_output import Failure
from bakeoff.search.named_model import NamedModel, summarise
from bakeoff.search.pool import Pool
from bakeoff.search.records import Trial
from bakeoff.search.space import label
from bakeoff.search.trial import TrialResult, TrialSpec, run_trial
from bakeoff.search.worker import SearchData
from bakeoff.workflow import draw_report

_LEAST_SEEDS, _MOST_SEEDS = 3, 5
_SEED_GAP = 104_729
_HANG_SECONDS = 3_600.0
_BEST = -1
Outcomes = dict[int, list[TrialResult | Failure]]
"""By the variant's number, with an entry for each seed."""


def ablate(
    run: Run,
    name: str | None,
    wanted: Mapping[str, list[Any] | None],
    due: float,
    data: Any,
    pool: Pool,
    listener: Listener,
) -> Ablation:
    """`due` is when it should be over, by `time.monotonic()`."""
    name = _chosen_model(run, name)
    refuse_to_replace(run.path / ABLATION, is_ablation, "move it away")
    comparison, model, code_folder = reopen(run, name, data)
    if model.members:
        raise BadInput(f"{name} lists several members, so it has no one configuration to vary")
    pool.expect(model.family)
    best = model.space.params(model.space.nearest(run.details["models"][name]["best_params"]))
    summary = summarise(comparison.dataset, comparison.splits[0])
    variants = variants_of(model, best, wanted, summary, code_folder)
    rows = _affordable_folds(
        run, name, comparison.search_data(0), variants, (due - time.monotonic()) * pool.size
    )
    with locked(run.path):
        listener.begin(f"ablation of {name}", comparison.metric)
        pool.prepare(rows, model.family)
        configs = _retuned(variants, model, pool, comparison.study.seed) | {_BEST: best}
        outcomes = _fit_seeds(configs, model, pool, comparison.study.seed, due, listener)
        listener.end("")
        table = pd.DataFrame(_table_rows(variants, configs, outcomes, rows), columns=COLUMNS)
        found = as_ablation(
            run, table.assign(model=name, folds=len(rows.folds), trial=best_trial(run, name))
        )
        store_ablation(run, found)
        if is_page(run.path / REPORT):
            draw_report(run.path)
    return found


def _chosen_model(run: Run, name: str | None) -> str:
    scored = run.summary.dropna(subset="score").set_index("model")
    scored = scored[scored.index.isin(run.facts["study"]["models"])]
    if name is None and len(scored):
        by_merit = scored["validation_score"].sort_values(
            ascending=not scored["higher_is_better"].iloc[0]
        )
        name = "mlp" if "mlp" in scored.index else by_merit.index[0]
    if name not in scored.index:
        raise unknown("model", name, scored.index)
    return str(name)


def _affordable_folds(
    run: Run, name: str, data: SearchData, variants: list[Variant], seconds: float
) -> SearchData:
    """Fewer folds, where all of them would leave no time for several seeds."""
    fit_seconds = run.summary.set_index("model").loc[name].get("single_fit_seconds", 0)
    fits = sum(
        _LEAST_SEEDS + len(variant.candidates) * (len(variant.candidates) > 1)
        for variant in variants
        if variant.candidates
    )
    count = max(1, int(seconds / (1.5 * fits * fit_seconds + 1e-9)))
    fewer = replace(data, folds=data.folds[:count], screen=None)
    classes = np.unique(data.rows.y[np.concatenate([fold.valid for fold in fewer.folds])])
    # A metric such as AUC needs every class.
    lacks_a_class = data.rows.y.ndim == 1 and len(classes) < 2
    return replace(data, screen=None) if lacks_a_class else fewer


def _fit(
    configs: list[Params], model: NamedModel, pool: Pool, seed: int
) -> list[TrialResult | Failure]:
    specs = [
        (TrialSpec(Trial(0, {}), model.family, params, seed, is_bagged=model.is_bagged),)
        for params in configs
    ]
    return pool.map(_HANG_SECONDS, run_trial, specs)


def _retuned(
    variants: list[Variant], model: NamedModel, pool: Pool, seed: int
) -> dict[int, Params]:
    """Each variant's best candidate, chosen under a seed that the comparison does not use."""
    tried = [
        (at, params)
        for at, variant in enumerate(variants)
        if len(variant.candidates) > 1
        for params in variant.candidates
    ]
    chosen = {
        at: variant.candidates[0] for at, variant in enumerate(variants) if variant.candidates
    }
    lowest = dict.fromkeys(chosen, math.inf)
    for (at, params), result in zip(
        tried, _fit([params for _, params in tried], model, pool, seed), strict=True
    ):
        if isinstance(result, TrialResult) and (result.trial.loss or 0) < lowest[at]:
            chosen[at], lowest[at] = params, result.trial.loss or 0
    return chosen


def _fit_seeds(
    configs: dict[int, Params],
    model: NamedModel,
    pool: Pool,
    seed: int,
    due: float,
    listener: Listener,
) -> Outcomes:
    """New seeds, since the best trial's own was partly luck."""
    outcomes: Outcomes = {at: [] for at in configs}
    for count in range(1, _MOST_SEEDS + 1):
        began = time.monotonic()
        for at, result in zip(
            configs,
            _fit(list(configs.values()), model, pool, seed + count * _SEED_GAP),
            strict=True,
        ):
            outcomes[at].append(result)
        listener.stage(f"{count} of up to {_MOST_SEEDS} seeds")
        if count >= _LEAST_SEEDS and 2 * time.monotonic() - began > due:
            break
    return outcomes


def _table_rows(
    variants: list[Variant], configs: dict[int, Params], outcomes: Outcomes, data: SearchData
) -> list[dict[str, Any]]:
    errors = {
        at: result.reason
        for at, results in outcomes.items()
        for result in results
        if isinstance(result, Failure)
    }
    if _BEST in errors:
        raise RunFailed(f"the best configuration failed: {errors[_BEST]}")
    predictions: dict[str, list[Predictions]] = {}
    seconds = {}
    for at, results in outcomes.items():
        complete = [result for result in results if isinstance(result, TrialResult)]
        if at not in errors:
            predictions[str(at)] = [
                data.out_of_fold(np.asarray(result.out_of_fold)) for result in complete
            ]
            seconds[at] = round(
                float(np.median([result.trial.fit_seconds for result in complete])), 3
            )
    validated = np.concatenate([fold.valid for fold in data.folds])
    units = None if data.rows.units is None else data.rows.units[validated]
    bootstrap = PairedBootstrap(data.metric, predictions, units, overlap=None)
    rows, gaps = [], effects(bootstrap, str(_BEST))
    for number, variant in enumerate(variants):
        at = number if variant.candidates else _BEST
        row = {
            "parameter": variant.parameter,
            "value": f"{variant.value:.3g}"
            if isinstance(variant.value, float)
            else str(label(variant.value)),
            "is_best": at == _BEST,
            "learning_rate": configs[at].get("learning_rate"),
            "seeds": len(outcomes[at]),
            "error": errors.get(at),
        }
        if at not in errors:
            gap = gaps[str(at)]
            row |= {"score": bootstrap.scores[str(at)].mean(), "seconds": seconds[at]}
            row |= {"gap": gap.value, "ci_low": gap.low, "ci_high": gap.high}
        rows.append(row)
    return rows
