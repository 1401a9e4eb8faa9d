"""Fits share a trace exactly when they may, and several inputs and outputs are compiled too."""

import gc
import weakref

import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer

from bakeoff import KerasMLPRegressor
from bakeoff.models.neural import sharing, wrappers
from bakeoff.models.neural.general import keras, tf

rng = np.random.default_rng(0)
X, Y = rng.integers(8, size=(40, 4)).astype(np.float32), rng.normal(size=40)
FIT = {"epochs": 2, "batch_size": 16, "shuffle": False, "verbose": 0, "validation_split": 0.25}


class Scale(keras.Layer):
    """Its factor is in no configuration."""

    def __init__(self):
        super().__init__()
        self.factor = 1.0

    def call(self, values):
        return self.factor * values


def build(factor=1.0, shift=0.0, swapped=False, rate=0.01):
    inputs, scale = keras.Input((4,)), Scale()
    scale.factor = factor
    words = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(9, 4)(inputs))
    sides = [keras.layers.Lambda(lambda values: values + shift)(words), scale(inputs)]
    hidden = keras.layers.Dropout(0.2, seed=3)(
        keras.layers.Subtract()(sides[:: -1 if swapped else 1])
    )
    model = keras.Model(inputs, keras.layers.Dense(1)(hidden))
    model.compile(keras.optimizers.Adam(rate), "mse", metrics=[keras.metrics.MeanAbsoluteError()])
    return model


def assert_same_fit(ours, stock):
    assert ours.compiled_loop_
    assert ours.history_.keys() == stock.history_.keys()
    for name, values in stock.history_.items():
        np.testing.assert_allclose(ours.history_[name], values, rtol=1e-4)
    for mine, theirs in zip(ours.model_.get_weights(), stock.model_.get_weights(), strict=True):
        np.testing.assert_allclose(mine, theirs, atol=2e-5)
    np.testing.assert_allclose(ours.predict(X), stock.predict(X), atol=1e-4)


def test_clearing_the_kernel_cache_leaves_models_and_traces_working(monkeypatch):
    monkeypatch.setattr(sharing, "FITS_BETWEEN_CLEARINGS", 1)
    first, second, stock = (
        side.KerasRegressor(build, random_state=0, **FIT).fit(X, Y)
        for side in (wrappers, wrappers, wrappers.stock)
    )
    assert_same_fit(first, stock)
    assert_same_fit(second, stock)


def test_the_mlp_clears_the_kernel_cache_though_it_builds_no_keras_model(monkeypatch):
    clearings = []
    monkeypatch.setattr(sharing, "FITS_BETWEEN_CLEARINGS", 2)
    monkeypatch.setattr(
        type(sharing.context()), "clear_kernel_cache", lambda _: clearings.append(1)
    )
    for _ in range(4):
        KerasMLPRegressor(epochs=1).fit(X, Y)
    assert len(clearings) == 2


def test_equal_architectures_share_and_a_trace_keeps_no_model():
    sharing._traces.clear()
    first = wrappers.KerasRegressor(build, random_state=0, **FIT).fit(X, Y)
    first.predict(X)
    traces, weight = dict(sharing._traces), weakref.ref(first.model_.weights[0].handle)
    del first
    ours, stock = (
        side.KerasRegressor(build, rate=0.1, random_state=1, **FIT).fit(X, Y)
        for side in (wrappers, wrappers.stock)
    )
    assert_same_fit(ours, stock)
    assert dict(sharing._traces) == traces
    assert len(traces) == 3
    gc.collect()
    assert weight() is None


def test_any_difference_in_behaviour_is_another_architecture():
    changes = [{}, {"factor": 2.0}, {"shift": 1.0}, {"swapped": True}]
    assert len({sharing.Architecture(build(**change)).value for change in changes * 2}) == len(
        changes
    )


def test_the_cache_is_bounded_and_a_trace_with_a_seed_in_it_is_not_shared():
    sharing._traces.clear()
    tf.random.set_seed(0)
    architecture, spec = sharing.Architecture(None), tf.TensorSpec([])
    sharing.shared_trace(architecture, "noise", lambda x: x + tf.random.normal([], seed=1), spec)
    assert not sharing._traces
    for step in range(sharing.MOST_TRACES + 2):
        assert (
            sharing.shared_trace(architecture, step, lambda x: x + step, spec)(tf.constant(1.0))
            == step + 1
        )
    assert len(sharing._traces) == sharing.MOST_TRACES


@pytest.mark.parametrize(
    "form", [list, lambda parts: dict(zip("ab", parts, strict=True))], ids=["list", "dict"]
)
def test_several_inputs_and_outputs_train_as_in_keras(form):
    def two_ways():
        a, b = (keras.Input((2,), name=name) for name in "ab")
        hidden = keras.layers.Dense(3, "tanh")(keras.layers.Concatenate()([a, 2 * b]))
        model = keras.Model(
            form([a, b]), form([keras.layers.Dense(1, name=f"out_{name}")(hidden) for name in "ab"])
        )
        model.compile("sgd", form(["mse", "mae"]), loss_weights=form([1.0, 0.5]))
        return model

    def halves(values):
        return form(np.split(values, 2, axis=1))

    def joined(parts):
        return np.hstack(keras.tree.flatten(parts))

    def fit(side):
        class TwoWays(side.KerasRegressor):
            feature_encoder = target_encoder = property(
                lambda _: FunctionTransformer(halves, joined, check_inverse=False)
            )

        # With a last batch of another size, Keras's log of each output depends on when it retraced.
        return TwoWays(two_ways, random_state=0, **FIT | {"batch_size": 10}).fit(
            X, np.column_stack([Y, -Y]), sample_weight=1 + X[:, 0]
        )

    assert_same_fit(fit(wrappers), fit(wrappers.stock))
