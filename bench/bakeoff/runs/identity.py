"""All that a run's results depend on, and how two runs differ in it."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from bakeoff.evaluation.comparison import Comparison
from bakeoff.evaluation.own_metric import OwnMetric
from bakeoff.machine import package_versions
from bakeoff.models.user_code import name_of
from bakeoff.runs.folder import Identity
from bakeoff.search.named_model import NamedModel
from bakeoff.search.storage import without_password
from bakeoff.study import THRESHOLD_KEYS

_STUDY_KEYS = {
    "name",
    "seed",
    "repeats",
    "budget",
    "trials",
    "time_limit",
    "trial_timeout",
    "refit_all",
    *THRESHOLD_KEYS,
}
_HASHED = {
    "data_hash": "the data differs",
    "metric code": "the code of the metric differs",
    "column order": "the columns' names are in another order",
    "row numbers": "the rows have other places in the file",
    "group names": "the groups have other names",
}


def as_json_values(values: dict[str, Any]) -> dict[str, Any]:
    """As they would come back from a file; a user's objects go by their names."""
    return dict(json.loads(json.dumps(values, default=name_of)))


def identity_of(
    comparison: Comparison, models: Sequence[NamedModel], storage: str | None
) -> Identity:
    """Where a data file lies, or how it was saved, is not part of it."""
    study, dataset, metric = comparison.study, comparison.dataset, comparison.metric
    own = metric.function
    settings = {
        "bakeoff version": package_versions().get("bakeoff"),
        "target": dataset.target.names,
        "task": dataset.target.task,
        "classes": dataset.target.classes if dataset.target.outputs == 2 else None,
        "metric": metric.name,
        "higher_is_better": metric.higher_is_better if own else None,
        "metric code": [own.code.digest, metric.definition] if isinstance(own, OwnMetric) else None,
        "columns": {column.name: column.kind for column in dataset.schema.inputs},
        "column order": _hash([column.name for column in dataset.schema.inputs]),
        "row numbers": _hash(dataset.numbering.tolist()),
        "group names": None if dataset.groups is None else _hash(dataset.groups.tolist()),
        "raw": study.data.raw,
        "split": study.split.model_dump() | ({"test": "given"} if dataset.given_test else {}),
        **study.model_dump(include=_STUDY_KEYS),
    }
    specs = {
        model.name: model.spec.model_dump(exclude={"published"})
        | {
            "code": model.code_digest(),
            "rows": dataset.rows.features.own_input_hash(model.family.input),
        }
        for model in models
    }
    return Identity(
        settings=as_json_values(settings),
        models=as_json_values(specs),
        data_hash=dataset.fingerprint(),
        storage=storage and without_password(storage),
    )


def _hash(values: list[Any]) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:16]


def _flat(values: Any, key: str = "") -> dict[str, Any]:
    if not isinstance(values, dict) or not values:
        return {key: values}
    return {
        name: value
        for part in values
        for name, value in _flat(values[part], f"{key}.{part}".lstrip(".")).items()
    }


def differences(old: Identity, new: Identity) -> list[str]:
    """Why `new` is neither the same study as `old`, nor that study with more time, models or a refit."""
    if old.settings.keys() != new.settings.keys():
        return ["another version of bakeoff began it"]
    found = [
        f"it has the model {name}, which this study lacks"
        for name in old.models
        if name not in new.models
    ]
    both = [name for name in old.models if name in new.models]
    before, after = (
        _flat(run.settings | {"models": {name: run.models[name] for name in both}})
        | {"data_hash": run.data_hash, "storage": run.storage}
        for run in (old, new)
    )
    changed = {}
    for key in dict.fromkeys([*before, *after]):
        was, now = before.get(key), after.get(key)
        longer = key in ("budget", "trials", "time_limit") and was and now and now > was
        if was != now and not (longer or (key == "refit_all" and now)) and {} not in (was, now):
            changed[key] = f"{key} was {was!r} and is now {now!r}"
    hashed = _HASHED | {f"models.{name}.code": f"the code of {name} differs" for name in both}
    hashed |= {f"models.{name}.rows": f"the rows that {name} gets differ" for name in both}
    found += [text for key, text in changed.items() if key not in hashed]
    # One change often shows in several hashes, and the first says it best.
    return found + [text for key, text in hashed.items() if key in changed][:1]
