"""A user's Keras settings change nothing in a run, and send the estimators to Keras's `fit`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bakeoff import KerasMLPRegressor
from bakeoff.models.family import TrainingData
from bakeoff.models.neural.own_model import fit_function, keras
from bakeoff.models.neural.settings import default_settings, has_default_settings
from helpers import churn_table, cli, compare

X = np.random.default_rng(0).normal(size=(40, 3))
STUDY = """
data = { path = "rows.csv", target = "churn" }
split = { folds = 1 }
models.mlp = { search = "none", params = { epochs = 2, activation = "selu" } }
"""


def environment(backend):
    Path("keras").mkdir()
    Path("keras/keras.json").write_text(json.dumps({"floatx": "float64", "backend": backend}))
    return os.environ | {"KERAS_HOME": str(Path("keras").resolve()), "KERAS_BACKEND": backend}


@pytest.mark.slow
def test_a_run_and_its_stored_mlp_ignore_the_users_settings():
    churn_table().to_csv("rows.csv", index=False)
    Path("study.toml").write_text(STUDY)
    theirs = environment("jax")
    for command in (
        ["run", "study.toml", "--out", "run", "--no-report", "--workers", 1],
        ["predict", "run", "rows.csv", "-o", "predicted.csv"],
    ):
        done = cli(*command, env=theirs)
        assert done.returncode == 0, done.stdout + done.stderr
    mlp = {"search": "none", "params": {"epochs": 2, "activation": "selu"}}
    usual = compare("rows.csv", target="churn", models={"mlp": mlp}, folds=1, out="usual")
    np.testing.assert_allclose(
        pd.read_csv("predicted.csv")["proba_Yes"], usual.predict("rows.csv")["proba_Yes"], atol=1e-5
    )


@pytest.mark.slow
def test_a_worker_that_others_started_loads_keras_on_tensorflow():
    # Keras's NumPy backend is always there to be found, and cannot train.
    program = (
        "from bakeoff.models.families.mlp import MLP; from bakeoff.search.worker import warm_up;"
        "warm_up('run', MLP()); import keras; print(keras.config.backend())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program], env=environment("numpy"), text=True, timeout=120
    )
    assert printed == "tensorflow\n"


@pytest.mark.parametrize("optimizer", ["adam", "adagrad"])
def test_under_float64_the_estimators_use_keras_fit(optimizer):
    model = KerasMLPRegressor(optimizer=optimizer, epochs=2, shuffle=False, random_state=0)
    expected = model.fit(X, X[:, 0]).predict(X)
    with default_settings():
        keras.config.set_floatx("float64")
        keras.config.set_dtype_policy("float64")
        assert not model.fit(X, X[:, 0]).compiled_loop_
        assert model.model_.weights[0].dtype == "float64"
        np.testing.assert_allclose(model.predict(X), expected, atol=1e-4)


def test_what_a_model_function_sets_does_not_reach_the_next_trial():
    def build():
        keras.config.set_dtype_policy("mixed_float16")
        return keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])

    data = TrainingData("regression", X, X[:, :1], None, np.zeros(40, bool), 1, seed=0)
    assert fit_function(build, {"epochs": 1}, data).model.model.compute_dtype == "float16"
    assert has_default_settings()
