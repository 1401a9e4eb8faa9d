"""Evens out a random assignment of groups, where large ones have upset the shares or class mix."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from bakeoff.arrays import Array

_SIZE_TOLERANCE, _CLASS_TOLERANCE, _ROWS_TOLERANCE = 0.1, 0.2, 2
_BUNDLES = 2_000
_DRAWS, _ROWS_TO_DRAW = 12, 2_000_000


def is_balanced(found: Array, wanted: Array) -> bool:
    """Both hold a count of rows for each part and class."""
    pairs = (
        (found.sum(axis=1), wanted.sum(axis=1), _SIZE_TOLERANCE),
        (found, wanted, _CLASS_TOLERANCE),
    )
    return all(
        (abs(has - wants) <= np.maximum(_ROWS_TOLERANCE, tolerance * wants)).all()
        for has, wants, tolerance in pairs
    )


def class_counts(part: Array, classes: Array, parts: int) -> Array:
    width = classes.max() + 1
    return np.bincount(part * width + classes, minlength=parts * width).reshape(parts, width)


def balanced_parts(
    draw: Callable[[], Array], units: Array, classes: Array, shares: Array, rng: np.random.Generator
) -> Array:
    """The first of some random draws that is near the shares, or can be brought near; else the nearest.

    Moving random units, and no more than needed, keeps the parts a fair sample of the units.
    """
    wanted = np.outer(shares, np.bincount(classes))
    tried = []
    for _ in range(np.clip(_ROWS_TO_DRAW // len(units), 1, _DRAWS)):
        part = _move_units(draw(), units, classes, wanted, rng)
        found = class_counts(part, classes, len(shares))
        if is_balanced(found, wanted):
            return part
        tried.append((float(((found - wanted) ** 2 / np.maximum(wanted, 1)).sum()), part))
    return min(tried, key=lambda attempt: attempt[0])[1]


def _move_units(
    part: Array, units: Array, classes: Array, wanted: Array, rng: np.random.Generator
) -> Array:
    """Lowers the chi-squared distance from `wanted`, one unit at a time. No part is emptied."""
    found = class_counts(part, classes, len(wanted)).astype(float)
    if is_balanced(found, wanted):
        return part
    bundle = _bundles(part, units, classes, rng)
    counts = sparse.csr_array((np.ones(len(bundle)), (bundle, classes)))
    place, every = part[np.unique(bundle, return_index=True)[1]], np.arange(counts.shape[0])
    weights = 1 / np.maximum(wanted, 1)
    squares = counts.power(2) @ weights.T
    while not is_balanced(found, wanted):
        linear = 2 * (counts @ (weights * (found - wanted)).T)
        change = squares + linear + (squares - linear)[every, place][:, None]
        sizes = np.bincount(place, minlength=len(wanted))
        allowed = ((change < -1e-9) | (sizes == 0)) & (sizes[place] > 1)[:, None]
        allowed[every, place] = False
        if not allowed.any():
            break
        moved, target = divmod(int(rng.choice(np.flatnonzero(allowed))), len(wanted))
        rows = counts[[moved]].toarray()[0]
        found[place[moved]] -= rows
        found[target] += rows
        place[moved] = target
    return np.asarray(place[bundle])


def _bundles(part: Array, units: Array, classes: Array, rng: np.random.Generator) -> Array:
    """Small units of one part and class move together, which bounds the number of moves."""
    _, first, unit, size = np.unique(units, True, True, True)
    frame = pd.DataFrame({"part": part[first], "class": classes[first], "size": size})
    frame = frame.iloc[rng.permutation(len(frame))]
    most = max(1, len(units) // _BUNDLES)
    filled = frame.groupby(["part", "class"])["size"].cumsum() // most
    frame["slice"] = filled.where(frame["size"] < most, -1 - frame.index)
    bundle = frame.groupby(["part", "class", "slice"]).ngroup().sort_index()
    return np.asarray(bundle.to_numpy()[unit])
