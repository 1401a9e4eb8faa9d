"""Plans the exported model: which members, chosen on validation rows, fit in the time that is left."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import Any

from bakeoff.arrays import Array
from bakeoff.ensembling.selection import pick_members
from bakeoff.models.family import ModelFamily, Params
from bakeoff.models.user_code import name_of
from bakeoff.search.budget import refit_seconds
from bakeoff.search.named_model import NamedModel
from bakeoff.search.records import Trial
from bakeoff.search.repeat import Repeat
from bakeoff.search.trial import seed_of_fold


@dataclass(frozen=True)
class MemberConfig:
    """How to fit one member. It goes to a worker, so a user's code is in it only as its family packs it."""

    model: str
    family: ModelFamily
    shown: list[str]
    """The parameters that the study lists."""
    trial: int | None
    params: Params
    seed: int
    weight: float = 1.0
    seconds: float = 0.0
    """That the fit is expected to take."""
    row_share: float = 1.0
    """Of the training rows, where there is no time for all."""
    fold: int | None = None
    """Counted from 1, for a member that learns from one fold's training rows."""

    def recipe(self, bag: int | None = None) -> dict[str, Any]:
        """As a study lists a member, and with the model and trial that it came from."""
        params = {key: self.params[key] for key in self.shown}
        listed = {key: value for key, value in params.items() if isinstance(value, list | tuple)}
        # In a study, a bare list would be a choice.
        params |= {
            key: [value]
            for key, value in listed.items()
            if self.family.is_choice(key, [list(value)])
        }
        return {
            "model": self.model,
            "trial": self.trial,
            "kind": self.family.name,
            "weight": self.weight,
            "seed": self.seed,
            "bag": bag,
            "row_share": self.row_share,
            "params": json.loads(json.dumps(params, default=name_of)),
        }


def fixed_config(model: NamedModel, params: Params, repeat: Repeat) -> MemberConfig:
    return MemberConfig(model.name, model.family, list(model.space.keys), None, params, repeat.seed)


def recipe_configs(model: NamedModel, repeat: Repeat) -> list[MemberConfig]:
    """What a fixed recipe fits: itself, or each member that it lists, on all rows or on each fold."""
    configs, folds = [], len(repeat.data.folds)
    for at, (member, family, space) in enumerate(model.members):
        seed = repeat.seed + at if member.seed is None else member.seed
        config = MemberConfig(
            model.name,
            family,
            list(space.keys),
            None,
            space.params({}),
            seed,
            member.weight,
            row_share=member.row_share,
        )
        bag = [
            replace(
                config,
                params=family.refit_params(config.params, rounds, growth=1),
                fold=fold,
                seed=seed_of_fold(seed, fold),
                weight=member.weight / folds,
            )
            for fold, rounds in zip_longest(range(1, folds + 1), member.rounds[:folds])
        ]
        configs += bag if member.bag else [config]
    return configs or [fixed_config(model, model.space.params({}), repeat)]


def trial_recipe(model: NamedModel, trial: Trial, repeat: Repeat, weight: float) -> dict[str, Any]:
    """For a trial whose own pipelines are exported."""
    params = model.space.params(trial.point)
    if model.family.stops_in_step:
        params = model.family.refit_params(params, trial.best_iteration, growth=1)
    config = replace(
        fixed_config(model, params, repeat),
        trial=trial.number,
        weight=weight,
        seed=model.seed_of(trial, repeat.seed),
    )
    return config.recipe(len(repeat.data.folds) if model.is_bagged else None) | {
        "is_exact": model.is_bagged,
        "rounds": trial.fold_iterations if len({*trial.fold_iterations}) > 1 else [],
    }


def refit_config(
    model: NamedModel, trial: Trial, repeat: Repeat, weight: float = 1.0
) -> MemberConfig:
    """A trial as one model for all training rows."""
    params = model.family.refit_params(
        model.space.params(trial.point), trial.best_iteration, repeat.data.growth
    )
    return replace(
        fixed_config(model, params, repeat),
        trial=trial.number,
        weight=weight,
        seconds=refit_seconds(trial, repeat.data),
    )


def plan_members(
    model: NamedModel,
    repeat: Repeat,
    best: list[Trial],
    out_of_fold: Mapping[int, Array],
    seconds: float,
) -> list[MemberConfig]:
    """As many members as the workers can fit in `seconds`, with those that can't finish made shorter."""
    family, data, trials = model.family, repeat.data, {trial.number: trial for trial in best}
    costs = {trial.number: refit_seconds(trial, data) for trial in best}
    picks: Iterable[int] = [best[0].number]
    if out_of_fold and model.spec.ensembles:
        most = max(seconds, 1.2 * costs[best[0].number])
        affordable = {number: out_of_fold[number] for number in trials if costs[number] <= most}
        picks = pick_members(data.out_of_fold(out_of_fold[best[0].number]), affordable, data.metric)
    members: list[MemberConfig] = []
    loads = [0.0] * repeat.pool.size
    for number in islice(picks, repeat.budget.most_members):
        same = [at for at, member in enumerate(members) if member.trial == number]
        if same and not family.gains_from_seeds:
            members[same[0]] = replace(members[same[0]], weight=members[same[0]].weight + 1)
            continue
        trial, cost = trials[number], costs[number]
        if min(loads) and min(loads) + cost > seconds:
            break
        loads[loads.index(min(loads))] += cost
        member = replace(refit_config(model, trial, repeat), seed=repeat.seed + len(members))
        if (pace := seconds / cost) < 0.9:
            # What a shorter fit does not save, fewer rows do; but never fewer than a fold had.
            shorter, saved = family.shorten(member.params, pace)
            share = min(1.0, max(pace / saved, 1 / data.growth))
            member = replace(member, params=shorter, row_share=share, seconds=cost * saved * share)
        members.append(member)
    return members
