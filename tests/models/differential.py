"""Fits small Keras models with our estimators and with SciKeras's, which call Keras's own `fit`.

`python differential.py CASE...` takes names from CASES and seeds of random cases, and prints a line
of JSON for each. It is a program so that it can have one thread, as a worker has, and be ended.
"""

import faulthandler
import json
import random
import sys
import traceback
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bakeoff.models.neural import graph, training, wrappers
from bakeoff.models.neural.general import keras, tf

SECONDS_A_CASE = 60
ROWS, VALIDATION_ROWS, WIDTH = 27, 13, 4
layers, losses, metrics, optimizers = keras.layers, keras.losses, keras.metrics, keras.optimizers
schedules = optimizers.schedules


@dataclass
class Case:
    """Parts are given as functions, since each of the two fits needs its own."""

    target: str = "classes"
    hidden: list = field(default_factory=lambda: [partial(layers.Dense, 5, "tanh")])
    output: str = "softmax"
    loss: object = lambda: "sparse_categorical_crossentropy"
    optimizer: object = partial(optimizers.SGD, 0.05)
    metrics: object = list
    dtype: str = "float32"
    sequential: bool = False
    weighted: bool = False
    fit: dict = field(default_factory=lambda: {"batch_size": 8})
    seed: int = 0
    tolerance: float = 2e-4

    def build(self):
        keras.config.set_dtype_policy(self.dtype)
        inputs = keras.Input((WIDTH,), dtype="float64" if self.dtype == "float64" else "float32")
        units = 1 if self.target in ("binary", "number") else 3
        parts = [*(make() for make in self.hidden), layers.Dense(units, self.output)]
        if self.sequential and all(isinstance(part, keras.Layer) for part in parts):
            model = keras.Sequential([inputs, *parts])
        else:
            values = inputs
            for part in parts:
                values = part(values)
            model = keras.Model(inputs, values)
        scores = {"weighted_metrics" if self.weighted else "metrics": self.metrics()}
        model.compile(self.optimizer(), self.loss(), **scores)
        keras.config.set_dtype_policy("float32")
        return model

    def rows(self):
        rng, count = np.random.default_rng(self.seed), ROWS + VALIDATION_ROWS
        classes = rng.permutation(count) % 3
        y = {
            "classes": classes,
            "binary": classes % 2,
            "one-hot": np.eye(3)[classes],
            "labels": rng.integers(2, size=(count, 3)),
            "number": rng.uniform(0.5, 2, count),
            "numbers": rng.uniform(0.5, 2, (count, 3)),
        }[self.target]
        weight = rng.uniform(0.5, 2, count) if self.weighted else None
        return rng.normal(size=(count, WIDTH)), y, weight


def called(make, **arguments):
    return lambda: partial(make(), **arguments)


def below_batch_maximum(truth, predicted, scale=1.0):
    return scale * (keras.ops.max(predicted) - predicted[:, 0])


def branching(values):
    return tf.cond(tf.reduce_sum(values) > 0, lambda: tf.tanh(values), lambda: values / 2)


class Centre(keras.Layer):
    def call(self, values):
        return values - keras.ops.mean(values, axis=0)


def after_dense(make):
    return [partial(layers.Dense, 5, "tanh"), make]


def warm_up():
    return schedules.CosineDecay(0.01, 6, warmup_target=0.05, warmup_steps=3)


SPARSE = losses.SparseCategoricalCrossentropy
ONE_HOT = {"target": "one-hot", "loss": lambda: "categorical_crossentropy"}
CASES = {
    "plain": Case(metrics=lambda: ["accuracy"]),
    "warm-up": Case(optimizer=lambda: optimizers.SGD(warm_up())),
    "accumulation": Case(optimizer=partial(optimizers.SGD, 0.05, gradient_accumulation_steps=2)),
    "mixed-float16": Case(dtype="mixed_float16", tolerance=5e-3),
    "branching-activation": Case(hidden=[partial(layers.Dense, 5, branching)]),
    "dropout-off": Case(hidden=after_dense(called(partial(layers.Dropout, 0.5), training=False))),
    "dropout-seed": Case(hidden=after_dense(partial(layers.Dropout, 0.5, seed=1))),
    "dropout-on": Case(
        hidden=after_dense(called(partial(layers.Dropout, 0.5, seed=1), training=True))
    ),
    "float64": Case(dtype="float64", tolerance=1e-12),
    "summed-loss": Case(loss=partial(SPARSE, reduction="sum")),
    "batch-metric": Case(metrics=lambda: [below_batch_maximum]),
    "batch-layer": Case(hidden=after_dense(Centre)),
    "sparse-on-linear": Case(output="linear"),
    "sparse-smoothing": Case(loss=partial(SPARSE, label_smoothing=0.2)),
    "f1-by-class": Case(**ONE_HOT, metrics=lambda: [metrics.F1Score()]),
    "partial-metric": Case(metrics=lambda: [partial(below_batch_maximum, scale=2.0)]),
    "batch-norm": Case(hidden=after_dense(layers.BatchNormalization), metrics=lambda: ["accuracy"]),
    "batch-norm-first": Case(
        hidden=[partial(layers.Dense, 5), layers.BatchNormalization, layers.ReLU]
    ),
    "frozen-batch-norm": Case(
        hidden=after_dense(partial(layers.BatchNormalization, trainable=False))
    ),
    "crossentropy": Case(loss=lambda: "crossentropy"),
}


def random_case(seed):
    """About half the cases have few unusual parts, so that many reach the fused loop."""
    rng = random.Random(seed)
    rate = rng.choice([0.1, 0.5])

    def pick(usual, unusual):
        return rng.choice(unusual if rng.random() < rate else usual)

    hidden = []
    for _ in range(rng.randrange(3)):
        activation = rng.choice(["relu", "tanh", "selu", "gelu", "silu", "sigmoid", "softmax"])
        dense = partial(layers.Dense, rng.choice([2, 4, 6]), use_bias=rng.random() < 0.8)
        activated = partial(dense, activation)
        usual = [
            [activated],
            [dense, partial(layers.Activation, activation)],
            [dense, layers.PReLU],
        ]
        dropout = partial(layers.Dropout, 0.3, seed=seed)
        unusual = [
            [activated, layers.BatchNormalization],
            [activated, called(layers.BatchNormalization, training=True)],
            [activated, dropout],
            [activated, called(dropout, training=rng.random() < 0.5)],
            [activated, partial(layers.GaussianNoise, 0.1, seed=seed)],
            [activated, Centre],
            [partial(dense, rng.choice(["squareplus", branching]))],
            [partial(activated, trainable=False)],
            [partial(activated, kernel_regularizer="l2")],
            [partial(activated, activity_regularizer="l2")],
            [partial(activated, kernel_constraint="unit_norm")],
            [partial(layers.Reshape, (-1, 1)), partial(layers.SimpleRNN, 3)],
        ]
        hidden += pick(usual, unusual)

    target = rng.choice(["classes", "binary", "one-hot", "labels", "number", "numbers"])
    smoothing = {"label_smoothing": rng.choice([0.0, 0.0, 0.1])}
    if target.startswith("number"):
        output = rng.choice(["linear", "softplus"])
        kinds = [losses.MeanSquaredError, losses.MeanAbsoluteError, losses.Huber, losses.LogCosh]
        kinds += [losses.Poisson, losses.MeanSquaredLogarithmicError] * (output == "softplus")
        loss, names = rng.choice(kinds), ["mse", "mae", "huber"]
        scores = [lambda: "mae", metrics.RootMeanSquaredError, metrics.R2Score]
    else:
        squashing = "softmax" if target in ("classes", "one-hot") else "sigmoid"
        output, from_logits = pick(
            [(squashing, False), ("linear", True)],
            [(squashing, True), ("sigmoid", False), ("softplus", True)],
        )
        kinds = {
            "classes": [SPARSE],
            "one-hot": [losses.CategoricalCrossentropy, losses.CategoricalFocalCrossentropy],
        }.get(target, [losses.BinaryCrossentropy, losses.BinaryFocalCrossentropy])
        loss = partial(rng.choice(kinds), from_logits=from_logits, **smoothing)
        names = ["crossentropy"] if target == "classes" else ["mse", "hinge", "categorical_hinge"]
        scores = [lambda: "accuracy"]
        scores += [metrics.F1Score] * (target in ("one-hot", "labels"))
        scores += [partial(metrics.AUC, name="area", from_logits=True)] * (target == "binary")
    name = rng.choice(names)
    reduction = rng.choice(["sum", "mean_with_sample_weight"])
    loss = pick([loss, loss, loss, lambda: name], [partial(loss, reduction=reduction)])
    score = pick(
        scores, [lambda: below_batch_maximum, lambda: partial(below_batch_maximum, scale=2.0)]
    )

    # A large epsilon keeps rounding in a gradient near 0 from becoming a whole step.
    adaptive = partial(partial, epsilon=1e-2)
    fused = [optimizers.Adam, optimizers.AdamW, optimizers.Adamax, optimizers.RMSprop]
    kind = pick(
        [
            optimizers.SGD,
            partial(optimizers.SGD, momentum=0.8, nesterov=rng.random() < 0.5),
            *map(adaptive, fused),
        ],
        [
            *map(adaptive, [optimizers.Nadam, optimizers.Adagrad, optimizers.Adadelta]),
            adaptive(optimizers.Adam, amsgrad=True),
            adaptive(optimizers.RMSprop, centered=True),
            adaptive(optimizers.RMSprop, momentum=0.5),
        ],
    )
    options = pick(
        [{}, {"weight_decay": 0.1}],
        [
            {"clipnorm": 0.1},
            {"clipvalue": 0.05},
            {"global_clipnorm": 0.1},
            {"gradient_accumulation_steps": 2},
            {"use_ema": True},
            {"loss_scale_factor": 8.0},
        ],
    )
    learning_rate = pick(
        [lambda: 0.02],
        [
            warm_up,
            partial(schedules.CosineDecayRestarts, 0.02, 3),
            partial(schedules.ExponentialDecay, 0.02, 2, 0.5, staircase=True),
            partial(schedules.PiecewiseConstantDecay, [2], [0.02, 0.005]),
            partial(schedules.PolynomialDecay, 0.02, 3, cycle=True),
        ],
    )
    dtype = pick(["float32"], ["float32"] * 4 + ["float64"])
    return Case(
        target=target,
        hidden=hidden,
        output=output,
        loss=loss,
        optimizer=lambda: kind(learning_rate(), **options),
        metrics=rng.choice([list, lambda: [score()]]),
        dtype=dtype,
        sequential=rng.random() < 0.5,
        weighted=rng.random() < 0.4,
        fit={"batch_size": rng.choice([5, 8, 32]), "validation_batch_size": rng.choice([None, 4])},
        seed=seed,
    )


def compare(case):
    """Raises unless both fits agree, and tells which trainer ours used."""
    keras.config.set_floatx("float64" if case.dtype == "float64" else "float32")
    x, y, weight = case.rows()
    train, held = (
        tuple(None if values is None else values[part] for values in (x, y, weight))
        for part in (slice(ROWS), slice(ROWS, None))
    )
    name = "KerasRegressor" if case.target.startswith("number") else "KerasClassifier"
    settings = {"epochs": 2, "shuffle": False, "verbose": 0, "random_state": case.seed, **case.fit}
    ours, stock = (
        getattr(module, name)(lambda: case.build(), **settings).fit(*train, validation_data=held)
        for module in (wrappers, wrappers.stock)
    )
    close = partial(np.testing.assert_allclose, rtol=case.tolerance, atol=case.tolerance / 10)
    np.testing.assert_equal(sorted(ours.history_), sorted(stock.history_))
    for key, values in stock.history_.items():
        close(ours.history_[key], values, err_msg=key)
    for mine, theirs in zip(ours.model_.weights, stock.model_.weights, strict=True):
        close(mine.numpy(), theirs.numpy(), err_msg=mine.path)
    assert int(ours.model_.optimizer.iterations) == int(stock.model_.optimizer.iterations)
    assert ours.model_.history.history.keys() == stock.model_.history.history.keys()
    assert ours.model_.history.epoch == stock.model_.history.epoch
    predict = "predict" if name == "KerasRegressor" else "predict_proba"
    mine, theirs = (getattr(estimator, predict)(held[0]) for estimator in (ours, stock))
    assert mine.dtype == theirs.dtype
    close(mine, theirs, err_msg="predictions")
    return "compiled" if ours.compiled_loop_ else "keras"


def main(names):
    training.use_one_thread()
    for name in names:
        faulthandler.dump_traceback_later(SECONDS_A_CASE, exit=True)
        graphs = graph_count()
        try:
            outcome = compare(CASES[name] if name in CASES else random_case(int(name)))
        except Exception:
            outcome = traceback.format_exc()
        if outcome == "compiled":
            outcome = "fused" if graph_count() > graphs else "general"
        print(json.dumps({name: outcome}), flush=True)


def graph_count():
    """How often the fused loop has asked for a graph."""
    cache = graph._cached_graph.cache_info()
    return cache.hits + cache.misses


if __name__ == "__main__":
    main(sys.argv[1:])
