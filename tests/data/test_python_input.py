"""The ways in which people hand over data in Python."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from bakeoff import BadInput
from helpers import churn_table, compare

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(200, 3)))
Y = (X[0] > 0).astype(int).rename("y")


@pytest.mark.parametrize("trained", [[0, 1, 2], [2, 0, 1]])
@pytest.mark.parametrize("given", [[0, 1, 2], [1, 2, 0]])
def test_columns_that_are_named_by_integers_match_by_name(trained, given):
    run = compare(X[trained], Y)
    assert (run.predict(X[given])["prediction"] == Y).mean() > 0.95
    assert (run.predict(X[trained].to_numpy())["prediction"] == Y).mean() > 0.95


def test_an_index_in_another_order_is_refused():
    shuffled = X.sample(frac=1, random_state=0)
    with pytest.raises(
        BadInput, match=r"y has the index of X in another order. Give y.loc\[X.index\]"
    ):
        compare(shuffled, Y)
    with pytest.raises(BadInput, match="weight has the index of X in another order"):
        compare(shuffled, Y.loc[shuffled.index], weight=Y + 1)
    assert compare(shuffled, Y.loc[shuffled.index]).summary["score"][0] > 0.9


def test_a_separate_y_follows_a_file_with_empty_rows():
    Path("rows.csv").write_text(X.add_prefix("x").to_csv(index=False).replace("\n", "\n\n", 3))
    assert compare("rows.csv", Y.to_numpy()).summary["score"][0] > 0.9


def test_a_one_hot_y_is_multiclass():
    labels = pd.cut(X[0], [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"])
    for y, classes in (
        (pd.get_dummies(labels), {"low", "mid", "high"}),
        (np.eye(3)[labels.cat.codes], {0, 1, 2}),
    ):
        run = compare(X[:150], y[:150], test=(X[150:], y[150:]))
        assert (run.target.task, set(run.target.classes[0])) == ("multiclass", classes)
        assert run.summary["score"][0] > 0.85


@pytest.mark.parametrize("form", [lambda frame: frame, np.asarray, sparse.csr_array])
def test_groups_times_and_weights_as_arrays(form):
    group, weight = np.arange(200) // 10, np.arange(200) % 3 + 1
    run = compare(form(X), Y, group=group, time=list(range(200)), weight=weight)
    rows = run.predictions
    assert rows["row"].tolist() == list(range(160, 200))
    assert (rows["group"].astype(int).tolist(), rows["weight"].tolist()) == (
        group[160:].tolist(),
        weight[160:].tolist(),
    )
    assert len(run.predict(form(X))) == 200


def test_a_named_index_is_a_time_or_a_group():
    days = pd.date_range("2024", periods=200, name="day")[::-1]
    run = compare(X.assign(y=Y).set_axis(days), target="y", time="day")
    assert run.predictions["row"].tolist() == list(range(40))
    assert len(run.predict(X)) == 200


def test_a_dictionary_or_a_series_is_one_row():
    frame = churn_table()
    run = compare(frame, target="churn")
    expected = run.predict(frame[5:6])
    pd.testing.assert_frame_equal(run.predict(frame.loc[5]), expected)
    pd.testing.assert_frame_equal(
        run.predict(frame.loc[5].to_dict()), expected.reset_index(drop=True)
    )


def test_predictions_from_a_file_equal_the_labels_that_pandas_reads():
    X.add_prefix("x").assign(y=Y).to_csv("rows.csv", index=False)
    run, frame = compare("rows.csv", target="y"), pd.read_csv("rows.csv")
    assert (run.predict(frame)["prediction"] == frame["y"]).mean() > 0.95
    assert run.predictions["truth"].tolist() == Y[run.predictions["row"]].tolist()
