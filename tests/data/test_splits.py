import numpy as np
import pandas as pd
import pytest

from bakeoff import BadInput
from bakeoff.data.splits import make_split
from bakeoff.study import SplitSpec
from helpers import churn_table, compare, load


def every_cut(split):
    """(learned, held) for the test split, each fold, and each fold's early stopping."""
    yield split.train, split.test
    yield split.train[~split.stopping], split.train[split.stopping]
    for fold in split.folds:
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
        load(np.random.default_rng(0).random((80_000, 2)), np.arange(80_000) % 2), SplitSpec(), 0
    )
    (fold,) = split.folds
    assert set(split.screen.train) < set(fold.train)


def grouped(sizes, rng, rates=None):
    shop = np.repeat(np.arange(len(sizes)), sizes)
    rates = np.full(len(sizes), 0.3) if rates is None else rates
    y = rng.random(len(shop)) < rates[shop]
    return pd.DataFrame({"x": rng.normal(size=len(shop)), "shop": shop, "y": y})


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", ["one large group", "skewed sizes", "a class a group"])
def test_groups_leave_the_test_rows_their_share_and_class_mix(kind, seed):
    rng = np.random.default_rng(seed)
    frame = {
        "one large group": lambda: grouped([450] + [5] * 110, rng),
        "skewed sizes": lambda: grouped(np.ceil(rng.lognormal(2, 1.3, 60)).astype(int), rng),
        "a class a group": lambda: grouped(rng.integers(5, 40, 50), rng, np.arange(50) % 4 == 0),
    }[kind]()
    split = make_split(load(frame, target="y", group="shop"), SplitSpec(), seed)
    assert len(split.test) / len(frame) == pytest.approx(0.2, abs=0.021)
    assert frame["y"][split.test].mean() == pytest.approx(frame["y"].mean(), abs=0.07)
    assert not set(frame["shop"][split.test]) & set(frame["shop"][split.train])
    assert (len(split.folds), "asked for" in split.description) == (5, False)


def test_a_group_that_prevents_the_share_is_named_with_the_figures():
    frame = grouped([920] + [8] * 10, np.random.default_rng(0))
    split = make_split(load(frame, target="y", group="shop"), SplitSpec(), 0)
    assert f"are {len(split.test) / 1_000:.1%} of all, where 20.0% was asked" in split.description
    assert "the largest group has 920 of the 1,000 rows" in split.description
    assert len(split.folds) > 1


def test_given_test_rows_must_be_other_groups_and_later():
    frame = churn_table().assign(shop=[f"Shop {at // 10}" for at in range(300)], day=range(300))
    train, test = frame[:200], frame[200:]
    run = compare(train, test=test, target="churn", group="shop", time="day")
    assert len(run.predictions) == 100
    with pytest.raises(BadInput, match=r"1 of the test rows' 1 groups .* such as 'Shop 3'"):
        compare(train, test=test.assign(shop="SHOP 3"), target="churn", group="shop")
    with pytest.raises(BadInput, match=r"1 of the 100 test rows are not later .* data row 0"):
        compare(train, test=test.assign(day=test["day"] - 1), target="churn", time="day")
