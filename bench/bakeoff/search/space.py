"""A family's space, with a study's overrides, as Optuna distributions."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from bakeoff.errors import BadInput
from bakeoff.models.family import DataSummary, ModelFamily, Params, Preprocessing, TreePreprocessing
from bakeoff.models.pipeline import OWN_INPUTS
from bakeoff.models.user_code import map_objects, name_of
from bakeoff.study import ModelSpec, Range, validated

MAX_GRID = 100_000


def label(value: Any) -> Any:
    """A value as Optuna and a CSV file can hold it."""
    if value is None or isinstance(value, str | int | float):
        return value
    return (
        json.dumps(value, default=name_of)
        if isinstance(value, list | tuple | dict)
        else name_of(value)
    )


@dataclass(frozen=True)
class Space:
    """A *point* gives a label to each searched key; `params` turns it into all parameters."""

    defaults: Params
    fixed: Params
    choices: dict[str, list[Any]]
    distributions: dict[str, BaseDistribution]
    portfolio: list[Params]

    @classmethod
    def build(
        cls,
        name: str,
        family: ModelFamily,
        spec: ModelSpec,
        data: DataSummary,
        folder: Path,
        raw: bool,
    ) -> Self:
        where = f"models.{name}.params"
        given = {
            key: parse_entry(family, key, value, where, folder)
            for key, value in spec.params.items()
        }
        tuned = spec.search in ("tpe", "random")
        own = family.narrow(family.space(data), given) if tuned else {}
        entries = {
            key: _own_entry(entry, f"the space of {name}: {key}") for key, entry in own.items()
        }
        is_encoded = family.input not in OWN_INPUTS
        if is_encoded and (raw or given.get("scaling") == ["none"]):
            entries |= {"scaling": "none", "bins": 0} | ({"weighting": "counts"} if raw else {})
        fixed, choices, distributions = {}, {}, {}
        for key, entry in (entries | given).items():
            if isinstance(entry, Range):
                distributions[key] = _distribution(entry)
            elif isinstance(entry, list) and len(entry) > 1:
                choices[key] = entry
                distributions[key] = CategoricalDistribution(_labels(entry))
            else:
                fixed[key] = entry[0] if isinstance(entry, list) else entry
        if spec.search == "none" and distributions:
            raise BadInput(
                f'{where}.{next(iter(distributions))}: search = "none" needs one value for each key'
            )
        defaults = (dict(_preprocessing(family)()) if is_encoded else {}) | family.defaults(data)
        space = cls(defaults, fixed, choices, distributions, [])
        configurations = family.portfolio(data) if tuned else []
        for changes in configurations:
            if (point := space.nearest(configurations[0] | changes)) not in space.portfolio:
                space.portfolio.append(point)
        if spec.search == "grid" and space.size > MAX_GRID:
            raise BadInput(
                f"{where}: a grid needs lists, or ranges with a step, and at most {MAX_GRID:,} points"
            )
        return space

    @property
    def keys(self) -> list[str]:
        """Those that are searched or fixed."""
        return [*self.distributions, *self.fixed]

    @property
    def size(self) -> float:
        return math.prod(
            len(values) if (values := _values(axis)) else math.inf
            for axis in self.distributions.values()
        )

    def nearest(self, wanted: Params) -> Params:
        """The point that is closest to a configuration."""
        return {
            key: _nearest(axis, label(wanted.get(key))) for key, axis in self.distributions.items()
        }

    def grid_point(self, index: int) -> Params:
        axes = {key: _values(axis) for key, axis in self.distributions.items()}
        places = np.unravel_index(index, [len(values) for values in axes.values()]) if axes else ()
        return {key: values[at] for (key, values), at in zip(axes.items(), places, strict=True)}

    def params(self, point: Params) -> Params:
        chosen = {
            key: self.choices[key][_labels(self.choices[key]).index(value)]
            if key in self.choices
            else value
            for key, value in point.items()
        }
        return self.defaults | self.fixed | chosen

    def shown(self, point: Params) -> Params:
        """What was searched or fixed, for reports."""
        return point | {key: label(value) for key, value in self.fixed.items()}


def parse_entry(
    family: ModelFamily, key: str, entry: Any, where: str, folder: Path
) -> Range | list[Any]:
    """A range, or a list of one or more values, each checked and of the parameter's own type."""
    if isinstance(entry, Mapping) and entry.keys() & {"min", "max"}:
        raise BadInput(f"{where}.{key}: write a range as {{ low = ..., high = ... }}")
    check = partial(_check, family, key, where=where, folder=folder)
    if _is_range(entry):
        bounds = validated(Range, dict(entry), f"{where}.{key}")
        return bounds.model_copy(update={"low": check(bounds.low), "high": check(bounds.high)})
    if isinstance(entry, np.ndarray | range):
        entry = np.asarray(entry).tolist()
    listed = entry if isinstance(entry, list) and family.is_choice(key, entry) else [entry]
    values = [check(value.item() if isinstance(value, np.generic) else value) for value in listed]
    # Optuna takes 1, 1.0 and True for one choice.
    if not values or len(set(_labels(values))) < len(values):
        raise BadInput(f"{where}.{key}: a list needs values, each unlike the others; got {entry}")
    return values


def _is_range(entry: Any) -> bool:
    return isinstance(entry, Range) or (
        isinstance(entry, Mapping) and bool(entry.keys() & {"low", "high"})
    )


def _own_entry(entry: Any, where: str) -> Any:
    """An entry of a family's own space."""
    return validated(Range, dict(entry), where) if _is_range(entry) else entry


def _preprocessing(family: ModelFamily) -> type[Preprocessing]:
    return Preprocessing if family.input == "encoded" else TreePreprocessing


def _check(family: ModelFamily, key: str, value: Any, where: str, folder: Path) -> Any:
    if key in Preprocessing.model_fields and family.input not in OWN_INPUTS:
        return getattr(validated(_preprocessing(family), {key: value}, where), key)
    return family.check(key, value, where, folder)


def _labels(values: list[Any]) -> list[Any]:
    """Objects go by their names, so those that share one, like two callbacks, are numbered."""
    labels = list(map(label, values))
    objects: list[Any] = []
    map_objects(values, objects.append)
    if objects and len(set(labels)) < len(labels):
        return [f"{at}: {text}" for at, text in enumerate(labels, 1)]
    return labels


def _distribution(bounds: Range) -> BaseDistribution:
    if isinstance(bounds.low, int) and isinstance(bounds.high, int) and (bounds.step or 1) % 1 == 0:
        return IntDistribution(int(bounds.low), int(bounds.high), bounds.log, int(bounds.step or 1))
    return FloatDistribution(bounds.low, bounds.high, bounds.log, bounds.step)


def _values(distribution: Any) -> Any:
    """All that a distribution can give, or nothing if that is endless."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices
    low, high, step = distribution.low, distribution.high, distribution.step
    if isinstance(distribution, IntDistribution):
        return range(low, high + 1, step)
    if low == high:
        return [low]
    return (
        [round(low + at * step, 12) for at in range(round((high - low) / step) + 1)] if step else []
    )


def _nearest(distribution: Any, wanted: Any) -> Any:
    """The allowed value that is closest to the portfolio's, or the middle if it names none."""
    if isinstance(distribution, CategoricalDistribution):
        numbers = all(isinstance(value, int | float) for value in (wanted, *distribution.choices))
        if numbers:
            return min(distribution.choices, key=lambda value: abs(value - wanted))
        return wanted if wanted in distribution.choices else distribution.choices[0]
    low, high, step = distribution.low, distribution.high, distribution.step
    if wanted is None:
        wanted = math.sqrt(low * high) if distribution.log else (low + high) / 2
    wanted = low + round((wanted - low) / step) * step if step else wanted
    wanted = min(max(wanted, low), high)
    return int(wanted) if isinstance(distribution, IntDistribution) else float(round(wanted, 12))
