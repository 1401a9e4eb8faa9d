"""One epoch of the same network under Adam: stock `Model.fit` on dense arrays, and ours."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import bakeoff
from bakeoff.data.builtin import reuters
from peers.harness import Case, Row, in_new_process, timed

_ROUNDS, _OUR_EPOCHS = 3, 4


def _problem(data: str) -> tuple[Any, Any, Row]:
    if data == "table-30000":
        x = np.random.default_rng(0).normal(size=(30_000, 30)).astype(np.float32)
        return x, (x[:, 0] * x[:, 1] > 0) * 1, {"depth": 2, "width": 64, "batch_size": 32}
    source = reuters(int(data.removeprefix("reuters-")))
    classic = {"depth": 1, "width": 512, "dropout": 0.5, "batch_size": 100}
    return (source.train > 0).astype(np.float32), source.y.to_numpy(), classic


def _measure(data: str, optimizer: str) -> list[Row]:
    import keras

    x, y, network = _problem(data)
    ours = bakeoff.KerasMLPClassifier(**network, optimizer=optimizer, epochs=1, random_state=0)
    twin = bakeoff.KerasMLPClassifier(**network, random_state=0)
    dense = x.toarray() if hasattr(x, "toarray") else x
    model, targets = twin.initialize(dense, y).model_, twin.target_encoder_.transform(y)

    def stock() -> float:
        """From the end of one epoch to the end of the next: none of the set-up of `fit` counts."""
        ends: list[float] = []
        clock = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda *_: ends.append(time.perf_counter())
        )
        model.fit(dense, targets, network["batch_size"], epochs=2, verbose=0, callbacks=[clock])
        return ends[1] - ends[0]

    def compiled() -> float:
        """Here the set-up is taken away as a difference."""
        short, long = (timed(ours.set_params(epochs=n).fit, x, y) for n in (1, 1 + _OUR_EPOCHS))
        return (long - short) / _OUR_EPOCHS

    # The sides take turns, so that noise hits both. Our first fit traces, and is left out.
    ours.fit(x, y)
    rounds = [(stock(), compiled()) for _ in range(_ROUNDS)]
    theirs, mine = np.median(rounds, axis=0)
    return [{"stock_seconds": theirs, "our_seconds": mine, "ratio": theirs / mine}]


def cases() -> Iterator[Case]:
    # Stock Keras's speed differs from one process to the next far more than within one.
    for data, optimizer, processes in (
        ("reuters-1000", "adam", 3),
        ("reuters-10000", "adam", 1),
        ("reuters-10000", "lazy_adam", 1),
        ("table-30000", "adam", 1),
    ):
        for process in range(processes):
            keys = {"data": data, "optimizer": optimizer, "process": process}
            yield Case(keys, partial(in_new_process, _measure, data, optimizer))
