"""The blend: a weighted ensemble across models, fitted and calibrated on out-of-fold predictions."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bakeoff.ensembling.fitting import Costs, FittedEnsemble
from bakeoff.ensembling.planning import MemberConfig, refit_config, trial_recipe
from bakeoff.ensembling.selection import gap_noises
from bakeoff.metrics.blending import blend_weights, fit_temperature, with_temperature
from bakeoff.metrics.metric import Metric, smooth_metric
from bakeoff.metrics.predictions import Predictions
from bakeoff.models.ensemble import ensemble_files
from bakeoff.search.named_model import NamedModel
from bakeoff.search.records import Trial
from bakeoff.search.repeat import Repeat
from bakeoff.search.shortlist import EXPORTED, Listed, Shortlist
from bakeoff.study import BLEND

_MOST_PARTS = 8


@dataclass(frozen=True)
class _Part:
    """A bagged trial, or a model's refitted ensemble."""

    model: NamedModel
    shortlist: Shortlist
    key: int | str
    listed: Listed


def fit_blend(
    models: Sequence[NamedModel],
    trials: Mapping[str, list[Trial]],
    costs: Mapping[str, Costs],
    repeat: Repeat,
) -> FittedEnsemble | None:
    """Of the models in `trials`, from what their searches stored. None unless two can take part."""
    began, data = time.monotonic(), repeat.data
    parts: list[_Part] = []
    exported = []
    for model in models:
        shortlist = Shortlist(repeat.folder(model.name), data.metric.sign)
        best = shortlist.best(trials.get(model.name, []))
        if best and model.spec.ensembles:
            own = shortlist.read(EXPORTED)
            keys: list[int | str] = [EXPORTED] if own.weights else [trial.number for trial in best]
            parts += [_Part(model, shortlist, key, shortlist.read(key)) for key in keys]
            exported.append(data.out_of_fold(own.out_of_fold))
    if len(exported) < 2 or any(model.name.lower() == BLEND for model in models):
        return None

    outputs = [part.listed.out_of_fold for part in parts]
    shares = blend_weights(exported[0], outputs, data.metric.stock_name, _MOST_PARTS)
    mean = replace(exported[0], outputs=np.average(outputs, 0, shares))
    temperature = fit_temperature(mean)
    validation = data.out_of_fold(with_temperature(mean.outputs, temperature))

    members: list[MemberConfig] = []
    pipelines, weights, recipe = [], [], []
    for at in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]:
        part, share = parts[at], float(shares[at])
        pipelines += part.shortlist.pipelines(part.key)
        weights += [share * weight / sum(part.listed.weights) for weight in part.listed.weights]
        own_recipe = part.listed.recipe or [
            trial_recipe(part.model, trials[part.model.name][int(part.key)], repeat, 1)
        ]
        total = sum(member["weight"] for member in own_recipe)
        recipe += [member | {"weight": share * member["weight"] / total} for member in own_recipe]
        for number, weight in part.listed.trials:
            config = refit_config(
                part.model, trials[part.model.name][number], repeat, share * weight / total
            )
            members.append(replace(config, seed=repeat.seed + len(members)))
    used = [costs[name] for name in dict.fromkeys(part.model.name for part in parts)]
    return FittedEnsemble(
        name=BLEND,
        model=None,
        trials=[],
        costs=Costs(
            search_seconds=sum(cost.search_seconds for cost in used),
            fit_seconds=sum(cost.fit_seconds for cost in used) + time.monotonic() - began,
        ),
        files=ensemble_files(pipelines, weights, validation.threshold, temperature),
        members=members,
        recipe=recipe,
        pipelines=len(pipelines),
        out_of_fold=validation.outputs,
        validation_score=data.metric.validation_score(validation),
        threshold=validation.threshold,
        temperature=temperature,
        is_preferred=_is_supported(
            validation,
            max(exported, key=lambda own: data.metric.sign * data.metric.validation_score(own)),
            data.metric,
        ),
    )


def _is_supported(blend: Predictions, best: Predictions, metric: Metric) -> bool:
    """It has no higher smooth loss than the best model, and is within a standard error on the metric.

    The best of several noisy scores is partly luck, so a blend that only ties it is the safer choice.
    """
    smooth = smooth_metric(blend.task, metric)
    (noise,) = gap_noises(blend, [best], metric)
    is_close = (
        metric.sign * (metric.validation_score(blend) - metric.validation_score(best)) >= -noise
    )
    return bool(is_close and smooth.sign * (smooth.score(blend) - smooth.score(best)) >= 0)
