"""The compiled loop against stock Keras, from the same weights and in the same order."""

import time

import numpy as np
import pytest
from scipy import sparse

from bakeoff import KerasClassifier, KerasMLPClassifier, KerasMLPRegressor, KerasRegressor
from bakeoff.models.families.mlp import OPTIMIZERS
from bakeoff.models.neural.network import Network, keras

rng = np.random.default_rng(0)
X = (rng.normal(size=(45, 6)) * (rng.random((45, 6)) < 0.6)).astype(np.float32)
CLASSES = rng.integers(3, size=45)
ONE_HOT = np.eye(3, dtype=np.float32)[CLASSES]
WEIGHT = rng.uniform(0.5, 2, 45)
FIT = {"epochs": 3, "batch_size": 16, "shuffle": False, "verbose": 0}  # the last batch has 13 rows


def stock_fit(unfitted, y, target, weight=None):
    model = unfitted.initialize(X, y).model_
    history = model.fit(X, target, sample_weight=weight, **FIT).history
    return model, history


def assert_same_weights(ours, stock):
    for mine, theirs in zip(ours.get_weights(), stock.get_weights(), strict=True):
        np.testing.assert_allclose(mine, theirs, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("optimizer", OPTIMIZERS.__args__)
def test_every_optimizer_gives_the_weights_of_stock_keras(optimizer):
    settings = {
        "depth": 1,
        "width": 5,
        "optimizer": optimizer,
        "learning_rate": 0.02,
        "random_state": 1,
        **FIT,
    }
    start = KerasMLPClassifier(**settings).initialize(X, CLASSES).model_.get_weights()
    stock, history = stock_fit(KerasMLPClassifier(**settings), CLASSES, ONE_HOT)
    assert not np.allclose(start[0], stock.get_weights()[0], atol=5e-5, rtol=0)
    for rows in (X, sparse.csr_matrix(X)):
        ours = KerasMLPClassifier(**settings).fit(rows, CLASSES)
        assert ours.compiled_loop_
        assert_same_weights(ours.model_, stock)
        np.testing.assert_allclose(ours.history_["loss"], history["loss"], rtol=1e-4)
        for mine, theirs in zip(
            ours.model_.optimizer.variables, stock.optimizer.variables, strict=True
        ):
            np.testing.assert_allclose(mine.numpy(), theirs.numpy(), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "y", "target", "settings"),
    [
        (
            KerasMLPClassifier,
            CLASSES,
            ONE_HOT,
            {"label_smoothing": 0.2, "weight_decay": 0.3, "schedule": "cosine"},
        ),
        (
            KerasMLPClassifier,
            CLASSES > 0,
            1.0 * (CLASSES > 0),
            {"label_smoothing": 0.1, "activation": "prelu"},
        ),
        (
            KerasMLPClassifier,
            (X[:, :3] > 0) * 1,
            (X[:, :3] > 0) * 1.0,
            {"optimizer": "sgd", "momentum": 0.9},
        ),
        (KerasMLPClassifier, CLASSES, ONE_HOT, {"loss": "mae", "layers": [], "use_bias": False}),
        (KerasMLPRegressor, X[:, :2] * 2, X[:, :2] * 2, {"activation": "silu"}),
    ],
)
def test_losses_heads_and_row_weights_match_stock_keras(kind, y, target, settings):
    settings = {"width": 4, "learning_rate": 0.02, "random_state": 1, **FIT, **settings}
    stock, history = stock_fit(kind(**settings), y, target, WEIGHT)
    ours = kind(**settings).fit(X, y, sample_weight=WEIGHT)
    assert_same_weights(ours.model_, stock)
    np.testing.assert_allclose(ours.history_["loss"], history["loss"], rtol=1e-4)


def test_lazy_adam_moves_only_the_rows_that_a_batch_touches():
    # The last word occurs in the first batch alone, and the one before it never.
    rows = np.hstack([X, np.zeros((45, 1)), np.arange(45)[:, None] < 4]).astype(np.float32)
    settings = {
        "layers": [4],
        "activation": "tanh",
        "weight_decay": 0.5,
        "learning_rate": 0.02,
        "random_state": 1,
        **FIT,
        "epochs": 1,
    }

    def kernel(optimizer, x, count=45):
        return (
            KerasMLPClassifier(optimizer=optimizer, **settings)
            .fit(x[:count], CLASSES[:count])
            .model_.get_weights()[0]
        )

    start = KerasMLPClassifier(**settings).initialize(rows, CLASSES).model_.get_weights()[0]
    lazy = kernel("lazy_adam", sparse.csr_array(rows))
    np.testing.assert_allclose(lazy, kernel("lazy_adam", rows), atol=2e-5)
    np.testing.assert_array_equal(lazy[-2], start[-2])
    np.testing.assert_allclose(lazy[-1], kernel("adam", rows, 16)[-1], atol=2e-5)
    assert not np.allclose(lazy[-1], kernel("adam", rows)[-1], atol=1e-3)


@pytest.mark.parametrize("optimizer", ["adam", "lazy_adam"])
def test_a_batch_of_empty_sparse_rows_matches_stock_keras(optimizer):
    rows = X * (np.arange(45)[:, None] < 32)
    settings = {
        "layers": [4],
        "activation": "tanh",
        "optimizer": optimizer,
        "random_state": 1,
        **FIT,
    }
    stock = KerasMLPClassifier(**settings).initialize(rows, CLASSES).model_
    stock.fit(rows, ONE_HOT, **FIT)
    ours = KerasMLPClassifier(**settings).fit(sparse.csr_array(rows), CLASSES)
    assert_same_weights(ours.model_, stock)
    assert ours.predict(sparse.csr_array((1, 6))).shape == (1,)


def own_model(extra=None, optimizer=lambda: keras.optimizers.SGD(0.1, momentum=0.5, nesterov=True)):
    layers = [keras.Input((6,)), keras.layers.Dense(5), keras.layers.Activation("tanh")]
    model = keras.Sequential(
        [*layers, *([extra()] if extra else []), keras.layers.Dense(3, "softmax")]
    )
    model.compile(optimizer(), "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"extra": keras.layers.BatchNormalization},
        {"extra": lambda: keras.layers.Dense(4, kernel_regularizer="l2")},
        {"optimizer": lambda: keras.optimizers.Adam(0.05, clipnorm=0.01, amsgrad=True)},
    ],
)
def test_a_users_model_trains_as_in_stock_keras(options):
    settings = {
        "model": own_model,
        "random_state": 1,
        **FIT,
        **{f"model__{key}": value for key, value in options.items()},
    }
    stock, history = stock_fit(KerasClassifier(**settings), CLASSES, CLASSES)
    # The second fit finds the first one's trace, which must hold nothing of it.
    for _ in range(2):
        ours = KerasClassifier(**settings).fit(X, CLASSES)
        assert ours.compiled_loop_
        assert_same_weights(ours.model_, stock)
        for name in ("loss", "accuracy"):
            np.testing.assert_allclose(ours.history_[name], history[name], rtol=1e-4)


def test_a_branching_model_is_not_taken_for_a_chain():
    inputs = keras.Input((6,))
    hidden = keras.layers.Dense(6)(inputs)
    assert Network.from_keras(keras.Model(inputs, keras.layers.Dense(1)(hidden))) is not None
    assert Network.from_keras(keras.Model(inputs, keras.layers.Dense(1)(hidden + inputs))) is None
    assert Network.from_keras(keras.Model(inputs, keras.layers.Dense(1)(hidden) * 2)) is None


def test_partial_fits_equal_one_fit():
    whole = KerasMLPRegressor(random_state=0, **FIT).fit(X, X[:, 0])
    pieces = (
        KerasMLPRegressor(random_state=0, **FIT).partial_fit(X, X[:, 0]).partial_fit(X, X[:, 0])
    )
    assert isinstance(pieces.model_, keras.Model)  # from here on Keras holds the state
    assert_same_weights(pieces.partial_fit(X, X[:, 0]).model_, whole.model_)
    assert len(pieces.history_["loss"]) == 3


def test_each_epoch_has_a_fresh_seeded_shuffle():
    # At this rate a lone weight becomes the target of the last row that it saw.
    def last_rows(seed):
        model = KerasMLPRegressor(
            layers=[],
            use_bias=False,
            optimizer="sgd",
            learning_rate=0.5,
            batch_size=1,
            epochs=6,
            random_state=seed,
        )
        X, y = np.ones((40, 1)), np.arange(40.0)
        return [
            round(model.set_params(epochs=epochs).fit(X, y).predict(X)[0]) for epochs in range(1, 7)
        ]

    assert len(set(last_rows(0))) > 3
    assert last_rows(0) == last_rows(0) != last_rows(1)


def test_dropout_drops_the_stated_share_and_only_in_training():
    start = [np.ones((1, 50)), np.full((50, 1), 1 / 50)]
    model = KerasMLPRegressor(
        layers=[50],
        use_bias=False,
        dropout=0.2,
        start_weights=start,
        optimizer="sgd",
        learning_rate=0.0,
        epochs=20,
        random_state=0,
    )
    model.fit(np.ones((200, 1)), np.ones(200))
    assert np.mean(model.history_["loss"]) == pytest.approx(0.2 / 0.8 / 50, rel=0.15)
    np.testing.assert_allclose(model.predict(np.ones((3, 1))), 1, rtol=1e-5)


@pytest.mark.parametrize("optimizer", ["adam", "adagrad"])
def test_sparse_input_is_never_densified(optimizer):
    # As a dense array, one batch of this would take 200 GB.
    rows = sparse.random_array((25_000, 2_000_000), density=1e-6, format="csr", rng=0)
    model = KerasMLPClassifier(layers=[1], epochs=1, batch_size=-1, optimizer=optimizer).fit(
        rows, np.arange(25_000) % 2
    )
    assert model.predict(rows[:5]).shape == (5,)


@pytest.mark.parametrize(
    "callbacks", [None, [keras.callbacks.History()], [keras.callbacks.TerminateOnNaN()]]
)
def test_early_stopping_restores_the_best_weights(callbacks):
    noise = np.random.default_rng(1).normal(size=45)
    model = KerasMLPRegressor(
        epochs=200,
        learning_rate=0.05,
        early_stopping=True,
        patience=3,
        callbacks=callbacks,
        random_state=0,
    )
    model.fit(X[:30], noise[:30], validation_data=(X[30:], noise[30:]))
    losses = model.history_["val_loss"]
    assert len(losses) == model.best_epoch_ + 3 < 200
    assert np.mean((model.predict(X[30:]) - noise[30:]) ** 2) == pytest.approx(
        min(losses), rel=1e-4
    )


def test_class_weights_are_row_weights_and_leave_the_callers_array_alone():
    mine = np.ones(45)
    by_class = KerasMLPClassifier(class_weight={0: 5, 1: 1, 2: 1}, random_state=0, **FIT).fit(
        X, CLASSES, mine
    )
    by_row = KerasMLPClassifier(random_state=0, **FIT).fit(X, CLASSES, np.where(CLASSES == 0, 5, 1))
    assert_same_weights(by_class.model_, by_row.model_)
    assert (mine == 1).all()


def test_batch_hooks_and_custom_steps_go_through_keras_with_a_reason():
    batches = []
    counter = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: batches.append(batch)
    )
    model = KerasMLPClassifier(callbacks=[counter], **FIT).fit(X, CLASSES)
    assert not model.compiled_loop_
    assert "LambdaCallback.on_train_batch_end" in model.fallback_reason_
    KerasMLPClassifier(**FIT).fit(X, CLASSES, callbacks=[counter])
    assert batches == [0, 1, 2] * 6
    assert (
        "steps_per_epoch"
        in KerasMLPClassifier(**FIT).fit(X, CLASSES, steps_per_epoch=1).fallback_reason_
    )
    assert KerasMLPClassifier(**FIT).fit(X, CLASSES).fallback_reason_ is None

    class Custom(keras.Sequential):
        def train_step(self, data):
            return super().train_step(data) | {"mine": 7.0}

    model = KerasRegressor(
        lambda: Custom([keras.Input((6,)), keras.layers.Dense(1)]), loss="mse", **FIT
    ).fit(X, X[:, 0])
    assert model.fallback_reason_ == "the model has its own train_step"
    assert model.history_["mine"] == [7.0] * 3


def test_a_deadline_ends_a_short_epoch_of_costly_steps():
    rows = sparse.random_array((2_000, 20_000), density=1e-3, format="csr", rng=0)
    model = KerasMLPClassifier(layers=[200]).fit(
        rows, np.arange(2_000) % 2, deadline=time.monotonic()
    )
    assert model._updates.step < 30


def test_a_deadline_ends_a_fit_within_an_epoch():
    model = KerasMLPRegressor(epochs=50, depth=0).fit(
        np.ones((40_000, 1)), np.ones(40_000), deadline=time.monotonic()
    )
    assert model.cut_short_
    assert int(model.model_.optimizer.iterations) < 40_000 / 32
