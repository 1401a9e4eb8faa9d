"""Any of scikit-learn's scorers, applied to stored predictions."""

from typing import Any

import numpy as np

from bakeoff.arrays import Array
from bakeoff.metrics.predictions import Predictions

# A scorer takes the classes from the scored rows, which may lack some. Its function can be told all.
_OF_PROBABILITIES: dict[str, tuple[str, dict[str, str]]] = {
    "average_precision": ("average_precision_score", {}),
    "brier_score": ("brier_score_loss", {}),
    "d2_brier_score": ("d2_brier_score", {}),
    "d2_log_loss_score": ("d2_log_loss_score", {}),
    "roc_auc_ovo": ("roc_auc_score", {"multi_class": "ovo"}),
    "roc_auc_ovo_weighted": ("roc_auc_score", {"multi_class": "ovo", "average": "weighted"}),
    "roc_auc_ovr_weighted": ("roc_auc_score", {"multi_class": "ovr", "average": "weighted"}),
    "top_k_accuracy": ("top_k_accuracy_score", {}),
}


def score_by_name(name: str, higher_is_better: bool, predictions: Predictions) -> float:
    """`name` is without its `neg_`, and a loss comes back positive."""
    from sklearn.metrics import class_likelihood_ratios, get_scorer  # slow to import

    weighted = {} if predictions.weight is None else {"sample_weight": predictions.weight}
    if name in _OF_PROBABILITIES:
        return _score_probabilities(name, predictions, weighted)
    if name.endswith("likelihood_ratio"):
        # Their scorers take no weights.
        positive, negative = class_likelihood_ratios(
            predictions.truth,
            predictions.predicted,
            labels=[0, 1],
            replace_undefined_by=1.0,
            **weighted,
        )
        return float(positive if higher_is_better else negative)
    scorer = get_scorer(name if higher_is_better else f"neg_{name}")
    score = float(scorer(Replay(predictions), None, flat(predictions.truth), **weighted))
    return score if higher_is_better else -score


def _score_probabilities(name: str, predictions: Predictions, weighted: dict[str, Array]) -> float:
    from sklearn import metrics  # slow to import

    function, options = _OF_PROBABILITIES[name]
    truth, classes = predictions.truth, np.arange(predictions.outputs.shape[1])
    labels = {}
    if name == "average_precision":
        # It takes no list of classes, but does take a column for each.
        truth = truth[:, None] == classes if predictions.task == "multiclass" else truth
    elif predictions.task != "multilabel":
        labels = {"labels": classes}
    outputs = predictions.outputs[:, 1] if predictions.task == "binary" else predictions.outputs
    return float(getattr(metrics, function)(truth, outputs, **options, **labels, **weighted))


def flat(values: Array) -> Array:
    return values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values


class Replay:
    """Stands in for a fitted estimator, so that scikit-learn's scorers can read stored predictions."""

    def __init__(self, predictions: Predictions, labels: Array | None = None) -> None:
        """Without `labels`, the classes go by their numbers."""
        self.predictions, self.labels = predictions, labels
        self.classes_ = np.arange(predictions.outputs.shape[1]) if labels is None else labels

    def named(self, values: Array) -> Array:
        return flat(values) if self.labels is None else np.asarray(self.labels[values])

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(
            "regressor" if self.predictions.task == "regression" else "classifier", TargetTags(True)
        )

    def predict(self, _: None) -> Array:
        return self.named(self.predictions.predicted)

    def predict_proba(self, _: None) -> Array:
        return self.predictions.outputs
