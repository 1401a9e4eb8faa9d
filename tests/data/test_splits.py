import numpy as np
import pandas as pd
import pytest

from bakeoff.data.giveaways import giveaway_notes
from bakeoff.data.splits import make_split
from bakeoff.study import SplitSpec
from helpers import churn_table, load


def every_cut(split):
    """(learned, held) for the test split, each fold, and each fold's early stopping."""
    yield split.train, split.test
    for fold in (*split.folds, split.whole):
        learned = split.train[fold.train]
        yield learned, split.train[fold.valid]
        yield learned[~fold.stopping], learned[fold.stopping]


@pytest.mark.parametrize("seed", range(10))
def test_groups_and_equal_texts_stay_on_one_side(seed):
    rng = np.random.default_rng(seed)
    texts = np.array([f"a note about case {at}" for at in rng.integers(2_000, size=300)])
    frame = churn_table(seed=seed).assign(
        shop=rng.integers(120, size=300), note=texts, by=[f"Ann L{at}" for at in range(300)]
    )
    split = make_split(load(frame, target="churn", group="shop"), SplitSpec(), seed)
    for learned, held in every_cut(split):
        for column in ("shop", "note"):
            assert not set(frame[column].iloc[learned]) & set(frame[column].iloc[held])
    assert sorted([*split.train, *split.test]) == list(range(300))


def test_time_never_runs_backwards():
    frame = churn_table()
    for learned, held in every_cut(
        make_split(load(frame, target="churn", time="joined"), SplitSpec(), 0)
    ):
        assert (
            not len(held) or frame["joined"].iloc[learned].max() < frame["joined"].iloc[held].min()
        )


@pytest.mark.parametrize("seed", range(5))
def test_classes_keep_their_shares_and_tiny_ones_are_always_learned(seed):
    labels = np.array(["a"] * 247 + ["b"] * 50 + ["two"] * 2 + ["one"])
    split = make_split(load(churn_table().assign(churn=labels), target="churn"), SplitSpec(), seed)
    assert (len(split.test), (labels[split.test] == "b").sum()) == (60, 10)
    assert all(len(set(labels[learned])) == 4 for learned, _ in every_cut(split))


def test_large_data_gets_a_holdout_and_a_screening_sample():
    split = make_split(
        load(np.random.default_rng(0).random((8_000, 2)), np.arange(8_000) % 2), SplitSpec(), 0
    )
    (fold,) = split.folds
    assert set(split.screen.train) < set(fold.train)


def test_a_column_that_gives_the_target_away_is_pointed_out():
    frame = churn_table()
    frame = frame.assign(
        refund=pd.Series(np.random.default_rng(0).random(300)) + 5 * (frame["churn"] == "Yes")
    )
    (note,) = giveaway_notes(load(frame, target="churn"), np.arange(300))
    assert "'refund'" in note
