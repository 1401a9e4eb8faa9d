"""The Keras code that people write, in `GridSearchCV`: stock SciKeras against our drop-in."""

import gc
import os
import warnings
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import psutil
from sklearn import datasets
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import bakeoff
from bakeoff.data.builtin import fetch
from peers.harness import Case, Row, in_new_process, timed

EPOCHS = 25
_WORDS, _LENGTH = 10_000, 100


def _compiled(inputs: Any, hidden: Any, meta: Row) -> Any:
    import keras

    classes = meta["n_classes_"]
    last = (
        keras.layers.Dense(1, "sigmoid") if classes == 2 else keras.layers.Dense(classes, "softmax")
    )
    model = keras.Model(inputs, last(hidden))
    loss = "binary_crossentropy" if classes == 2 else "sparse_categorical_crossentropy"
    model.compile("adam", loss, metrics=["accuracy"])
    return model


def build(meta: Row, network: str, units: int, dropout: float) -> Any:
    from keras import Input, layers

    x = inputs = Input(meta["X_shape_"][1:])
    if network in ("tutorial", "dense"):
        for _ in range(2):
            x = layers.Dense(units, "relu")(x)
            x = layers.BatchNormalization()(x) if network == "tutorial" else x
            x = layers.Dropout(dropout)(x)
    elif network == "skip":
        x = layers.Dense(units, "relu")(x)
        for _ in range(2):
            x = layers.Add()([x, layers.Dropout(dropout)(layers.Dense(units, "relu")(x))])
    elif network == "convolution":
        x = layers.MaxPooling2D()(layers.Conv2D(units // 4, 3, activation="relu")(x))
        x = layers.Dropout(dropout)(layers.Dense(units, "relu")(layers.Flatten()(x)))
    else:
        x = layers.GlobalAveragePooling1D()(layers.Embedding(_WORDS, units)(x))
        x = layers.Dropout(dropout)(layers.Dense(64, "relu")(x))
    return _compiled(inputs, x, meta)


def _data(network: str) -> tuple[Any, Any]:
    if network == "convolution":
        digits = datasets.load_digits()
        return digits.images[..., None] / 16, digits.target
    if network != "embedding":
        return tuple(datasets.make_classification(3_000, 20, n_informative=10, random_state=0))
    with np.load(fetch("reuters.npz"), allow_pickle=True) as stored:
        texts = [np.pad(text[:_LENGTH], (0, _LENGTH))[:_LENGTH] for text in stored["x"]]
        return np.minimum(texts, _WORDS - 1), stored["y"]


def grid_search(network: str, side: str) -> Row:
    import keras

    warnings.simplefilter("ignore")
    # Stopping is out of reach, so that both sides train the same epochs.
    callbacks = [keras.callbacks.EarlyStopping(patience=EPOCHS, restore_best_weights=True)]
    callbacks += [keras.callbacks.ReduceLROnPlateau(patience=3, factor=0.5)] * (
        network == "tutorial"
    )
    is_large = network == "embedding"
    model = import_module(side).KerasClassifier(
        build,
        model__network=network,
        epochs=5 if is_large else EPOCHS,
        batch_size=32,
        validation_split=0.2,
        callbacks=callbacks,
        verbose=0,
        random_state=0,
    )
    grid = {
        "model__units": [32] if is_large else [32, 64],
        "model__dropout": [0.1] if is_large else [0.1, 0.3],
    }
    search = GridSearchCV(model, grid, cv=StratifiedKFold(3), refit=False, error_score="raise")
    return {
        "seconds": timed(search.fit, *_data(network)),
        "accuracy": search.cv_results_["mean_test_score"].mean(),
    }


def _measure(network: str) -> list[Row]:
    stock, ours = (
        in_new_process(grid_search, network, side) for side in ("scikeras.wrappers", "bakeoff")
    )
    sides = {
        f"{name}_{key}": row[key]
        for key in stock
        for name, row in (("stock", stock), ("our", ours))
    }
    return [sides | {"ratio": stock["seconds"] / ours["seconds"]}]


def memory(onednn: int) -> list[Row]:
    """1,000 fits of 125 architectures. Two in three are no dense chain, and need a trace of their own."""
    # oneDNN keeps the kernels of its last 1,024 shapes.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(onednn)
    X, y = datasets.make_classification(64, 8, random_state=0)
    rows = []
    for fit in range(1, 1_001):
        network = ("skip", "tutorial", "skip")[fit // 8 % 3]
        settings = {"model__network": network, "model__units": 8 + fit // 8, "model__dropout": 0.1}
        bakeoff.KerasClassifier(build, verbose=0, **settings).fit(X, y).predict(X)
        if fit % 200 == 0:
            gc.collect()
            rows.append({"fits": fit, "megabytes": psutil.Process().memory_info().rss / 1e6})
    return rows


def cases() -> Iterator[Case]:
    for network in ("tutorial", "dense", "skip", "convolution", "embedding"):
        yield Case({"network": network}, partial(_measure, network))


def memory_cases() -> Iterator[Case]:
    for onednn in (0, 1):
        yield Case({"onednn": onednn}, partial(in_new_process, memory, onednn))
