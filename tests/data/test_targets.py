import numpy as np
import pandas as pd
import pytest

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
