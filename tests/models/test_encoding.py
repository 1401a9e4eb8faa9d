import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from bakeoff.models.encoding import Encoder
from helpers import compare, load

rng = np.random.default_rng(0)


def test_target_means_do_not_leak_a_rows_own_target():
    frame = pd.DataFrame(
        {
            "shop": [f"s{at}" for at in rng.integers(1_500, size=3_000)],
            "y": rng.integers(2, size=3_000),
        }
    )
    rows = load(frame, target="y").rows
    encoder, x = Encoder.fit("standard", 0, "tfidf", rows, "binary")
    assert abs(np.corrcoef(x[:, -2], rows.y)[0, 1]) < 0.08
    assert abs(np.corrcoef(encoder.transform(rows.features)[:, -2], rows.y)[0, 1]) > 0.4


def test_tfidf_is_scikit_learns_sublinear_one():
    counts = sparse.csr_array(rng.poisson(0.5, (60, 300)))
    _, x = Encoder.fit("standard", 0, "tfidf", load(counts, np.arange(60) % 2).rows, "binary")
    np.testing.assert_allclose(
        x.toarray(), TfidfTransformer(sublinear_tf=True).fit_transform(counts).toarray(), atol=1e-6
    )


@pytest.mark.parametrize("scaling", ["standard", "robust", "trees"])
def test_a_small_spread_around_a_large_value_survives(scaling):
    rows = load(1.7e12 + rng.permutation(50)[:, None] / 50, np.arange(50) % 2).rows
    assert len(np.unique(Encoder.fit(scaling, 0, "tfidf", rows, "binary")[1])) == 50


def held_out_means(frame, **settings):
    rows = load(frame, target="y", **settings).rows
    return Encoder.fit("standard", 0, "tfidf", rows, "binary")[1][:, -2], rows.y


def test_target_means_do_not_come_from_a_rows_own_group():
    patient = np.arange(2_000) // 10
    frame = pd.DataFrame({"patient": patient, "ward": [f"w{at}" for at in patient]})
    means, _ = held_out_means(frame.assign(y=rng.integers(2, size=200)[patient]), group="patient")
    assert not means.any()


def test_target_means_come_from_the_past_alone():
    shop = rng.integers(60, size=2_000)
    frame = pd.DataFrame({"day": np.arange(2_000) // 4, "shop": [f"s{at}" for at in shop]})
    y = shop % 2
    later_shuffled = np.append(y[:1_000], rng.permutation(y[1_000:]))
    means, others = (held_out_means(frame.assign(y=v), time="day")[0] for v in (y, later_shuffled))
    np.testing.assert_allclose(means[:1_000], others[:1_000], atol=1e-6)
    assert abs(np.corrcoef(means[1_000:], y[1_000:])[0, 1]) > 0.9


@pytest.mark.parametrize("unit", [1e-12, 1e-50, 1e-200])
def test_tiny_columns_are_learned_and_huge_new_values_get_an_answer(unit):
    x = np.random.default_rng(0).normal(size=(200, 2))
    models = {"mlp": {}, "xgboost": {}, "linear": {}}
    run = compare(x * unit, x[:, 0] > 0, models=models, trials=1, folds=2)
    assert (run.summary["score"] > 0.9).all(), run.summary["error"].tolist()
    for name in models:
        assert run.predict([[1e29, 0], [-1e29, 0]], name)["prediction"].tolist() == [True, False]


@pytest.mark.parametrize("model", ["xgboost", "lightgbm", "linear"])
def test_the_days_between_two_dates_are_learned(model):
    draws = np.random.default_rng(0)
    ordered = pd.Timestamp("2015-01-01") + pd.to_timedelta(draws.integers(3_000, size=400), "D")
    days = draws.integers(15, size=400)
    frame = pd.DataFrame({"ordered": ordered, "shipped": ordered + pd.to_timedelta(days, "D")})
    run = compare(frame, days > 7, models=model)
    assert run.summary["score"][0] > 0.95
    assert (run.predict(frame)["prediction"] == (days > 7)).mean() > 0.95
