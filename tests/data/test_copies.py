"""Copies stay on one side, ordinary repeats are spread, and so the test score holds on new rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from bakeoff.data.splits import make_split
from bakeoff.study import SplitSpec
from helpers import compare, load


def notes(rng, rows):
    return np.array([f"a note about order {at}" for at in rng.choice(10**6, rows, False)], object)


def one_hot(rng, rows, levels, variables):
    return np.hstack([np.eye(levels)[rng.integers(levels, size=rows)] for _ in range(variables)])


ORIGINALS = {
    "numbers": lambda rng: pd.DataFrame(rng.normal(size=(200, 5)).round(2)),
    "one number": lambda rng: pd.DataFrame(rng.normal(size=200)),
    "categories": lambda rng: pd.DataFrame(rng.choice(list("abcde"), (200, 8))),
    "flags": lambda rng: pd.DataFrame(rng.integers(2, size=(200, 20))),
    "texts": lambda rng: pd.DataFrame(notes(rng, 200)),
    "word counts": lambda rng: pd.DataFrame(rng.poisson(0.1, (200, 150))),
}


@pytest.mark.parametrize("times", [2, 3, 12])
@pytest.mark.parametrize("kind", ORIGINALS)
def test_copies_stay_on_one_side_of_every_split(kind, times):
    rng = np.random.default_rng(times)
    origin = rng.permutation(np.repeat(np.arange(200), times))
    X, y = ORIGINALS[kind](rng).iloc[origin], rng.integers(2, size=200)[origin]
    X = sparse.csr_array(X) if kind == "word counts" else X.assign(id=np.arange(len(X)) + 500)
    split = make_split(load(X, y), SplitSpec(), 0)
    assert not set(origin[split.train]) & set(origin[split.test])
    for fold in split.folds:
        learned = origin[split.train[fold.train]]
        assert not set(learned) & set(origin[split.train[fold.valid]])
        assert not set(learned[fold.stopping]) & set(learned[~fold.stopping])
    assert len(split.test) / len(y) == pytest.approx(0.2, abs=0.02)
    assert len(np.unique(load(X, y, copies="mixed").units)) == len(y)


def test_an_oversampled_class_is_copies():
    rng = np.random.default_rng(0)
    origin = np.append(np.arange(20, 520), np.repeat(np.arange(20), 25))
    dataset = load(rng.normal(size=(520, 4))[origin], origin < 20)
    assert len(np.unique(dataset.units)) == 520


PATTERNS = {
    "a filler text": lambda rng: np.where(rng.random(1_500) < 0.5, "No comment", notes(rng, 1_500)),
    "canned texts": lambda rng: np.append(notes(rng, 10).repeat(20), notes(rng, 1_300)),
    "one category": lambda rng: [f"k{at}" for at in rng.integers(400, size=1_500)],
    "whole numbers": lambda rng: rng.integers(12, size=(1_500, 3)),
    "dense one-hot": lambda rng: one_hot(rng, 1_500, 6, 5),
    "sparse one-hot": lambda rng: sparse.csr_array(one_hot(rng, 1_500, 8, 1)),
    "wide sparse one-hot": lambda rng: sparse.csr_array(one_hot(rng, 1_500, 400, 1)),
    "several sparse one-hots": lambda rng: sparse.csr_array(one_hot(rng, 1_500, 6, 5)),
    "a product's measures": lambda rng: rng.normal(size=(50, 4))[rng.integers(50, size=1_500)],
    "blank rows": lambda rng: rng.normal(size=(1_500, 6)) * (rng.random((1_500, 1)) < 0.97),
}


@pytest.mark.parametrize("kind", PATTERNS)
def test_values_and_patterns_that_rows_share_by_nature_are_spread(kind):
    rng = np.random.default_rng(0)
    dataset = load(PATTERNS[kind](rng), rng.integers(2, size=1_500))
    assert len(np.unique(dataset.units)) == 1_500


def test_given_test_rows_do_not_sway_the_folds():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 3))).assign(y=rng.integers(2, size=300))
    twins, others = (
        compare(frame[:200], test=test, target="y") for test in (frame[:100], frame[200:])
    )
    assert twins.trials["value"].tolist() == others.trials["value"].tolist()


def test_random_labels_on_copied_rows_give_no_winner_and_a_wide_interval():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(150, 6))).assign(y=rng.choice(["p", "q"], 150))
    run = compare(pd.concat([frame] * 3), target="y", models="linear,xgboost", trials=1)
    assert run.verdict.startswith("It is too close to call")
    assert (run.summary["score"] < 0.7).all()
    # As for 30 rows, and not for 90.
    assert (run.summary["ci_high"] - run.summary["ci_low"] > 0.28).all()


@pytest.mark.parametrize("share", [0.5, 0.85])
def test_a_filler_text_reaches_the_test_rows_and_the_other_texts_are_learned(share):
    rng = np.random.default_rng(0)
    y, filler = rng.random(1_000) < 0.5, rng.random(1_000) < share
    own = notes(rng, 1_000) + np.where(y, " angry", " happy")
    frame = pd.DataFrame(
        {"age": rng.normal(size=1_000), "comment": np.where(filler, "No comment", own)}
    )
    run = compare(frame, y)
    assert filler[run.predictions["row"]].mean() == pytest.approx(share, abs=0.08)
    assert run.summary["score"][0] == pytest.approx(1 - share / 2, abs=0.08)
    assert run.schema.inputs[1].kind == "text"


def test_a_repeated_table_is_copies_even_if_its_values_are_few():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers([60, 2, 3, 2], size=(400, 4)), columns=list("abcy"))
    units = load(pd.concat([rows] * 3).sample(frac=1, random_state=0), target="y").rows.units
    assert set(np.unique(units, return_counts=True)[1]) == {3}
