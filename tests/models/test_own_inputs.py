"""A user's own model gets the rows in the form that it asks for, and can be debugged."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import bakeoff
from bakeoff.data.builtin import fetch
from bakeoff.runs.remarks import remarks
from faulty import Faulty
from helpers import churn_table, cli, compare, needs

ROWS = churn_table()


def assert_reopens(run, rows, least):
    assert run.summary["error"].isna().all(), run.summary["error"].tolist()
    assert (run.summary["score"] > least).all(), run.summary["score"].tolist()
    for name, stored in run.predictions.groupby("model"):
        again = bakeoff.load(run.path, trust=True).predict(rows, name).iloc[stored["row"]]
        np.testing.assert_allclose(
            again.filter(like="proba"), stored.filter(like="proba"), atol=1e-5
        )


def test_a_column_transformer_gets_a_frame_and_its_steps_are_searched():
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "charge"]),
        (
            OneHotEncoder(categories=[["basic", "plus", "pro"], ["No", "Yes"]]),
            ["plan", "paperless"],
        ),
    )
    params = {"model__C": [0.1, 10], "columns__pipeline__simpleimputer__strategy": "median"}
    mine = {
        "estimator": Pipeline([("columns", columns), ("model", LogisticRegression())]),
        "input": "frame",
    }
    ROWS.to_csv("rows.csv", index=False)
    run = compare(
        "rows.csv", target="churn", models={"mine": mine | {"params": params}}, report=True
    )
    assert_reopens(run, ROWS.assign(plan=ROWS["plan"].str.upper()).iloc[:, ::-1], 0.8)
    assert sorted(run.trials["model__C"]) == [0.1, 10]
    importance = run.details["models"]["mine"]["importance"]
    assert (max(importance, key=importance.get), importance["joined"]) == ("age", 0)
    with pytest.raises(bakeoff.BadInput, match="Did you mean 'model__penalty'"):
        compare(ROWS, target="churn", models={"mine": mine | {"params": {"model__penalti": 1}}})


class Witness(RegressorMixin, BaseEstimator):
    """Keeps what it was given, and then spoils it."""

    def fit(self, X, y):
        self.X_, self.y_ = X.copy(), y.copy()
        if isinstance(X, pd.DataFrame):
            X.pop("age")
        return self

    def predict(self, X):
        return np.zeros(len(X))


def witnessed(X, y, input):
    models = {"mine": {"estimator": Witness(), "input": input, "ensemble": False}}
    run = compare(X, y, test=(X[:20], y[:20]), models=models, copies="mixed")
    return run._model("mine", all_rows=False).members[0].model


def test_the_frame_has_typed_columns_under_their_names():
    note = [f"note number {at}" if at % 9 else None for at in range(300)]
    frame = ROWS.assign(
        plan=ROWS["plan"].astype("category"), note=note, code=ROWS["plan"].replace("pro", "?")
    )
    seen = witnessed(frame.drop(columns="churn"), ROWS["age"].to_numpy() * 1.5, "frame")
    expected = frame.drop(columns=["id", "churn"]).astype(
        {"age": float, "joined": "datetime64[us]"}
    )
    expected = expected.assign(
        note=expected["note"].fillna(""), code=expected["code"].replace("?", None)
    )
    pd.testing.assert_frame_equal(seen.X_, expected)
    np.testing.assert_array_equal(seen.y_, ROWS["age"] * 1.5)


@pytest.mark.parametrize("shape", [(), (6,), (2, 3), (2, 3, 2)])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_the_array_is_exactly_as_given(shape, dtype):
    rng = np.random.default_rng(0)
    X = rng.integers(9, size=(60, *shape)).astype(dtype)
    if shape:
        X[:, 0] = 0
    seen = witnessed(X, rng.normal(size=60), "array")
    np.testing.assert_array_equal(seen.X_, X, strict=True)


def test_texts_as_an_array_and_a_target_in_its_own_unit():
    y = np.arange(100) % 2
    texts = [f"review {at} is {['dull', 'great'][label]}" for at, label in enumerate(y)]
    reader = make_pipeline(TfidfVectorizer(), LogisticRegression())
    assert_reopens(
        compare(texts, y, models={"mine": {"estimator": reader, "input": "array"}}), texts, 0.99
    )
    logged = TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp)
    x = np.linspace(0, 3, 100)[:, None]
    assert (
        compare(x, np.exp(x), models={"mine": {"estimator": logged, "input": "array"}}).summary[
            "score"
        ][0]
        < 1e-9
    )


def test_a_convolutional_network_on_images_beside_a_built_in_model():
    def convolutional(meta):
        import keras

        layers = [keras.layers.Reshape((8, 8, 1)), keras.layers.Conv2D(8, 3, activation="relu")]
        head = [keras.layers.Flatten(), keras.layers.Dense(meta["n_classes_"], "softmax")]
        return keras.Sequential([keras.Input(meta["X_shape_"][1:]), *layers, *head])

    digits = load_digits()
    mine = {"keras": convolutional, "input": "array", "search": "none", "params": {"epochs": 8}}
    run = compare(digits.images, digits.target, models={"cnn": mine, "linear": {"search": "none"}})
    assert_reopens(run, digits.images, 0.88)
    with pytest.raises(bakeoff.BadInput, match=r"shape \(4, 16\); expected \(8, 8\)"):
        run.predict(digits.images.reshape(-1, 4, 16))


@pytest.mark.slow
def test_an_embedding_on_reuters_token_sequences():
    def embedding(meta):
        import keras

        layers = [keras.layers.Embedding(2_000, 32), keras.layers.GlobalAveragePooling1D()]
        return keras.Sequential(
            [keras.Input((80,)), *layers, keras.layers.Dense(meta["n_classes_"], "softmax")]
        )

    needs("reuters.npz")
    with np.load(fetch("reuters.npz"), allow_pickle=True) as stored:
        tokens, topics = np.array([[*text, *[0] * 80][:80] for text in stored["x"]]), stored["y"]
    tokens = tokens.clip(max=1_999)
    mine = {"keras": embedding, "input": "array", "params": {"epochs": 8, "learning_rate": 0.01}}
    run = compare(tokens, topics, task="classification", models={"embedding": mine}, trials=1)
    assert_reopens(run, tokens, 0.7)


def test_callbacks_can_be_set_and_searched():
    from bakeoff.models.neural.general import keras

    def network(meta):
        import keras

        return keras.Sequential(
            [keras.Input((meta["n_features_in_"],)), keras.layers.Dense(1, "sigmoid")]
        )

    # No epoch gains this much, so the patience alone decides.
    choices = [
        [keras.callbacks.EarlyStopping(min_delta=9, patience=patience)] for patience in (1, 3)
    ]
    models = {
        "set": {"keras": network, "search": "none", "params": {"callbacks": choices[1]}},
        "searched": {"keras": network, "search": "grid", "params": {"callbacks": choices}},
    }
    run = compare(ROWS, target="churn", models=models, folds=1, metric="log_loss")
    assert len(run.details["models"]["set"]["curves"]["validation loss"]) == 4
    assert run.trials["value"].nunique() == run.trials["callbacks"].nunique() == 2


def test_parameters_that_get_params_does_not_list():
    def own(estimator, **params):
        return {"estimator": estimator, "search": "grid", "params": params}

    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    models = {
        "cat": own("catboost:CatBoostClassifier", depth=[1, 3], iterations=20, **quiet),
        "light": own(
            "lightgbm:LGBMClassifier", path_smooth=[0.0, 50.0], n_estimators=20, verbose=-1
        ),
    }
    run = compare(ROWS, target="churn", models=models, folds=1, metric="log_loss")
    assert run.trials["value"].nunique() == 4, run.trials["error"].tolist()
    with pytest.raises(bakeoff.BadInput, match="Did you mean 'depth'"):
        compare(ROWS, target="churn", models={"cat": own("catboost:CatBoostClassifier", dept=3)})


@pytest.mark.slow
def test_a_library_on_the_python_path_is_imported_and_not_pickled():
    Path("site/native").mkdir(parents=True)
    Path("site/native/__init__.py").write_text(
        "import ctypes\nfrom sklearn.naive_bayes import GaussianNB\nLIBRARY = ctypes.pointer(ctypes.c_int(1))\n"
        "class Model(GaussianNB):\n"
        "    def fit(self, X, y):\n        assert LIBRARY[0]\n        return super().fit(X, y)\n"
    )
    ROWS.to_csv("rows.csv", index=False)
    Path("study.toml").write_text(
        'data = { path = "rows.csv", target = "churn" }\nmodels.own.estimator = "native:Model"'
    )
    env = os.environ | {"PYTHONPATH": os.pathsep.join(["site", os.environ.get("PYTHONPATH", "")])}
    command = "run", "study.toml", "--trials", 1, "--no-report", "--out", "run"
    done = cli(*command, env=env)
    assert done.stdout.startswith("Use own"), done.stderr
    assert "not rerun" in cli(*command, env=env).stdout
    assert cli("predict", "run", "rows.csv", "--trust", env=env).stdout.count("\n") == 301


class Talkative(Faulty):
    def fit(self, X, y):
        print("said on stdout")
        print("said on stderr", file=sys.stderr)
        os.write(1, b"said natively\n")
        if self.fault == "colours":
            raise ValueError("\x1b[1mbold\x1b[0m words")
        return super().fit(X, y)


@pytest.mark.slow
def test_a_failed_trial_keeps_its_traceback_and_output():
    faults = {"fault": ["colours", "crash", "hang", "none"]}
    models = {"own": {"estimator": Talkative(), "search": "grid", "params": faults}}
    run = compare(ROWS, target="churn", models=models, trials=4, trial_timeout=3, out="run")
    logs = {path.name: path.read_text() for path in run.logs("own")}
    assert list(logs) == ["trial-0.log", "trial-1.log", "trial-2.log"]
    for text in logs.values():
        assert all(f"said {how}" in text for how in ("on stdout", "on stderr", "natively"))
    assert 'raise ValueError("' in logs["trial-0.log"]
    assert run.trials["error"][0] == "ValueError: bold words"
    assert "3 trials of own failed" in remarks(run)[0]
    assert "run/search/own/0/trial-0.log" in remarks(run)[0]
