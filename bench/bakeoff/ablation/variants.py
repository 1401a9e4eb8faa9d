"""The configurations that an ablation compares with the best one."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bakeoff.errors import BadInput, unknown
from bakeoff.models.family import DataSummary, Params
from bakeoff.search.named_model import NamedModel
from bakeoff.search.space import Space, label, parse_entry
from bakeoff.study import ModelSpec

_POINTS = 4
_NEAR = 0.15


@dataclass(frozen=True)
class Variant:
    parameter: str
    value: Any
    candidates: list[Params]
    """With several, they differ in the learning rate. None at all stands for the best configuration."""


def variants_of(
    model: NamedModel,
    best: Params,
    wanted: Mapping[str, list[Any] | None],
    data: DataSummary,
    folder: Path,
) -> list[Variant]:
    """`wanted` names the parameters, each with the user's values or None. If empty, the main ones."""
    family, space = model.family, model.space
    usual = Space.build(model.name, family, ModelSpec(), data, folder, raw=False)
    axes = {key: _spread(own, key) for own in (usual, space) for key in own.distributions}
    axes |= family.ablation_values(data)
    variants = []
    for key, given in (
        wanted or dict.fromkeys(family.main_params or space.distributions or axes)
    ).items():
        if given is None and key not in best:
            raise unknown("parameter", key, best)
        own = family.value_of(best, key)
        if given is not None:
            values = parse_entry(family, key, list(given), "--param", folder)
        elif not (values := axes.get(key) or [not own] * isinstance(own, bool)):
            raise BadInput(f"{key} has no usual range; name its values, as in --param {key}=1,2")
        others = [
            value
            for value in values
            if label(value) != label(own) and (given or not _is_near(value, own))
        ]
        found = [Variant(key, value, family.varied(best, key, value)) for value in others] + [
            Variant(key, own, [])
        ]
        are_numbers = all(isinstance(variant.value, int | float) for variant in found)
        variants += sorted(
            found, key=lambda variant: variant.value if are_numbers else str(label(variant.value))
        )
    if not any(variant.candidates for variant in variants):
        raise BadInput(f"{model.name} has nothing to vary; name values, as in --param NAME=1,2")
    return variants


def _spread(space: Space, key: str) -> list[Any]:
    """All choices, or a few values from one end of a range to the other."""
    if key in space.choices:
        return space.choices[key]
    axis: Any = space.distributions[key]
    points = (np.geomspace if axis.log else np.linspace)(axis.low, axis.high, _POINTS)
    return list(dict.fromkeys(space.nearest({key: float(f"{point:.2g}")})[key] for point in points))


def _is_near(value: Any, own: Any) -> bool:
    """Whether trying it would only repeat the best configuration."""
    are_numbers = isinstance(value, int | float) and isinstance(own, int | float)
    return are_numbers and abs(value - own) < _NEAR * max(abs(value), abs(own))
