import warnings

import bakeoff
from frozen_format import FROZEN, ROWS, check_format_2, check_frozen_runs


def test_format_1_opens_and_predicts_the_same():
    check_frozen_runs()


def test_format_2_opens_and_predicts_the_same():
    check_format_2()


def test_an_own_keras_model_does_not_mind_a_newer_scikit_learn(monkeypatch):
    monkeypatch.setattr("sklearn.base.__version__", "99.0")
    with warnings.catch_warnings(record=True, action="always") as said:
        bakeoff.load(FROZEN / "classes", trust=True).predict(ROWS, "residual")
    assert not [warning for warning in said if "unpickle" in str(warning.message)]
