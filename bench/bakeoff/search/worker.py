"""What a worker process keeps between jobs: the training rows, and folds that it has preprocessed."""

import gc
import os
import time
import warnings
from collections import OrderedDict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from bakeoff.arrays import Array, Matrix, weights_of
from bakeoff.data.dataset import LabelledRows
from bakeoff.data.splits import Fold
from bakeoff.metrics.metric import Metric
from bakeoff.metrics.predictions import Predictions
from bakeoff.models.family import ModelFamily
from bakeoff.models.pipeline import Encoding, Preprocessed, Problem
from bakeoff.models.user_code import forget_late_imports

_CACHE_BYTES = 400 * 2**20
SCREEN = 0
"""A trial's step on the screening sample. Its steps on the folds count from 1."""


@dataclass(frozen=True)
class PreprocessedFold:
    train: Preprocessed
    valid_X: Matrix
    seconds: float
    """That preprocessing the training part took, which a final fit will spend too."""

    @property
    def size(self) -> int:
        return 3 * (_bytes(self.train.X) + _bytes(self.valid_X))


def _bytes(X: Matrix) -> int:
    if isinstance(X, pd.DataFrame):
        return int(X.memory_usage().sum())
    return int((X.data if sparse.issparse(X) else X).nbytes)


@dataclass
class SearchData:
    """All that a search may see. The test rows are not in it."""

    rows: LabelledRows
    problem: Problem
    metric: Metric
    folds: tuple[Fold, ...]
    screen: Fold | None
    stopping: Array
    """Marks the rows on which a fit on all of them may stop early."""
    warmed_up: set[str] = field(default_factory=set, init=False)
    """The models whose libraries this worker has loaded."""
    _cache: OrderedDict[tuple[int, Encoding], PreprocessedFold] = field(
        default_factory=OrderedDict, init=False
    )

    @property
    def growth(self) -> float:
        """How many times the rows of a fold a final fit has."""
        return len(self.rows) / len(self.folds[0].train)

    @property
    def steps(self) -> dict[int, Fold]:
        return ({SCREEN: self.screen} if self.screen else {}) | dict(enumerate(self.folds, 1))

    def out_of_fold(self, outputs: Array, steps: list[int] | None = None) -> Predictions:
        """Outputs for the validation rows of these steps, or of all folds, beside their targets."""
        folds = [self.steps[step] for step in steps] if steps else self.folds
        rows = np.concatenate([fold.valid for fold in folds])
        weight = weights_of(self.rows.weight, rows)
        return self.metric.with_best_threshold(
            Predictions(self.problem.task, self.rows.y[rows], outputs, weight)
        )

    def preprocessed(self, step: int, encoding: Encoding) -> PreprocessedFold:
        key, cache = (step, encoding), self._cache
        if key not in cache:
            began, fold = time.monotonic(), self.steps[step]
            train = Preprocessed.fit(encoding, self.rows.take(fold.train), self.problem.task)
            seconds = time.monotonic() - began
            valid_X = train.encoder.transform(self.rows.features.take(fold.valid))
            cache[key] = PreprocessedFold(train, valid_X, seconds)
        cache.move_to_end(key)
        while len(cache) > 1 and sum(cached.size for cached in cache.values()) > _CACHE_BYTES:
            cache.popitem(last=False)
        return cache[key]


installed: dict[str, SearchData] = {}
"""By run, since several runs may share a cluster."""


def install(run: str, data: SearchData | None) -> None:
    if data is None:
        installed.pop(run, None)
    else:
        installed[run] = data


def warm_up(run: str, family: ModelFamily) -> None:
    # A Dask worker has the environment of whoever started it.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # oneDNN keeps code for each shape that it meets: 400 MB over 1,000 trials, to gain 6% at most.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    if family.code:
        forget_late_imports(family.code)
    # Collecting garbage while TensorFlow loads adds most of a second, and finds none.
    gc.disable()
    try:
        family.warm_up()
    finally:
        gc.enable()
    threadpool_limits(1)
    warnings.simplefilter("ignore")
