"""What a study optimises: its metric with its rule for the threshold, and how a run stores that."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bakeoff.data.dataset import Dataset
from bakeoff.data.targets import Target
from bakeoff.errors import BadInput
from bakeoff.evaluation.own_metric import OwnMetric, own_metric
from bakeoff.metrics.metric import COST, Metric, default_metric, get_metric
from bakeoff.metrics.thresholds import ThresholdRule
from bakeoff.models.user_code import UserCode
from bakeoff.study import THRESHOLD_KEYS, Study


def _stock_name(study: Study) -> str | None:
    """None for a user's own metric, and where the task decides."""
    if study.metric is not None:
        return study.metric if isinstance(study.metric, str) and ":" not in study.metric else None
    if study.false_positive_cost or study.false_negative_cost:
        return COST
    return "recall" if study.min_precision else "precision" if study.min_recall else None


def implied_task(study: Study) -> str | None:
    return get_metric(name).implied_task if (name := _stock_name(study)) else None


def _rule(study: Mapping[str, Any]) -> ThresholdRule:
    fixed, precision, recall, *costs = map(study.get, THRESHOLD_KEYS)
    return ThresholdRule(
        fixed, (costs[0] or 1, costs[1] or 1) if any(costs) else None, precision, recall
    )


def metric_of(study: Study, dataset: Dataset, folder: Path) -> Metric:
    """`folder` is where the user's own modules are looked for."""
    task, name, rule = dataset.target.task, _stock_name(study), _rule(dict(study))
    given = {key: value for key in THRESHOLD_KEYS if (value := getattr(study, key))}
    if given and task != "binary":
        raise BadInput(f"{next(iter(given))} needs a target of two classes, and the task is {task}")
    if study.metric is not None and name is None:
        metric = own_metric(UserCode.find(study.metric, folder), dataset, study.higher_is_better)
    else:
        metric = get_metric(name) if name else default_metric(task)
    if study.higher_is_better not in (None, metric.higher_is_better):
        raise BadInput(
            f"higher_is_better is for your own metric; the direction of {metric.name} is fixed"
        )
    if metric.stock_name == COST and not rule.costs:
        raise BadInput("the metric cost needs false_positive_cost or false_negative_cost")
    parts = [metric.definition, *(f"{key} {value:g}" for key, value in given.items())]
    return replace(metric, rule=rule, definition=", ".join(filter(None, parts)))


def stored(metric: Metric) -> dict[str, Any]:
    """What run.json needs beside the study to score again."""
    facts: dict[str, Any] = {
        "higher_is_better": metric.higher_is_better,
        "definition": metric.definition,
    }
    if isinstance(own := metric.function, OwnMetric):
        facts |= {
            "pickle": base64.b64encode(own.code.pickled).decode(),
            "typed_labels": bool(own.labels),
        }
    return facts


def restored(facts: Mapping[str, Any], target: Target, trust: bool) -> Metric:
    """From the content of run.json."""
    name, kept, rule = facts["study"]["metric"], facts["metric"], _rule(facts["study"])
    if "pickle" not in kept:
        return replace(get_metric(name), rule=rule)
    if not trust:
        raise BadInput(
            f"the metric {name} is its author's own code, which scoring would run. "
            "If you trust the folder, give --trust (in Python: trust=True)"
        )
    code = UserCode(name, base64.b64decode(kept["pickle"]), digest="", doubt="", late_imports=())
    function = OwnMetric(code, target.classes[0] if kept["typed_labels"] else None)
    return Metric(name, kept["higher_is_better"], rule, function, kept["definition"])
