"""Every scorer name against scikit-learn's own functions, on ordinary rows and on edge cases."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn import metrics
from sklearn.preprocessing import label_binarize

from bakeoff import BadInput
from bakeoff.metrics.metric import get_metric, smooth_metric
from bakeoff.metrics.predictions import Predictions

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = 60


def classes(rng, count, present=None, never_predicted=None):
    # Whole numbers, so that there are ties.
    votes = rng.integers(1, 9, (ROWS, count)).astype(float)
    if never_predicted is not None:
        votes[:, never_predicted] = 0
    task = "binary" if count == 2 else "multiclass"
    truth = rng.choice(present or count, ROWS)
    return Predictions(task, truth, votes / votes.sum(axis=1, keepdims=True))


def labels(rng, count=3, truth_kept=1, outputs_kept=1):
    truth, outputs = rng.integers(2, size=(ROWS, count)), rng.random((ROWS, count)).round(1)
    return Predictions("multilabel", truth * truth_kept, outputs * outputs_kept)


def numbers(rng, count=1, unit=1.0, origin=0.0):
    truth, outputs = origin + unit * rng.gamma(3, size=(2, ROWS, count))
    return Predictions("regression", truth, outputs)


def ordinary_and_edge_cases():
    rng = np.random.default_rng(0)
    constant, two = np.full((ROWS, 1), 2.0), numbers(rng, 2)
    cases = {
        "binary": classes(rng, 2),
        "no positive": classes(rng, 2, present=[0]),
        "no negative": classes(rng, 2, present=[1]),
        "never positive": classes(rng, 2, never_predicted=1),
        "no positive at all": classes(rng, 2, present=[0], never_predicted=1),
        "multiclass": classes(rng, 4),
        "absent class": classes(rng, 4, present=[0, 2, 3]),
        "two of five classes": classes(rng, 5, present=[1, 4]),
        "one of three classes": classes(rng, 3, present=[2]),
        "never predicted": classes(rng, 4, never_predicted=2),
        "absent and never predicted": classes(rng, 4, present=[0, 1, 3], never_predicted=2),
        "no right answer": classes(rng, 4, present=[0, 1], never_predicted=[0, 1]),
        "multilabel": labels(rng),
        "two labels": labels(rng, 2),
        "empty label": labels(rng, truth_kept=[1, 0, 1]),
        "empty and never predicted": labels(rng, truth_kept=[1, 0, 1], outputs_kept=[1, 0, 1]),
        "no labels": labels(rng, truth_kept=0, outputs_kept=0),
        "regression": numbers(rng),
        "several targets": two,
        "tiny unit": numbers(rng, unit=1e-100),
        "huge unit": numbers(rng, unit=1e100),
        "far origin": numbers(rng, origin=1e9),
        "negative": numbers(rng, origin=-3),
        "constant": replace(numbers(rng), truth=constant),
        "constant and exact": Predictions("regression", constant, constant),
        "one constant target": replace(two, truth=np.hstack([constant, two.truth[:, 1:]])),
        "one row": numbers(rng).take([0]),
    }
    for name, predictions in list(cases.items()):
        weight = rng.integers(1, 9, len(predictions.truth)) / 4
        weight[1::3] = 0
        cases[f"{name}, weighted"] = replace(predictions, weight=weight)
    for name in ("binary", "multiclass"):
        cases[f"{name}, weightless class"] = replace(
            cases[name], weight=(cases[name].truth != 1) * 1.0
        )
    return cases


CASES = ordinary_and_edge_cases()
OF_PROBABILITIES = {
    "average_precision": metrics.average_precision_score,
    "brier_score": metrics.brier_score_loss,
    "d2_brier_score": metrics.d2_brier_score,
    "d2_log_loss_score": metrics.d2_log_loss_score,
    "log_loss": metrics.log_loss,
    "roc_auc": metrics.roc_auc_score,
    "roc_auc_ovr": partial(metrics.roc_auc_score, multi_class="ovr"),
    "roc_auc_ovo": partial(metrics.roc_auc_score, multi_class="ovo"),
    "roc_auc_ovr_weighted": partial(metrics.roc_auc_score, multi_class="ovr", average="weighted"),
    "roc_auc_ovo_weighted": partial(metrics.roc_auc_score, multi_class="ovo", average="weighted"),
    "top_k_accuracy": metrics.top_k_accuracy_score,
}


def function_of_predictions(name):
    if name.endswith("likelihood_ratio"):
        ratios = partial(metrics.class_likelihood_ratios, labels=[0, 1], replace_undefined_by=1.0)
        return lambda *given, **options: ratios(*given, **options)[name.startswith("negative")]
    stem, _, average = name.rpartition("_")
    if average in ("macro", "micro", "weighted", "samples"):
        return partial(getattr(metrics, f"{stem}_score"), average=average)
    return getattr(metrics, name, None) or getattr(metrics, f"{name}_score")


def reference(name, predictions):
    """NaN where scikit-learn has no value."""
    truth, outputs, task = predictions.truth, predictions.outputs, predictions.task
    options = {} if predictions.weight is None else {"sample_weight": predictions.weight}
    every_class = list(range(outputs.shape[1]))
    if name == "roc_auc" and task == "multiclass":
        # Not a task that scikit-learn's scorer takes: each class that occurs, against the rest.
        areas = [
            metrics.roc_auc_score(truth == label, outputs[:, label], **options)
            for label in every_class
        ]
        return np.nanmean(areas)
    if name in OF_PROBABILITIES:
        function, given = OF_PROBABILITIES[name], outputs[:, 1] if task == "binary" else outputs
        if name == "average_precision" and task == "multiclass":
            truth = label_binarize(truth, classes=every_class)
        elif name != "average_precision" and task != "multilabel":
            options["labels"] = every_class
    else:
        function = function_of_predictions(name)
        given = {"regression": outputs, "multilabel": (outputs > 0.5) * 1}.get(
            task, outputs.argmax(axis=1)
        )
    try:
        return function(truth, given, **options)
    except (ValueError, TypeError, ZeroDivisionError):
        return np.nan


def suits(metric, predictions):
    try:
        metric.check(predictions)
    except BadInput:
        return False
    return True


@pytest.mark.parametrize("scorer", metrics.get_scorer_names())
def test_a_scorer_name_gives_scikit_learns_value_within_the_metrics_bounds(scorer):
    metric, name, compared = get_metric(scorer), scorer.removeprefix("neg_"), 0
    assert (metric.name, metric.higher_is_better) == (name, name == scorer)
    for case, predictions in CASES.items():
        if (predictions.task == "regression") != (metric.implied_task == "regression"):
            continue
        expected = reference(name, predictions)
        if not suits(metric, predictions):
            # Rows that happen to hold two of many classes do not make the task binary.
            looks_binary = predictions.task == "multiclass" and len(set(predictions.truth)) <= 2
            assert np.isnan(expected) or (looks_binary and name not in OF_PROBABILITIES), case
            continue
        score = metric.score(predictions)
        absolute = 0 if "error" in name and "d2" not in name else 1e-12
        assert score == pytest.approx(expected, rel=1e-9, abs=absolute, nan_ok=True), case
        if np.isfinite(score):
            lowest, highest = metric.bounds(predictions)
            assert lowest - 1e-6 <= score <= highest + 1e-6, case
            compared += 1
    assert compared >= 4


FAST = [name for name in metrics.get_scorer_names() if get_metric(name).is_fast]


@pytest.mark.parametrize("scorer", FAST)
def test_a_resample_scores_as_its_rows_would(scorer):
    metric, rng = get_metric(scorer), np.random.default_rng(0)
    unit, counts = np.arange(ROWS) // 2, rng.integers(3, size=(2, ROWS // 2))
    for case, predictions in CASES.items():
        if len(predictions.truth) == ROWS and suits(metric, predictions):
            draws = [predictions.take(np.repeat(np.arange(ROWS), drawn[unit])) for drawn in counts]
            expected = [reference(metric.name, draw) for draw in draws]
            scores = metric.resample(predictions, unit, counts)
            assert scores == pytest.approx(expected, nan_ok=True), case


def test_r2_of_a_constant_that_floats_cannot_average_is_zero():
    predictions = replace(CASES["constant, weighted"], truth=np.full((ROWS, 1), 0.1))
    assert get_metric("r2").score(predictions) == 0


def test_the_smooth_loss_of_several_labels_is_each_labels_binary_log_loss():
    predictions = CASES["multilabel, weighted"]
    columns = zip(predictions.truth.T, predictions.outputs.T, strict=True)
    losses = [metrics.log_loss(*column, sample_weight=predictions.weight) for column in columns]
    smooth = smooth_metric("multilabel", get_metric("log_loss"))
    assert smooth.score(predictions) == pytest.approx(np.mean(losses))


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("multiclass", "f1"),
        ("multiclass", "precision"),
        ("no right answer", "recall"),
        ("regression", "accuracy"),
        ("binary", "r2"),
    ],
)
def test_a_metric_that_does_not_suit_the_task_is_refused(case, name):
    with pytest.raises(BadInput, match="does not suit"):
        get_metric(name).check(CASES[case])
