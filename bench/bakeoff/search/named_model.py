"""A study's model: a family under a name, with its search space for this data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bakeoff.data.dataset import Dataset
from bakeoff.data.splits import Split
from bakeoff.errors import Unsuited
from bakeoff.models.digest import Digest
from bakeoff.models.family import DataSummary, ModelFamily, Params
from bakeoff.models.portfolios import RecordedFamily, picks
from bakeoff.models.registry import registered
from bakeoff.models.user_code import UserCode, map_objects
from bakeoff.search.records import Trial
from bakeoff.search.space import Space
from bakeoff.study import MemberSpec, ModelSpec, Study

_FEW_WORDS = 500


@dataclass(frozen=True)
class NamedModel:
    name: str
    spec: ModelSpec
    family: ModelFamily
    space: Space
    is_bagged: bool
    """Whether it exports its trials' fold pipelines, in place of a refit."""
    shared_portfolio: list[tuple[int, Params, float]]
    """Its part of the portfolio over all families: each point's place in that, and its usual cost."""
    members: list[tuple[MemberSpec, ModelFamily, Space]]
    """Those that a fixed recipe lists."""

    def _given(self) -> list[Any]:
        """The user's own code and parameters."""
        values = self.space.fixed | self.space.choices
        params = {key: values[key] for key in sorted(self.spec.params) if key in values}
        return [self.family.code, params]

    def seed_of(self, trial: Trial, seed: int) -> int:
        """Points of a grid differ in their parameters alone, as in GridSearchCV."""
        return seed + trial.number * (self.spec.search != "grid")

    def code_digest(self) -> str:
        """Changes when the user edits their own model, or an object among its parameters."""
        digests = map_objects(self._given(), lambda item: getattr(item, "digest", item))
        return Digest([digests, None if self.family.code else self.family]).value

    def doubt(self) -> str:
        """Why an equal digest does not prove that this is the same model, if it does not."""
        objects: list[Any] = []
        map_objects(self._given(), objects.append)
        return next(
            (code.doubt for code in objects if isinstance(code, UserCode) and code.doubt), ""
        )


def lay_out_models(
    families: Mapping[str, ModelFamily], study: Study, dataset: Dataset, split: Split, folder: Path
) -> list[NamedModel]:
    """`folder` holds the user's own modules."""
    summary, models = summarise(dataset, split), []
    for name, family in families.items():
        spec = study.models[name]
        if reason := family.why_unsuited(summary):
            raise Unsuited(name, reason)
        is_bagged = split.allows_bagging and spec.ensembles and spec.search != "none"
        space = Space.build(
            name, family, spec, replace(summary, is_bagged=is_bagged), folder, study.data.raw
        )
        members = []
        for member in spec.members:
            own = registered(member.kind, f"models.{name}.members.kind") if member.kind else family
            recipe = spec.model_copy(update={"params": spec.params | member.params})
            members.append(
                (member, own, Space.build(name, own, recipe, summary, folder, study.data.raw))
            )
        portfolio = _shared_portfolio(family, space, summary)
        models.append(NamedModel(name, spec, family, space, is_bagged, portfolio, members))
    return models


def _shared_portfolio(
    family: ModelFamily, space: Space, data: DataSummary
) -> list[tuple[int, Params, float]]:
    if not (isinstance(family, RecordedFamily) and space.portfolio) or data.is_sparse:
        return []
    named = family.named_portfolio(data)
    found: list[tuple[int, Params, float]] = []
    for place, pick in enumerate(picks(data, "all")):
        if pick.family == family.name:
            point = space.nearest(named[pick.configuration])
            found += [(place, point, pick.cost)] * all(point != other for _, other, _ in found)
    return found


def summarise(dataset: Dataset, split: Split) -> DataSummary:
    features = dataset.rows.features
    # A few short texts encode to a small dense block, and the data is then a table like any other.
    uses = (np.bincount(block[split.train].indices) for block in features.counts)
    words = sum(int((counts > 1).sum()) for counts in uses)
    return DataSummary(
        task=dataset.target.task,
        rows=len(split.folds[0].train),
        all_rows=len(split.train),
        numbers=features.numbers.shape[1],
        categories=features.categories.shape[1],
        outputs=dataset.target.outputs,
        has_text=dataset.is_text,
        is_sparse=words > _FEW_WORDS,
        words=words,
        is_bagged=split.allows_bagging,
        has_weights=dataset.rows.weight is not None,
    )
