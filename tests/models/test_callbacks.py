"""Callbacks in the compiled loop against Keras's own `fit`, from the same weights and in the same order."""

from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna_integration import KerasPruningCallback

from bakeoff.models.neural import wrappers
from bakeoff.models.neural.network import keras

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(60, 5)).astype(np.float32), rng.integers(2, size=60)
callbacks = keras.callbacks


def build(skips):
    inputs = keras.Input((5,))
    hidden = keras.layers.BatchNormalization()(keras.layers.Dense(5, "tanh")(inputs))
    model = keras.Model(
        inputs, keras.layers.Dense(1, "sigmoid")(hidden + inputs if skips else hidden)
    )
    model.compile(
        keras.optimizers.Adam(0.05, epsilon=1e-3), "binary_crossentropy", metrics=["accuracy"]
    )
    return model


def fit(side, skips, given):
    settings = {
        "epochs": 40,
        "batch_size": 16,
        "shuffle": False,
        "validation_split": 0.3,
        "verbose": 0,
    }
    return side.KerasClassifier(
        build, model__skips=skips, callbacks=given, random_state=0, **settings
    ).fit(X, Y)


class Spy(callbacks.Callback):
    """Notes every call with what it could see, and meddles with the weights."""

    def __init__(self):
        super().__init__()
        self.calls, self.seen = [], []
        for stage in ("train", "epoch", "test"):
            for end in ("begin", "end"):
                setattr(
                    self,
                    f"on_{stage}_{end}",
                    lambda *args, hook=f"{stage} {end}": self.note(hook, *args),
                )

    def note(self, hook, *arguments):
        *epoch, logs = arguments
        self.calls.append(
            (hook, epoch, sorted(logs), self.params, int(self.model.optimizer.iterations))
        )
        self.seen += [logs[key] for key in sorted(logs)] + [
            weight.sum() for weight in self.model.get_weights()
        ]
        if (hook, epoch) == ("epoch begin", [1]):
            self.model.weights[0].assign(self.model.weights[0] / 2)


@pytest.mark.parametrize("skips", [False, True], ids=["fused", "general"])
def test_callbacks_see_and_do_what_they_would_under_keras(skips):
    fitted, spies = {}, {}
    for name, side in (("ours", wrappers), ("stock", wrappers.stock)):
        spies[name] = Spy()
        given = [
            callbacks.EarlyStopping(patience=3, min_delta=0.01, restore_best_weights=True),
            callbacks.LearningRateScheduler(lambda epoch, rate: 0.95 * rate),
            callbacks.ReduceLROnPlateau(patience=1, min_delta=0.01, factor=0.5),
            callbacks.ModelCheckpoint(f"{name}.keras", save_best_only=True),
            callbacks.CSVLogger(f"{name}.csv"),
            callbacks.History(),
            spies[name],
        ]
        fitted[name] = fit(side, skips, given)
    ours, stock = fitted.values()
    assert ours.compiled_loop_
    assert len(stock.history_["loss"]) < 40
    assert min(np.diff(np.log(stock.history_["learning_rate"]))) < np.log(0.5)
    assert spies["ours"].calls == spies["stock"].calls
    close = {"rtol": 1e-3, "atol": 3e-4}
    np.testing.assert_allclose(spies["ours"].seen, spies["stock"].seen, **close)
    pd.testing.assert_frame_equal(
        pd.DataFrame(ours.history_), pd.DataFrame(stock.history_), check_like=True, **close
    )
    pd.testing.assert_frame_equal(pd.read_csv("ours.csv"), pd.read_csv("stock.csv"), **close)
    saved = [keras.saving.load_model(Path(f"{name}.keras")) for name in fitted]
    for mine, theirs in ((ours.model_, stock.model_), saved):
        for own, other in zip(
            mine.weights + mine.optimizer.variables,
            theirs.weights + theirs.optimizer.variables,
            strict=True,
        ):
            np.testing.assert_allclose(own.numpy(), other.numpy(), **close)


def test_optunas_callback_prunes_at_the_same_epoch():
    study = optuna.create_study(pruner=optuna.pruners.ThresholdPruner(upper=0.0, n_warmup_steps=2))
    for side in (wrappers, wrappers.stock):
        with pytest.raises(optuna.TrialPruned, match="epoch 2"):
            fit(side, False, [KerasPruningCallback(study.ask(), "val_loss")])
    ours, stock = (trial.intermediate_values for trial in study.trials)
    assert ours == pytest.approx(stock, rel=1e-4)
