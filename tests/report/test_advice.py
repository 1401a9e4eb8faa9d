"""What the report claims: which model to use, what was exported, and which words matter."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import recall_score

import bakeoff
from bakeoff.data.builtin import REUTERS_TOPICS, reuters
from bakeoff.report import search_figures
from bakeoff.report.recipe import study_block
from bakeoff.report.tables import class_scores
from helpers import churn_table, compare, needs

SMALL = {
    "mlp": {"params": {"epochs": 4, "layers": [[8, 4]]}},
    "xgboost": {},
    "linear": {"ensemble": False},
}


@pytest.mark.parametrize("folds", [None, 1], ids=["bags", "refits"])
@pytest.mark.slow
def test_the_pasted_blocks_fit_the_exported_models_again(folds):
    settings = {"target": "churn", "metric": "f1", "seed": 3}
    run = compare(churn_table(), models=SMALL, trials=3, folds=folds, **settings)
    assert run.advice.startswith(f"Use {'the blend' if run.best == 'blend' else run.best}, because")
    pasted = tomllib.loads("".join(study_block(run, name) for name in run.summary["model"]))[
        "models"
    ]
    again = compare(churn_table(), models=pasted, **settings)
    assert again.trials.empty
    expected = run.predictions.replace({"model": {"blend": "fixed-blend"}})
    pd.testing.assert_frame_equal(again.predictions, expected, rtol=1e-4, atol=1e-6)


def test_words_in_a_users_texts_are_named_with_their_direction():
    rng = np.random.default_rng(0)
    filler, is_spam = (
        [" ".join(rng.choice([f"w{at}" for at in range(40)], 6)) for _ in range(300)],
        rng.random(300) < 0.3,
    )
    texts = [f"{text} prize" if spam else text for text, spam in zip(filler, is_spam, strict=True)]
    run = compare(pd.DataFrame({"text": texts, "spam": is_spam}), target="spam", report=True)
    words = run.details["models"]["linear"]["words"]
    assert max(words["losses"], key=words["losses"].get) == "prize"
    assert words["effects"]["prize"] == [1, 1]


@pytest.mark.slow
def test_the_shown_reuters_words_are_those_of_a_full_permutation():
    from bakeoff.models.neural.network import keras

    needs("reuters.npz")
    needs("reuters_word_index.json")
    assert keras.datasets.reuters.get_label_names() == REUTERS_TOPICS
    run = bakeoff.run("reuters", models="linear", trials=1, quiet=True)
    source, model = reuters(), run.estimator()
    X, y = source.test.tocsc(), source.test_y.to_numpy()
    # The same shuffle as the report's, so that only its choice of candidates is on trial.
    rng = np.random.default_rng(0)
    order = [rng.permutation(len(y)) for _ in range(2)][1]
    dense, right, full = X.toarray(), model.predict(X.tocsr()) == y, {}
    for at, word in enumerate(source.column_names):
        rows = np.flatnonzero(dense[order, at] != dense[:, at])
        changed = dense[rows]
        changed[:, at] = dense[order[rows], at]
        full[word] = (
            right[rows].sum() - (model.predict(changed) == y[rows]).sum() if len(rows) else 0
        )
    shown = pd.Series(run.details["models"]["linear"]["words"]["losses"]).nlargest(10).index
    assert len({*shown} & {*pd.Series(full).nlargest(10, keep="all").index}) >= 9
    assert {"oil", "sugar", "coffee"} <= {*shown}


def test_class_scores_are_weighted_and_of_the_saved_model():
    rows = churn_table()
    rows["w"] = np.random.default_rng(0).lognormal(size=len(rows))
    run = compare(rows, target="churn", weight="w", repeats=2, models="linear,forest", trials=1)
    first, table = run.predictions_of(run.best), class_scores(run).set_index("class")
    expected = recall_score(
        first["truth"], first["prediction"], pos_label="Yes", sample_weight=first["weight"]
    )
    assert (table["recall"]["Yes"], table["rows"].sum()) == (f"{expected:.2f}", len(first))


def test_values_whose_names_begin_alike_keep_their_own_places(monkeypatch):
    class Named(DummyClassifier):
        def __init__(self, name=""):
            super().__init__()
            self.name = name

    names = [f"a name that is too long to show, {at}" for at in range(3)]
    grid = {"estimator": Named(), "search": "grid", "params": {"name": names}}
    run = compare(churn_table(), target="churn", models={"own": grid}, trials=3, folds=1)
    monkeypatch.setattr(search_figures, "picture", lambda *parts: parts[-1])
    (figure,) = search_figures.parameter_effects(run)
    assert sorted(figure.axes[0].collections[0].get_offsets()[:, 0]) == [0, 1, 2]
