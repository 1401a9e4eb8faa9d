"""Seeded simulations of how often a winner is named."""

from dataclasses import replace

import numpy as np
import pytest

from bakeoff.evaluation import intervals
from bakeoff.evaluation.intervals import PairedBootstrap
from bakeoff.evaluation.verdict import compare_pairs, format_score, sentence
from bakeoff.metrics.metric import get_metric
from bakeoff.metrics.predictions import Predictions

ACCURACY = get_metric("accuracy")


def bootstrap(rights, groups=None):
    predictions = {
        name: [Predictions("binary", np.ones(len(right), int), np.eye(2)[right * 1])]
        for name, right in rights.items()
    }
    return PairedBootstrap(ACCURACY, predictions, groups, None)


def pair(rng, rows, only_a, only_b):
    draw = rng.random(rows)
    return {
        "a": (draw < only_a) | (draw > 0.25),
        "b": ((draw >= only_a) & (draw < only_a + only_b)) | (draw > 0.25),
    }


def share_with_winner(make, times):
    return np.mean([any(gap.winner for gap in compare_pairs(make())) for _ in range(times)])


@pytest.fixture(autouse=True)
def fewer_draws(monkeypatch):
    monkeypatch.setattr(intervals, "_DRAWS", 600)


def test_equal_models_rarely_get_a_winner():
    rng = np.random.default_rng(0)
    assert share_with_winner(lambda: bootstrap(pair(rng, 500, 0.05, 0.05)), 400) <= 0.065
    assert (
        share_with_winner(lambda: bootstrap({name: rng.random(300) < 0.8 for name in "abc"}), 300)
        <= 0.065
    )


def test_a_real_gap_of_three_points_is_found():
    rng = np.random.default_rng(0)
    assert (
        np.mean(
            [
                compare_pairs(bootstrap(pair(rng, 2_000, 0.065, 0.035)))[0].winner == "a"
                for _ in range(100)
            ]
        )
        >= 0.9
    )


def test_rows_of_one_group_do_not_count_as_independent():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(30), 10)

    def rights():
        return {name: (rng.random(30) < 0.7)[groups] for name in "ab"}

    assert share_with_winner(lambda: bootstrap(rights(), groups), 200) <= 0.07
    assert share_with_winner(lambda: bootstrap(rights()), 50) > 0.3


@pytest.mark.parametrize(
    ("b_wrong", "expected"),
    [
        (40, "a wins with accuracy 100.0%, ahead of b by 20.0 points (95% interval 1"),
        (1, "It is too close to call between a and b"),
        (1, "b is the cheaper to fit and run (1.0 s against 9.0 s)"),
    ],
)
def test_the_sentence(b_wrong, expected):
    rights = {"b": np.arange(200) >= b_wrong, "a": np.ones(200, bool)}
    found = bootstrap(rights)
    assert expected in sentence(found, compare_pairs(found), {"b": 1, "a": 9}, held_out=True)
    for seconds, is_timed_well in (
        ({"b": 1.8, "a": 1.9}, True),
        ({"b": 0.01, "a": 0.1}, True),
        ({"b": 1, "a": 9}, False),
    ):
        assert "cheaper" not in sentence(found, compare_pairs(found), seconds, True, is_timed_well)


def regression_bootstrap(metric, truth, **outputs):
    predictions = {
        name: [Predictions("regression", truth, values)] for name, values in outputs.items()
    }
    return PairedBootstrap(get_metric(metric), predictions, None, None)


@pytest.mark.parametrize("metric", ["rmse", "mean_squared_error", "mae", "r2"])
@pytest.mark.parametrize(
    ("unit", "origin"), [(1e-100, 0), (1e-12, 0), (1, 0), (1, 1e9), (1e100, 0)]
)
def test_in_any_unit_a_real_gap_wins_and_round_off_does_not(metric, unit, origin):
    signal, noise = np.random.default_rng(0).normal(size=(2, 200, 1))
    truth = origin + unit * signal

    def verdict(a, b):
        (gap,) = compare_pairs(regression_bootstrap(metric, truth, a=a, b=b))
        return gap.winner, gap.interval.low <= 0 <= gap.interval.high

    good = truth + unit * noise / 10
    assert verdict(good, truth + unit * noise / 9) == ("a", False)
    # Each of these is a last digit further from the truth on every row.
    assert verdict(good, np.nextafter(good, np.inf * noise)) == (None, True)
    assert verdict(truth, np.nextafter(truth, np.inf)) == (None, True)
    assert verdict(good, good + unit * 1e-7 * np.sign(noise)) == (None, True)


def test_round_off_in_probabilities_is_no_win():
    truth = np.arange(200) % 2
    predictions = Predictions("binary", truth, 0.1 + 0.8 * np.eye(2)[truth])
    nudged = replace(predictions, outputs=predictions.outputs * (1 - 1e-7))
    found = PairedBootstrap(get_metric("log_loss"), {"a": [predictions], "b": [nudged]}, None, None)
    assert compare_pairs(found)[0].winner is None


def repeated(metric, **wrong_rows):
    """For each model, how many of 100 rows it gets wrong in each repeat."""
    truth = np.arange(100) % 2
    predictions = {
        name: [
            Predictions("binary", truth, np.eye(2)[truth ^ (np.arange(100) < wrong)])
            for wrong in counts
        ]
        for name, counts in wrong_rows.items()
    }
    return PairedBootstrap(get_metric(metric), predictions, None, 0.25)


@pytest.mark.parametrize(
    ("metric", "lowest", "highest"),
    [("roc_auc", 0, 1), ("matthews_corrcoef", -1, 1), ("brier_score", 0, 1)],
)
def test_intervals_of_two_repeats_stay_in_the_metrics_range(metric, lowest, highest):
    found = repeated(metric, a=[10, 40], b=[40, 20])
    score, gap = found.score("a"), found.gap("a", "b")
    assert (score.low, score.high) == (lowest, highest)
    assert (gap.low, gap.high) == (lowest - highest, highest - lowest)


def test_the_interval_of_a_loss_ends_at_zero():
    score = repeated("log_loss", a=[10, 40]).score("a")
    assert (score.low, score.high > 2 * score.value) == (0, True)


@pytest.mark.parametrize(
    ("wrong_rows", "ending"),
    [
        ({"a": [10, 12], "b": [20, 26]}, "if the gap holds, about 3 would settle it."),
        ({"a": [10, 40], "b": [40, 20]}, "2 leave the intervals wide, so try --repeats 10."),
        ({"a": [10, 40]}, "2 leave the intervals wide, so try --repeats 10."),
        ({"a": [10, 11, 12], "b": [30, 32, 31]}, None),
        ({"a": [10, 14] * 5, "b": [14, 11] * 5}, None),
        ({"a": [0] * 9 + [3]}, None),
        ({"a": [10], "b": [11]}, None),
    ],
)
def test_the_sentence_asks_for_more_repeats_only_where_they_would_help(wrong_rows, ending):
    found = repeated("accuracy", **wrong_rows)
    said = sentence(found, compare_pairs(found), dict.fromkeys(wrong_rows, 1), held_out=True)
    assert (said.partition(" More repeats are needed: ")[2] or None) == ending


@pytest.mark.parametrize(
    ("metric", "value", "points", "text"),
    [
        ("mean_absolute_error", 1.23456e-13, False, "1.235e-13"),
        ("mean_absolute_error", 1.23456e30, False, "1.235e+30"),
        ("mean_absolute_error", 46_120.4, False, "46,120"),
        ("accuracy", 0.0003, True, "0.03"),
        ("accuracy", 0.0, True, "0.0"),
    ],
)
def test_a_figure_keeps_its_digits_at_any_size(metric, value, points, text):
    assert format_score(metric, value, points) == text
