"""What a worker process keeps between jobs: the training rows, and folds that it has encoded."""

import gc
import os
import time
import warnings
from collections import OrderedDict
from dataclasses import dataclass, field

from scipy import sparse
from threadpoolctl import threadpool_limits

from bakeoff.arrays import Matrix
from bakeoff.data.dataset import Labelled
from bakeoff.data.splits import Fold
from bakeoff.metrics.metric import Metric
from bakeoff.models.base import Contender
from bakeoff.models.encoding import Encoder
from bakeoff.models.member import Problem

_CACHE_BYTES = 400 * 2**20


@dataclass(frozen=True)
class EncodedFold:
    encoder: Encoder
    train: Labelled
    x: Matrix
    valid: Labelled
    valid_x: Matrix
    seconds: float
    """That encoding the training part took, which a final fit will spend too."""

    @property
    def size(self) -> int:
        return sum(
            3 * (one.data if sparse.issparse(one) else one).nbytes for one in (self.x, self.valid_x)
        )


@dataclass
class Material:
    """All that a search may see. The test rows are not in it."""

    rows: Labelled
    problem: Problem
    metric: Metric
    steps: dict[int, Fold]
    """The folds, counted from 1; and as step 0, any screening sample."""
    whole: Fold
    _cache: OrderedDict[tuple[object, ...], EncodedFold] = field(
        default_factory=OrderedDict, init=False
    )

    def encoded(self, step: int, encoding: tuple[str, int, str]) -> EncodedFold:
        key = (step, *encoding)
        if key not in self._cache:
            began = time.monotonic()
            train, valid = (
                self.rows.take(rows) for rows in (self.steps[step].train, self.steps[step].valid)
            )
            encoder, x = Encoder.fit(*encoding, train, self.problem.task)
            seconds = time.monotonic() - began
            self._cache[key] = EncodedFold(
                encoder, train, x, valid, encoder.transform(valid.features), seconds
            )
        self._cache.move_to_end(key)
        while len(self._cache) > 1 and sum(one.size for one in self._cache.values()) > _CACHE_BYTES:
            self._cache.popitem(last=False)
        return self._cache[key]


materials: dict[str, Material] = {}
"""By run, since several runs may share a cluster."""


def install(run: str, material: Material | None) -> None:
    if material is None:
        materials.pop(run, None)
    else:
        materials[run] = material


def warm_up(run: str, contender: Contender) -> None:
    # A Dask worker has the environment of whoever started it.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # oneDNN keeps code for each shape that it meets: 400 MB over 1,000 trials, to gain 6% at most.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    # Collecting garbage while TensorFlow loads adds most of a second, and finds none.
    gc.disable()
    try:
        contender.warm_up()
    finally:
        gc.enable()
    threadpool_limits(1)
    warnings.simplefilter("ignore")
