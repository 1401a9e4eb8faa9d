"""The forest family: scikit-learn's random forests and extra trees, kept as plain arrays."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.models.family import (
    WEIGHTINGS,
    Count,
    DataSummary,
    FitResult,
    Fraction,
    Params,
    TrainingData,
    TreePreprocessing,
)
from bakeoff.models.portfolios import RecordedFamily
from bakeoff.study import Range

_TREES_AT_ONCE = 25
_CELLS_AT_ONCE, _LEVELS_AT_ONCE = 2**15, 4


class ForestSettings(TreePreprocessing):
    """scikit-learn's names. `extra_trees` draws thresholds at random, and uses all rows in each tree."""

    n_estimators: Count = 100
    extra_trees: bool = False
    max_features: Literal["sqrt", "log2"] | Fraction = "sqrt"
    min_samples_leaf: Count = 1
    max_depth: Count | None = None
    max_leaf_nodes: Annotated[int, Field(ge=2)] | None = None
    criterion: Literal["gini", "entropy"] = "gini"


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees, laid end to end."""

    roots: Array
    children: Array
    """Left and right; -1 at a leaf."""
    feature: Array
    threshold: Array
    missing_goes_left: Array
    values: Matrix
    """Sparse, with a row for each node, since most leaves hold one class."""
    prior: Array

    @classmethod
    def of(cls, forest: Any, prior: Array) -> Self:
        trees = [estimator.tree_ for estimator in forest.estimators_]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])

        def joined(name: str) -> Array:
            return np.concatenate([getattr(tree, name) for tree in trees])

        children = np.column_stack([joined("children_left"), joined("children_right")])
        leaves = (
            tree.value.reshape(tree.node_count, -1) * (tree.children_left < 0)[:, None]
            for tree in trees
        )
        return cls(
            roots=roots,
            children=np.where(children < 0, -1, children + np.repeat(roots, sizes)[:, None]).astype(
                np.int32
            ),
            feature=joined("feature").astype(np.int32),
            threshold=joined("threshold"),
            missing_goes_left=joined("missing_go_to_left").astype(bool),
            values=sparse.vstack([sparse.csr_array(values) for values in leaves], format="csr"),
            prior=prior,
        )

    @cached_property
    def _steps(self) -> tuple[Array, Array, Array]:
        """Children, features and thresholds, with each leaf leading to itself."""
        is_leaf = self.feature < 0
        children = np.where(is_leaf[:, None], np.arange(len(is_leaf))[:, None], self.children)
        # Rounded down, a threshold parts float32 values just as it did.
        threshold = self.threshold.astype(np.float32)
        threshold = np.where(
            threshold > self.threshold, np.nextafter(threshold, -np.inf), threshold
        )
        return children.ravel(), self.feature.clip(0).astype(np.intp), threshold

    def mean(self, X: Matrix) -> Array:
        """Of the trees' values, as scikit-learn's forest predicts."""
        step = max(1, min(_CELLS_AT_ONCE // len(self.roots), 256 * _CELLS_AT_ONCE // X.shape[1]))
        pieces = (X[at : at + step] for at in range(0, X.shape[0], step))
        return np.concatenate(
            [self._mean(piece.toarray() if sparse.issparse(X) else piece) for piece in pieces]
        )

    def _mean(self, X: Array) -> Array:
        (rows, width), count, cells = X.shape, len(self.roots), X.ravel()
        children, feature, threshold = self._steps
        has_missing = np.isnan(cells).any()
        # Tree by tree, so that each tree's nodes stay in the processor's cache.
        node, start = np.repeat(self.roots, rows), np.tile(np.arange(rows) * width, count)
        leaves, active = node.copy(), np.arange(rows * count)
        while len(active):
            for _ in range(_LEVELS_AT_ONCE):
                value = cells.take(start + feature.take(node, mode="clip"), mode="clip")
                goes_right = value > threshold.take(node, mode="clip")
                if has_missing:
                    goes_right |= np.isnan(value) & ~self.missing_goes_left.take(node, mode="clip")
                node = children.take(2 * node + goes_right, mode="clip")
            leaves[active] = node
            going = np.flatnonzero(self.feature.take(node) >= 0)
            active, node, start = active.take(going), node.take(going), start.take(going)
        shares = (
            np.full(len(leaves), 1 / count),
            leaves.reshape(count, rows).T.ravel(),
            np.arange(rows + 1) * count,
        )
        return np.asarray(
            (sparse.csr_array(shares, (rows, len(self.feature))) @ self.values).toarray()
        )


class Forest(RecordedFamily):
    input = "trees"
    suffix = ".npz"
    Settings = ForestSettings
    takes_weights = gains_from_seeds = True

    def space(self, data: DataSummary) -> Params:
        low, high = (0.003, 0.1) if data.is_sparse else (0.05, 1.0)
        space: Params = {
            # A bag has this many trees for each fold.
            "n_estimators": (200 if data.rows < 3_000 else 100 if data.rows < 20_000 else 50)
            // (2 if data.is_bagged else 1),
            "extra_trees": [True, False],
            "max_features": Range(low=low, high=high, log=True),
            "min_samples_leaf": Range(low=1, high=30, log=True),
        }
        if data.all_rows > 50_000:
            # A tree has about as many leaves as rows, which would fill the disk.
            space["max_leaf_nodes"] = 15_000
        if data.task in ("binary", "multiclass"):
            space["criterion"] = ["gini", "entropy"]
        return space | ({"weighting": WEIGHTINGS} if data.has_text else {})

    def configurations(self, data: DataSummary) -> dict[str, Params]:
        share = 0.01 if data.is_sparse else 0.7 if data.task == "regression" else 0.4
        first: Params = {
            "extra_trees": True,
            "max_features": share,
            "min_samples_leaf": 2,
            "criterion": "entropy",
            "weighting": "counts",
        }
        return {
            "extra trees": first,
            "random forest": {
                "extra_trees": False,
                "max_features": share / 2,
                "min_samples_leaf": 1,
            },
            "smooth random forest": {
                "extra_trees": False,
                "max_features": 0.7 * share,
                "min_samples_leaf": 8,
            },
            "full extra trees": {"min_samples_leaf": 1},
        }

    def warm_up(self) -> None:
        import sklearn.ensemble  # noqa: F401

    def fit(self, params: Params, data: TrainingData) -> FitResult:
        from sklearn import ensemble

        settings = dict(params)
        wanted, kind = (
            settings.pop("n_estimators"),
            "ExtraTrees" if settings.pop("extra_trees") else "RandomForest",
        )
        if data.task in ("binary", "multiclass"):
            kind, prior = f"{kind}Classifier", np.bincount(data.y, data.weight) / len(data.y)
        else:
            # The mean of a label in a leaf is its probability.
            kind, prior = f"{kind}Regressor", np.average(data.y, 0, data.weight)
            # Poisson's splits suit a gamma deviance too, and their leaves hold the means that it rewards.
            settings["criterion"] = data.loss.replace("gamma", "poisson")
            if data.loss == "absolute_error":
                prior = np.quantile(data.y, 0.5, weights=data.weight, method="inverted_cdf")
        forest = getattr(ensemble, kind)(
            **settings, warm_start=True, random_state=data.seed % 2**32
        )
        grown = 0
        while grown < wanted and not (grown and data.is_overdue):
            grown = (
                min(wanted, grown + min(max(grown, 2), _TREES_AT_ONCE)) if data.deadline else wanted
            )
            forest.set_params(n_estimators=grown).fit(data.X, data.y, data.weight)
        return FitResult(Trees.of(forest, np.atleast_1d(prior)), cut_short=grown < wanted)

    def shorten(self, params: Params, pace: float) -> tuple[Params, float]:
        trees = math.ceil(params["n_estimators"] * max(pace, 0.2))
        return params | {"n_estimators": trees}, trees / params["n_estimators"]

    def predict(self, model: Trees, X: Matrix, task: str) -> Array:
        if task == "regression":
            return model.mean(X)
        # The prior votes as one more tree, so that no class has a probability of 0.
        count = len(model.roots)
        return np.asarray((count * model.mean(X) + model.prior) / (count + 1))

    def save(self, model: Trees, path: Path) -> None:
        values = model.values
        arrays = {field.name: getattr(model, field.name) for field in fields(model)} | {
            "values": values.data,
            "columns": values.indices,
            "starts": values.indptr,
        }
        np.savez(path, allow_pickle=False, **arrays)

    def load(self, path: Path) -> Trees:
        with np.load(path) as stored:
            arrays = dict(stored)
        parts = arrays.pop("values"), arrays.pop("columns"), arrays.pop("starts")
        values = sparse.csr_array(parts, (len(arrays["feature"]), len(arrays["prior"])))
        values.check_format()
        return Trees(values=values, **arrays)
