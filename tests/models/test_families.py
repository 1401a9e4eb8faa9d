"""The built-in tree families, and families that others add."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier

import bakeoff
from bakeoff.models.ensemble import Ensemble, SavedPipeline, ensemble_files
from bakeoff.models.families.forest import Trees
from helpers import churn_table, cli, compare

ONE = {"ensemble": False}
NEW = {
    "lightgbm": ONE | {"params": {"n_estimators": 80}},
    "catboost": ONE | {"params": {"iterations": 80}},
    "forest": ONE | {"params": {"n_estimators": 30}},
}


def tables():
    rng, frame = np.random.default_rng(0), churn_table(400).drop(columns="id")
    X, labels = make_multilabel_classification(400, n_classes=3, random_state=0)
    topic = np.arange(400) % 3
    words = sparse.csr_array(rng.poisson(0.05 + 0.6 * (np.arange(700) % 60 == topic[:, None])))
    numbers = pd.DataFrame(
        {"a": frame["age"] * 1e3, "b": (frame["plan"] == "pro") + frame["age"] / 99}
    )
    inputs = frame.drop(columns="churn")
    return {
        "binary": (inputs, frame["churn"], {"weight": rng.uniform(0.5, 2, 400)}, "accuracy", 0.75),
        "multiclass": (inputs, frame["age"].to_numpy() // 25 * 7, {}, "accuracy", 0.85),
        "multilabel": (X, labels, {}, "cell_accuracy", 0.75),
        "regression": (inputs, numbers["b"], {}, "r2", 0.9),
        "several targets": (inputs, numbers, {}, "r2", 0.9),
        "sparse": (words, topic, {}, "accuracy", 0.75),
    }


@pytest.mark.parametrize("kind", tables())
def test_every_task_is_learned_and_reopened_without_a_pickle(kind):
    X, y, settings, metric, least = tables()[kind]
    run = compare(X, y, models=NEW, trials=1, folds=1, out="run", **settings)
    assert (run.summary[metric] > least).all(), run.summary[[metric, "error"]].to_dict()
    assert not [*Path("run").rglob("*.pkl"), *Path().glob("catboost_info")]
    for name, stored in run.predictions.groupby("model"):
        again = bakeoff.load("run").predict(X, name).iloc[stored["row"]]
        pd.testing.assert_frame_equal(
            again.set_axis(stored.index), stored[again.columns], check_dtype=False
        )


def test_categories_are_native_and_an_unseen_one_gets_an_answer():
    rng = np.random.default_rng(0)
    shop = rng.integers(60, size=3_000)
    frame = pd.DataFrame({"x": rng.normal(size=3_000), "shop": [f"s{at}" for at in shop]})
    run = compare(
        frame,
        rng.permutation(60)[shop] < 30,
        models={name: NEW[name] for name in ("lightgbm", "catboost")},
        trials=1,
        folds=1,
    )
    assert (run.summary["score"] > 0.97).all()
    lightgbm, catboost = (
        Ensemble.load(run.path / "models" / name, False).members[0] for name in run.summary["model"]
    )
    assert lightgbm.model[0].dump_model()["tree_info"][0]["tree_structure"]["decision_type"] == "=="
    assert catboost.model.get_cat_feature_indices() == [1]
    for name in run.summary["model"]:
        assert run.predict({"x": [0, 0], "shop": ["new", None]}, name).notna().all(axis=None)


@pytest.mark.parametrize(
    ("name", "rounds"), [("lightgbm", "n_estimators"), ("catboost", "iterations")]
)
def test_early_stopping_sets_the_rounds_of_the_final_fit(name, rounds):
    params = {"depth": 3} if name == "catboost" else {"num_leaves": 4}
    run = compare(
        churn_table(), target="churn", models={name: {"params": params}}, trials=1, folds=2
    )
    member = run.details["models"][name]["members"][0]["params"]
    assert member.items() >= (params | {"early_stopping": False}).items()
    assert 1 < member[rounds] < 1_000


@pytest.mark.parametrize("seed", range(4))
def test_a_forest_as_arrays_predicts_as_scikit_learn_does(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 5)).round(1).astype(np.float32)
    X[rng.random(X.shape) < 0.1] = np.nan
    y = rng.normal(size=(200, 2)) if seed % 2 else rng.integers(3, size=200)
    forest = (ExtraTreesRegressor if seed % 2 else RandomForestClassifier)(9, random_state=0).fit(
        X[:200], y
    )
    expected = forest.predict(X) if seed % 2 else forest.predict_proba(X)
    np.testing.assert_allclose(Trees.of(forest, expected[0]).mean(X), expected, atol=1e-12)


def test_an_ensemble_may_mix_families(churn_run):
    schema = churn_run.schema
    rows = schema.features(churn_table(), schema.style)
    members = [
        Ensemble.load(churn_run.path / "models" / name, False).members[0]
        for name in ("xgboost", "linear")
    ]
    mixed = Ensemble.from_files(ensemble_files(list(map(SavedPipeline.of, members)), [3, 1], 0.5))
    np.testing.assert_allclose(
        mixed.predict(rows), 0.75 * members[0].predict(rows) + 0.25 * members[1].predict(rows)
    )


FAMILY = """
import json
import numpy as np
import bakeoff

class Centroids(bakeoff.ModelFamily):
    tasks = ("binary", "multiclass")
    suffix = ".json"

    def space(self, data):
        return {"sharpness": {"low": 0.1, "high": 10.0, "log": True}}

    def portfolio(self, data):
        return [{"sharpness": 0.5}]

    def fit(self, params, data):
        centres = [data.X[data.y == label].mean(axis=0).tolist() for label in range(data.outputs)]
        return {"centres": centres, **params}

    def predict(self, model, X, task):
        distances = ((X[:, None] - np.array(model["centres"])) ** 2).sum(axis=2)
        weights = np.exp(-model["sharpness"] * (distances - distances.min(axis=1, keepdims=True)))
        return weights / weights.sum(axis=1, keepdims=True)

    def save(self, model, path):
        path.write_text(json.dumps(model))

    def load(self, path):
        return json.loads(path.read_text())
"""


@pytest.mark.slow
def test_a_family_of_another_package_is_found_by_its_entry_point():
    Path("site/centroids-1.0.dist-info").mkdir(parents=True)
    Path("site/centroids.py").write_text(FAMILY)
    for name, text in {
        "METADATA": "Name: centroids\nVersion: 1.0\n",
        "RECORD": "centroids.py,,\n",
        "entry_points.txt": "[bakeoff.families]\nnearest = centroids:Centroids\n",
    }.items():
        Path("site/centroids-1.0.dist-info", name).write_text(text)
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join(
            [str(Path("site").absolute()), os.environ.get("PYTHONPATH", "")]
        )
    }
    churn_table().to_csv("rows.csv", index=False)
    command = ["rows.csv", "--target", "churn", "--models", "nearest", "--trials", 3, "--no-report"]
    assert cli("run", *command, "--out", "run", env=env).stdout.startswith("Use nearest")
    assert bakeoff.load("run").trials["sharpness"][0] == 0.5
    assert cli("predict", "run", "rows.csv", env=env).stdout.count("\n") == 301
    with pytest.raises(bakeoff.BadInput, match="unknown model family 'nearest'"):
        bakeoff.load("run").predict("rows.csv")


def test_a_family_beside_a_study_travels_with_its_model():
    Path("mine.py").write_text(FAMILY)
    churn_table().to_csv("rows.csv", index=False)
    study = 'data = { path = "rows.csv", target = "%s" }\n[models.near]\nfamily = "mine:Centroids"\nsearch = "%s"'
    settings = {"trials": 2, "quiet": True, "report": False, "workers": 2}
    Path("age.toml").write_text(study % ("charge", "tpe"))
    with pytest.raises(bakeoff.BadInput, match="supports only binary, multiclass"):
        bakeoff.run("age.toml", **settings)
    Path("study.toml").write_text(study % ("churn", "none"))
    run = bakeoff.run("study.toml", out="run", **settings)
    assert json.loads(Path("run/models/near/member-0.model.json").read_text())["sharpness"] == 0.5
    assert not bakeoff.run("study.toml", out="run", **settings).was_rerun
    Path("mine.py").write_text(FAMILY.replace("0.5", "0.7"))
    with pytest.raises(bakeoff.BadInput, match="the code of near differs"):
        bakeoff.run("study.toml", out="run", **settings)
    Path("mine.py").unlink()
    assert "--trust" in cli("predict", "run", "rows.csv").stderr
    assert cli("predict", "run", "rows.csv", "--trust").stdout.count("\n") == 301
    assert run.summary["score"][0] > 0.7
    compare("rows.csv", target="churn", out="run", fresh=True)
    assert not Path("run/models/near").exists()


def test_catboost_copes_with_trees_that_found_no_column():
    X = np.random.default_rng(0).random((300, 2))
    run = compare(
        X, X[:, 0] // 0.34, models={"catboost": ONE | {"params": {"rsm": 0.15}}}, trials=1, folds=1
    )
    assert run.summary["score"][0] > 0.9
