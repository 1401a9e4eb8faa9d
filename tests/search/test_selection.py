"""Which trials become the members of an exported model."""

from collections import Counter
from itertools import islice

import numpy as np

from bakeoff.ensembling.selection import pick_members
from bakeoff.metrics.metric import get_metric
from bakeoff.metrics.predictions import Predictions


def picks(task, truth, candidates, metric):
    best = Predictions(task, truth, candidates[0])
    return Counter(islice(pick_members(best, dict(enumerate(candidates)), get_metric(metric)), 8))


def test_a_worse_trial_with_other_errors_joins_and_a_worse_twin_does_not():
    truth, errors, other_errors = np.random.default_rng(0).normal(size=(3, 2_000, 1))
    candidates = [truth + errors, truth + 1.05 * errors, truth + 1.3 * other_errors, truth + 9]
    # Independent errors are best weighted by the inverse of their variance: 1.69 to 1.
    assert picks("regression", truth, candidates, "rmse") == {0: 5, 2: 3}


def test_a_smoother_trial_may_not_cost_the_studys_metric():
    truth = np.ones(2_000, int)
    always_right = np.full(2_000, 0.51)
    mostly_sure = np.where(np.arange(2_000) % 5, 0.99, 0.3)
    candidates = [np.column_stack([1 - chance, chance]) for chance in (always_right, mostly_sure)]
    assert picks("binary", truth, candidates, "accuracy") == {0: 8}
    assert picks("binary", truth, candidates, "log_loss").most_common(1)[0][0] == 1
