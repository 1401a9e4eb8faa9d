"""Features as the matrix that a model learns from. Its state is plain arrays, fitted inside a fold."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from bakeoff.arrays import Array, Matrix
from bakeoff.data.dataset import LabelledRows
from bakeoff.data.features import Features

_ONE_HOT_LEVELS = 48
_ONE_HOT_SHARE = 0.01
_TARGET_COLUMNS = 12
_PRIOR_ROWS = 10
_CROSS_FITS, _PERIODS = 5, 20
_VOCABULARY = 20_000
_DENSE_WORDS = 256
_PAIRED_DATES = 8
_QUANTILES = 64
_LEVELS = np.linspace(0.002, 0.998, _QUANTILES)
# Models work in single precision. Scaled values are cut off here, so that no sum overflows.
_FARTHEST, _LARGEST, _SMALLEST = 1e6, 1e30, 1e-20


@dataclass
class Encoder:
    scaling: str
    """Or a family's input. For "trees", missing numbers stay missing. For "categories" they do too,
    and each category is a code. "frame" and "array" pass the rows on in that form."""
    bins: int
    weighting: str
    """Also "signed", for a sparse matrix that does not hold counts."""
    state: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, scaling: str, bins: int, weighting: str, rows: LabelledRows, task: str
    ) -> tuple[Self, Matrix]:
        """The encoder, and the rows encoded so that none sees its own target."""
        encoder, features = cls(scaling, bins, weighting), rows.features
        if scaling in ("frame", "array"):
            return encoder, encoder.transform(features)
        if scaling != "none" and len(features.dates) > 1:
            encoder.state["spans"] = np.array(list(combinations(features.dates[:_PAIRED_DATES], 2)))
        encoder._fit_numbers(encoder._with_spans(features.numbers))
        for index, block in enumerate(features.counts):
            encoder._fit_counts(index, block)
        if scaling == "categories" and encoder._stays_sparse(features):
            # Not every library takes codes inside a sparse matrix.
            encoder.scaling = "trees"
        held_out_means = {
            index: encoder._fit_category(index, column, rows, task)
            for index, column in enumerate(features.categories.T)
        }
        return encoder, encoder.transform(features, held_out_means)

    def transform(self, features: Features, means: dict[int, Array | None] | None = None) -> Matrix:
        if self.scaling in ("frame", "array"):
            return getattr(features, self.scaling)
        words = [self._counts(index, block) for index, block in enumerate(features.counts)]
        stays_sparse = self._stays_sparse(features)
        dense = self._numbers(self._with_spans(features.numbers), stays_sparse)
        for index, column in enumerate(features.categories.T):
            dense += self._category(index, column, (means or {}).get(index))
        if stays_sparse:
            blocks = [sparse.csr_array(block, dtype=np.float32) for block in dense if block.size]
            joined = sparse.hstack(blocks + words, format="csr")
            # Several of scikit-learn's estimators refuse 64-bit indices.
            joined.indices, joined.indptr = sparse.safely_cast_index_arrays(joined, np.int32)
            return joined
        matrix = np.concatenate(
            dense + [block.toarray() for block in words], axis=1, dtype=np.float32
        )
        return matrix if matrix.shape[1] else np.zeros((len(features), 1), np.float32)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.scaling, self.bins, self.weighting)).encode())
        for key, values in self.state.items():
            digest.update(f"{key} {values.shape}".encode() + values.tobytes())
        return digest.hexdigest()

    def _stays_sparse(self, features: Features) -> bool:
        blocks = range(len(features.counts))
        return sum(len(self.state[f"words_{index}"]) for index in blocks) > _DENSE_WORDS

    @property
    def categorical(self) -> tuple[int, ...]:
        """The columns of the matrix that hold category codes. They follow the numbers."""
        if self.scaling != "categories":
            return ()
        count = sum(key.startswith("common_") for key in self.state)
        return tuple(range(len(self.state["centre"]), len(self.state["centre"]) + count))

    def unseen(self, features: Features) -> list[Array]:
        """For each category column, which cells hold a value that the fitted rows never did."""
        return [
            (column != 0)
            & ~np.isin(column, self.state.get(f"levels_{index}", self.state[f"common_{index}"]))
            for index, column in enumerate(features.categories.T)
            if f"common_{index}" in self.state
        ]

    def _with_spans(self, numbers: Array) -> Array:
        """Adds the days between dates. Trees cannot subtract, and scaling hides a short span."""
        if "spans" not in self.state:
            return numbers
        first, second = self.state["spans"].T
        return np.hstack([numbers, numbers[:, second] - numbers[:, first]])

    def _fit_numbers(self, numbers: Array) -> None:
        count = numbers.shape[1]
        centre, scale, unit, knots = np.zeros(count), np.ones(count), np.ones(count), []
        for index, column in enumerate(numbers.T):
            present = np.sort(column[~np.isnan(column)])
            if not len(present):
                continue
            quartiles = np.array([0.25, 0.5, 0.75]) * (len(present) - 1)
            low, middle, high = present[quartiles.astype(int)]
            centre[index] = middle
            if 0 < present[-1] - present[0] < _SMALLEST:
                unit[index] = present[-1] - present[0]
            if self.scaling == "standard":
                centre[index] = present.mean()
                scale[index] = (present / unit[index]).std() * unit[index]
            elif self.scaling == "robust":
                scale[index] = high - low or (present[-1] - present[0]) / 2
            if present[0] == present[-1]:
                # Nothing can be learned from it, so a new value must change nothing.
                scale[index] = np.inf
            edges = np.unique(present[np.linspace(0, len(present) - 1, self.bins + 1).astype(int)])
            if len(edges) > 2:
                knots += [(index, *pair) for pair in zip(edges, np.diff(edges), strict=False)]
        if self.scaling == "quantile":
            self.state["quantiles"] = np.array(
                [_quantiles(column) for column in numbers.T]
            ).reshape(count, _QUANTILES)
        incomplete = np.flatnonzero(np.isnan(numbers).any(axis=0))
        self.state |= {
            "centre": centre,
            "scale": scale,
            "unit": unit,
            "gaps": incomplete,
            "knots": np.reshape(knots, (-1, 3)),
        }

    def _numbers(self, numbers: Array, stays_sparse: bool) -> list[Array]:
        centre, missing = self.state["centre"], np.isnan(numbers)
        flags = missing[:, self.state["gaps"]]
        if self.scaling == "none":
            return [np.where(missing, centre, numbers), flags]
        # Centred first, in double precision: float32 would lose a small spread around a large value.
        centred, unit = numbers - centre, self.state.get("unit", np.ones(len(centre)))
        values = _bounded(centred, unit, _LARGEST)
        if self.scaling in ("trees", "categories"):
            # In a sparse matrix a zero is absent too, so only the flag tells it from a missing value.
            return [np.nan_to_num(values), flags] if stays_sparse else [values]
        values[missing] = centred[missing] = 0
        places, starts, widths = self.state["knots"].T
        columns = places.astype(int)
        ramps = values[:, columns]
        ramps -= ((starts - centre[columns]) / unit[columns]).astype(np.float32)
        with np.errstate(over="ignore"):
            ramps /= np.maximum(widths / unit[columns], 1 / _LARGEST).astype(np.float32)
        np.clip(ramps, 0, 1, out=ramps)
        ramps -= 0.5
        values = _bounded(centred, self.state["scale"], _FARTHEST)
        if self.scaling == "robust":
            values /= np.hypot(1, values / 3)
        for index, quantiles in enumerate(self.state.get("quantiles", ())):
            values[:, index] = np.nan_to_num(_normal_scores(numbers[:, index], quantiles))
        return [values, flags, ramps]

    def _fit_category(
        self, index: int, column: Array, rows: LabelledRows, task: str
    ) -> Array | None:
        """Common levels get a column each. With more levels, each also gets its mean target."""
        levels, level, sizes = np.unique(column, return_inverse=True, return_counts=True)
        if self.scaling == "categories":
            self.state[f"common_{index}"] = levels
            return None
        common = np.argsort(-sizes, kind="stable")[:_ONE_HOT_LEVELS]
        least = max(2, _ONE_HOT_SHARE * len(column)) if len(levels) > _ONE_HOT_LEVELS else 0
        self.state[f"common_{index}"] = levels[np.sort(common[sizes[common] >= least])]
        if len(levels) <= _ONE_HOT_LEVELS:
            return None
        y = rows.y
        if task in ("binary", "multiclass"):
            commonest = np.argsort(-np.bincount(y), kind="stable")
            y = y[:, None] == commonest[: 1 if task == "binary" else _TARGET_COLUMNS]
        wanted = y[:, :_TARGET_COLUMNS].astype(float)
        spread = wanted.std(axis=0)
        wanted = (wanted - wanted.mean(axis=0)) / np.where(spread > 0, spread, 1)

        def summarise(used: Array) -> Array:
            seen = np.bincount(level[used], minlength=len(levels))
            sums = [np.bincount(level[used], target, len(levels)) for target in wanted[used].T]
            frequency = np.log1p(seen * len(used) / max(used.sum(), 1)) / 4
            return np.column_stack([*(np.array(sums) / (seen + _PRIOR_ROWS)), frequency])

        self.state |= {
            f"levels_{index}": levels,
            f"means_{index}": summarise(np.ones(len(level), bool)),
        }
        means = np.empty((len(level), wanted.shape[1] + 1))
        for used, held in _inner_cuts(rows):
            means[held] = summarise(used)[level[held]]
        return means

    def _category(self, index: int, column: Array, means: Array | None) -> list[Array]:
        if self.scaling == "categories":
            # An unseen value gets -1, which LightGBM takes for missing.
            at, is_known = _find(column, self.state[f"common_{index}"])
            return [np.where(is_known, at, -1)[:, None]]
        one_hot = column[:, None] == self.state[f"common_{index}"]
        if f"levels_{index}" not in self.state:
            return [one_hot]
        if means is None:
            at, is_known = _find(column, self.state[f"levels_{index}"])
            means = self.state[f"means_{index}"][at] * is_known[:, None]
        return [one_hot, means]

    def _fit_counts(self, index: int, block: Matrix) -> None:
        words, seen = np.unique(block.indices, return_counts=True)
        if self.scaling == "none" and block.shape[1] <= _VOCABULARY:
            words = np.arange(block.shape[1])
            seen = np.bincount(block.indices, minlength=block.shape[1])
        elif self.weighting != "signed":
            chosen = np.sort(
                np.argsort(-seen, kind="stable")[: min(_VOCABULARY, int((seen > 1).sum()))]
            )
            words, seen = words[chosen], seen[chosen]
        weights = np.log((1 + block.shape[0]) / (1 + seen)) + 1
        if self.weighting == "signed":
            weights = np.ones(len(words))
            if self.scaling != "none":
                weights /= abs(block[:, words]).max(axis=0).toarray().ravel()
        self.state |= {f"words_{index}": words, f"weights_{index}": weights.astype(np.float32)}

    def _counts(self, index: int, block: Matrix) -> Matrix:
        chosen = block[:, self.state[f"words_{index}"]]
        weights = self.state[f"weights_{index}"][chosen.indices]
        if self.weighting == "binary":
            chosen.data[:] = 1
        elif self.weighting == "signed":
            limit = _LARGEST if self.scaling == "none" else _FARTHEST
            chosen.data = _bounded(chosen.data, 1 / weights.astype(float), limit)
        elif self.weighting == "tfidf":
            chosen.data = (1 + np.log(np.maximum(chosen.data, 1))) * weights
            lengths = np.sqrt(chosen.multiply(chosen).sum(axis=1))
            chosen.data /= np.repeat(lengths, np.diff(chosen.indptr))
        return chosen


def _find(values: Array, levels: Array) -> tuple[Array, Array]:
    """Each value's place among the sorted levels, and whether it is there."""
    at = np.minimum(levels.searchsorted(values), len(levels) - 1)
    return at, levels[at] == values


def _quantiles(column: Array) -> Array:
    present = column[~np.isnan(column)]
    return np.quantile(present if len(present) else [0.0], _LEVELS, method="nearest")


def _normal_scores(column: Array, quantiles: Array) -> Array:
    """Ranks as if from a normal distribution, which evens out a skewed column. Ties share a score."""
    distinct, tie = np.unique(quantiles, return_inverse=True)
    return np.asarray(
        np.interp(column, distinct, np.bincount(tie, ndtri(_LEVELS)) / np.bincount(tie))
    )


def _bounded(values: Array, divisor: Array, limit: float) -> Array:
    with np.errstate(over="ignore"):
        scaled = np.divide(values, divisor, out=np.empty_like(values, np.float32))
    return np.clip(scaled, -limit, limit, out=scaled)


def _inner_cuts(rows: LabelledRows) -> Iterator[tuple[Array, Array]]:
    """Masks of rows to take target means from, and of those that get them: other units, or later."""
    unit = np.arange(len(rows)) if rows.units is None else pd.factorize(rows.units)[0]
    if rows.times is None:
        part = (np.random.default_rng(0).permutation(unit.max() + 1) % _CROSS_FITS)[unit]
        yield from ((part != held, part == held) for held in range(_CROSS_FITS))
        return
    period = pd.Series(rows.times).rank().to_numpy() * _PERIODS // (len(rows) + 1)
    for held in np.unique(period):
        yield (period < held) & ~np.isin(unit, unit[period == held]), period == held
