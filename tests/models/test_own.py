import importlib
import os
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import bakeoff
from bakeoff.models.user_code import UserCode
from helpers import churn_table, cli, compare

STUDY = """
trials = 2
[data]
path = "rows.csv"
target = "churn"
[split]
folds = 2
[models.trees]
estimator = "bakeoff.examples:extra_trees"
params = { n_estimators = 10, max_features = { low = 0.3, high = 1.0 } }
[models.residual]
keras = "bakeoff.examples:residual_network"
params = { units = [8, 16], blocks = 1, epochs = 20, learning_rate = 0.02 }
[models.mine]
estimator = "my_models:Mine"
[models.wavy]
kind = "mlp"
search = "none"
params = { activation = "my_models:wavy", learning_rate = 0.02, depth = 1 }
"""
MODULE = """
from sklearn.naive_bayes import GaussianNB
class Mine(GaussianNB):
    pass
def wavy(x):
    import keras
    return keras.ops.sin(x)
"""


@pytest.mark.slow
def test_own_models_need_trust_but_not_their_source():
    Path("study").mkdir()
    churn_table().to_csv("study/rows.csv", index=False)
    Path("study/own.toml").write_text(STUDY)
    Path("study/my_models.py").write_text(MODULE)
    run = bakeoff.run("study/own.toml", out="run", report=False, quiet=True, workers=2)
    assert (run.summary["score"] > 0.7).all(), run.summary["error"].tolist()
    Path("study/my_models.py").unlink()
    for name in run.summary["model"]:
        with pytest.raises(bakeoff.BadInput, match="--trust"):
            bakeoff.load("run").predict("study/rows.csv", name)
        stored = run.predictions.query("model == @name")
        again = bakeoff.load("run", trust=True).predict("study/rows.csv", name).iloc[stored["row"]]
        np.testing.assert_allclose(again["proba_Yes"], stored["proba_Yes"], atol=1e-5)
    assert (
        cli("predict", "run", "study/rows.csv", "--model", "mine", "--trust").stdout.count("\n")
        == 301
    )


@pytest.mark.slow
def test_tensorflow_is_silent_when_the_users_module_imports_it():
    churn_table().to_csv("rows.csv", index=False)
    Path("nets.py").write_text(
        "import keras\ndef net(meta):\n    return keras.Sequential("
        "[keras.Input((meta['n_features_in_'],)), keras.layers.Dense(1, 'sigmoid')])\n"
    )
    Path("own.toml").write_text(
        'data = { path = "rows.csv", target = "churn" }\nsplit = { folds = 1 }\n'
        'models.net = { keras = "nets:net", search = "none", params = { epochs = 1 } }\n'
    )
    # As TensorFlow sets it by itself on some processors, and then announces.
    fresh = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1"}
    fresh.pop("TF_CPP_MIN_LOG_LEVEL", None)
    ran = cli("run", "own.toml", "--out", "run", "--no-report", "--workers", 1, env=fresh)
    assert ran.returncode == 0
    assert "net: " in ran.stderr
    assert not re.search("absl|oneDNN|tensorflow", ran.stderr, re.IGNORECASE)
    predicted = cli("predict", "run", "rows.csv", "--trust", env=fresh)
    assert (predicted.returncode, predicted.stderr) == (0, "")


def test_estimator_objects_with_and_without_probabilities():
    models = {
        "svm": LinearSVC(),
        "near": {"estimator": KNeighborsClassifier(), "params": {"n_neighbors": [5, 15]}},
    }
    run = compare(churn_table(), target="churn", models=models, trials=5, metric="roc_auc")
    assert run.summary["trials"].tolist() == [1, 2, 0]
    assert (run.summary["score"] > 0.8).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"kind": "mlp", "params": {"activation": lambda x: x}}, "has a name"),
        ({"estimator": LinearSVC(), "params": {"C": [1, 1.0]}}, "unlike the others"),
        ({"estimator": "nowhere:Model"}, "cannot be imported"),
        ({"estimator": RandomForestRegressor()}, "cannot do classification"),
        (
            {"estimator": LinearSVC(), "params": {"penalti": "l2"}},
            "models.own.params.penalti.*penalty",
        ),
    ],
)
def test_a_wrong_model_is_refused_before_training(model, message):
    with pytest.raises(bakeoff.BadInput, match=message):
        compare(churn_table(), target="churn", models={"own": model})
    assert not Path("results").exists()


def test_the_digest_follows_the_code_that_is_used_and_no_other():
    def digest(module, source):
        Path(f"{module}.py").write_text(source)
        importlib.invalidate_caches()
        return UserCode.find(f"{module}:model", Path.cwd()).digest

    source = (
        "from sklearn.preprocessing import FunctionTransformer as F\n"
        "K = 2\ndef twice(x):\n    return K * x\nmodel = F(twice, validate=True)\n"
    )
    changes = [
        ("K = 2", "K = 3"),
        ("K * x", "K + x"),
        ("True", "False"),
        ("K = 2", "K = 2\ndef unused(): ..."),
    ]
    first = digest("edit", source)
    same = [
        digest(f"edit{at}", source.replace(*change)) == first for at, change in enumerate(changes)
    ]
    assert same == [False, False, False, True]


def test_a_model_that_gives_logits_gets_real_probabilities():
    def build(meta):
        import keras

        model = keras.Sequential([keras.Input((meta["n_features_in_"],)), keras.layers.Dense(1)])
        model.compile(
            keras.optimizers.Adam(0.05), keras.losses.BinaryCrossentropy(from_logits=True)
        )
        return model

    run = compare(churn_table(), target="churn", models={"own": build}, folds=2, metric="log_loss")
    assert run.summary["score"][0] < 0.4
    assert run.predictions["proba_Yes"].is_unique
