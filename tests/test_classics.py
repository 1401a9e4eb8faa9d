"""What each classic experiment must show, at its study's own seed."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import bakeoff
import classics
from bakeoff.data.builtin import load_builtin
from bakeoff.data.splits import make_split
from bakeoff.study import SplitSpec, read_source
from helpers import ROOT, load, needs

pytestmark = pytest.mark.classics


def run(name, report=False, **settings):
    finished = bakeoff.run(name, quiet=True, report=report, workers=2, **settings)
    assert finished.summary["error"].isna().all()
    return finished, finished.summary.set_index("model")["score"]


def figures(finished):
    return {path.name for path in (finished.path / "figures").iterdir()}


def last_loss(finished, model):
    return list(finished.details["models"][model]["curves"]["training loss"].values())[-1]


def test_counting():
    finished, scores = run("counting")
    assert scores["searched"] == 1
    assert "training rows" in finished.verdict


def test_bit_shift():
    finished, scores = run("bit-shift", report=True)
    assert scores["2x20"] == 1
    assert last_loss(finished, "2x20") < 0.01 < 0.1 < last_loss(finished, "no-hidden")
    assert {"truth-table.png", "learning-curves.png"} <= figures(finished)


def test_activations_equal_their_formulas_and_all_train():
    finished, scores = run("activations", report=True)
    assert scores["mlp"] < 0.15
    gallery = finished.details["models"]["mlp"]["activations"]
    z = 2 * np.array(gallery["x"])
    formulas = {
        "hard_sigmoid": np.clip(z / 6 + 0.5, 0, 1),
        "relu": np.maximum(z, 0),
        "sigmoid": 1 / (1 + np.exp(-z)),
        "tanh": np.tanh(z),
        "prelu": np.where(z > 0, z, z / 4),
        "bakeoff.examples:sin4": np.sin(z) ** 4,
    }
    for name, values in formulas.items():
        np.testing.assert_allclose(gallery["curves"][name], values, atol=1e-5)
    assert finished.trials["state"].tolist() == ["complete"] * 6
    assert "activations.png" in figures(finished)


def test_bump():
    finished, scores = run("bump", report=True)
    assert scores["mlp"] <= 0.10
    assert "fitted-curves.png" in figures(finished)


def test_activation_grid_agrees_with_scikit_learn():
    finished, _ = run("activation-grid")
    errors = finished.trials.set_index("activation")["value"]
    assert errors.min() <= 0.6 < errors["linear"]
    frame = load_builtin("bump", {"limit": 5, "step": 0.05}).train
    split = make_split(load(frame, target="y"), SplitSpec(folds=3), 0)
    train, folds = frame.iloc[split.train], [(fold.train, fold.valid) for fold in split.folds]
    params = read_source("activation-grid")[0]["models"]["mlp"]["params"]
    grid = {"activation": params.pop("activation")}
    search = GridSearchCV(
        bakeoff.KerasMLPRegressor(**params, random_state=0),
        grid,
        cv=folds,
        scoring="neg_mean_absolute_error",
    )
    search.fit(train[["x0"]], train["y"])
    # Ours pools the folds' rows and scikit-learn averages the folds, whose sizes differ by one.
    np.testing.assert_allclose(-search.cv_results_["mean_test_score"], errors, rtol=0.01)
    assert search.best_params_["activation"] == errors.idxmin()


@pytest.mark.parametrize("rule", [30, 110])
def test_rule_table(rule):
    assert run("rule-table", options={"rule": rule})[1]["searched"] == 1


def test_automaton():
    finished, scores = run("automaton", report=True)
    assert scores["wide"] >= 0.999
    assert "error-map.png" in figures(finished)


def test_perceptron():
    finished, scores = run("perceptron", report=True)
    assert scores["step"] == scores["sigmoid"] == 1
    by_pass = list(finished.details["models"]["step"]["training_score"].values())
    assert by_pass[0] < by_pass[-1] == 1


def test_the_table_of_make_classics_leaves_out_the_blend(monkeypatch):
    finished = bakeoff.run("diabetes", models="linear,xgboost", trials=1, quiet=True)
    monkeypatch.setattr(bakeoff, "run", lambda *_, **__: finished)
    monkeypatch.setattr(classics, "GALLERY", ROOT / classics.GALLERY)
    assert "blend" in finished.summary["model"].tolist()
    assert classics.measure("diabetes")["model"].tolist() == ["linear", "xgboost"]


def test_pima():
    needs("pima-indians-diabetes.data.csv")
    finished, scores = run("pima")
    tuned = finished.summary.query("model != 'recipe'")
    assert (tuned["score"] >= 0.74).all()
    assert (tuned["roc_auc"] >= 0.80).all()
    assert scores["recipe"] > 0.6


@pytest.mark.parametrize(("name", "least"), [("linear", 0.95), ("moons", 0.99), ("saturn", 0.99)])
def test_the_ladder(name, least):
    finished, scores = run(name)
    assert scores["mlp"] >= least
    assert name == "linear" or scores["1024-512-128"] > scores["softmax"] + 0.03
    assert all(model["surface"] for model in finished.details["models"].values())


@pytest.mark.parametrize(("name", "least"), [("linear", 0.95), ("moons", 0.99), ("saturn", 0.99)])
def test_the_ladders_published_points(name, least):
    path = Path(os.environ.get("BAKEOFF_DATA", "."), "plane", f"{name}.csv")
    if not path.exists():
        pytest.skip(f"{path} is not at hand")
    points = pd.read_csv(path, names=["y", "a", "b"]).query("y < 2")
    finished = bakeoff.compare(
        points,
        target="y",
        models="mlp",
        trials=3,
        test=0.3,
        folds=1,
        report=False,
        quiet=True,
        workers=2,
    )
    assert finished.summary["score"][0] >= least


def test_half_plane():
    finished, scores = run("half-plane", report=True)
    assert scores["unit"] >= 0.97
    assert {"boundary-unit.gif", "training-score.png", "learning-curves.png"} <= figures(finished)


def test_first_neuron_reaches_the_published_weights():
    from bakeoff.models.keras_file import read_keras

    finished, _ = run("first-neuron")
    published = {"sigmoid": [7.26283, -0.21615, -3.41703], "relu": [1.01784, 0, -0.01784]}
    for name, weights in published.items():
        (kernel,) = read_keras(finished.path / "models" / name / "member-0.keras").weights
        np.testing.assert_allclose(kernel.ravel(), weights, atol=1e-3)


def test_seven_segment():
    one_hot, scores = run("seven-segment")
    assert scores["sgd-batch-1"] == scores["adam"] == 1
    assert last_loss(one_hot, "sgd-batch-1") < last_loss(one_hot, "sgd")
    assert scores["sgd-relu"] <= scores["sgd"]
    assert run("seven-segment-bits")[1]["adam"] == 1


def test_xor():
    scores = run("xor")[1]
    assert scores["no-hidden"] <= 0.75
    assert scores["one-hidden"] == 1


@pytest.mark.scores
def test_reuters_classic():
    needs("reuters.npz")
    assert run("reuters-classic")[1].tolist() == pytest.approx([0.7858, 0.80], abs=0.015)
