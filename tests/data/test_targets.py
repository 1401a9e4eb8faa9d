import numpy as np
import pandas as pd
import pytest

from bakeoff import BadInput
from helpers import load


def labelled(rare, common):
    return pd.DataFrame({"x": np.arange(40) / 7, "y": [rare] * 8 + [common] * 32})


@pytest.mark.parametrize(
    ("rare", "common", "positive"),
    [
        ("fraud", "normal", "fraud"),
        ("spam", "ham", "spam"),
        (1, 2, 1),
        (0, 1, 1),
        (0.0, 1.0, 1.0),
        (-1, 1, 1),
        ("No", "YES", "YES"),
        ("N", "Y", "Y"),
        (False, True, True),
        ("Negative", "positive", "positive"),
    ],
)
def test_the_rarer_class_is_positive_unless_the_pair_is_a_usual_one(rare, common, positive):
    dataset = load(labelled(rare, common), target="y")
    assert dataset.target.classes[0][1] == positive
    assert dataset.rows.y.sum() == (8 if positive == rare else 32)


def test_the_users_choice_wins_and_the_default_leaves_the_data_hash_alone():
    frame = labelled("fraud", "normal")
    chosen = load(frame, target="y", positive="normal")
    assert chosen.target.classes == (("fraud", "normal"),)
    assert load(frame, target="y").fingerprint() == chosen.fingerprint()


def with_target(labels):
    pd.DataFrame({"x": np.arange(len(labels)) / 7, "y": labels}).to_csv("rows.csv", index=False)
    return "rows.csv"


@pytest.mark.parametrize("levels", [2, 5, 24, 60])
def test_one_stray_word_among_numbers_is_named_and_is_no_class(levels):
    labels = [at % levels for at in range(60)]
    labels[7] = "unknown"
    with pytest.raises(BadInput, match="data row 7 holds 'unknown'"):
        load(with_target(labels), target="y")
    labels[7] = "n/a"
    assert len(load(with_target(labels), target="y").rows) == 59


def test_a_frequent_word_beside_a_few_numbers_is_a_class():
    labels = with_target([1, 2, 3] * 30 + ["other"] * 6)
    assert load(labels, target="y").target.classes == (("1", "2", "3", "other"),)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["0", "1"], (0, 1)),
        (["0.0", "1.0"], (0.0, 1.0)),
        (["False", "True"], (False, True)),
        (["007", "12"], ("007", "12")),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
        (["No", "no", "No", "Yes", "YES", "Yes"], ("No", "Yes")),
    ],
)
def test_labels_come_back_as_pandas_would_read_them(labels, classes):
    (found,) = load(with_target(labels * 12), target="y").target.classes
    assert (found, list(map(type, found))) == (classes, list(map(type, classes)))


def test_durations_are_a_target_in_seconds():
    dataset = load(with_target([f"1:{minute:02}:30" for minute in range(30)]), target="y")
    assert dataset.rows.y[:2, 0].tolist() == [3_630, 3_690]


def test_stray_words_in_a_short_target_of_measurements_are_named():
    with pytest.raises(BadInput, match="holds 'unknown'"):
        load(with_target([*np.arange(16) * 1.5, *["unknown"] * 14]), target="y")


def test_padded_numbers_that_hardly_repeat_are_no_classes():
    dataset = load(with_target([f"{7 * at:03}" for at in range(30)]), target="y")
    assert dataset.rows.y[:3, 0].tolist() == [0, 7, 14]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ("price", "a value, or a row of values"),
        (np.zeros((30, 2, 2)), "a value, or a row of values"),
        (np.array([b"a", b"b"] * 15), "bytes"),
        (pd.date_range("2024", periods=30), "holds dates"),
    ],
)
def test_a_y_that_is_no_target_gets_one_line(y, message):
    with pytest.raises(BadInput, match=message) as raised:
        load(np.arange(30) / 7, y)
    assert "\n" not in str(raised.value)
