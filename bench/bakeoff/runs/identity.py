"""All that a run's results depend on, and how two runs differ in it."""

import hashlib
import json
from typing import Any

from bakeoff.judge.comparison import Comparison
from bakeoff.machine import package_versions
from bakeoff.models.user_code import name_of
from bakeoff.search.entry import Entry
from bakeoff.search.storage import without_password

_STUDY_KEYS = {"name", "seed", "repeats", "budget", "trials", "trial_timeout", "refit_all"}
_HASHED = {
    "data_hash": "the data differs",
    "column order": "the columns' names are in another order",
    "row numbers": "the rows have other places in the file",
    "group names": "the groups have other names",
}


def as_json_values(values: dict[str, Any]) -> dict[str, Any]:
    """As they would come back from a file; a user's objects go by their names."""
    return dict(json.loads(json.dumps(values, default=name_of)))


def identity_of(
    comparison: Comparison, entries: list[Entry], storage: str | None
) -> dict[str, Any]:
    """Where a data file lies, or how it was saved, is not part of it."""
    study, dataset = comparison.study, comparison.dataset
    models = {
        one.name: one.spec.model_dump(exclude={"published"}) | {"code": one.code_digest()}
        for one in entries
    }
    identity = {
        "target": dataset.target.names,
        "task": dataset.target.task,
        "metric": comparison.metric.name,
        "columns": {column.name: column.kind for column in dataset.schema.inputs},
        "data_hash": dataset.fingerprint(),
        "column order": _hash([column.name for column in dataset.schema.inputs]),
        "row numbers": _hash(dataset.numbering.tolist()),
        "group names": None if dataset.groups is None else _hash(dataset.groups.tolist()),
        "raw": study.data.raw,
        "split": study.split.model_dump() | ({"test": "given"} if dataset.given_test else {}),
        **study.model_dump(include=_STUDY_KEYS),
        "models": models,
        "storage": storage and without_password(storage),
        "bakeoff version": package_versions().get("bakeoff"),
    }
    return as_json_values(identity)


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


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Why `new` is neither the same study as `old`, nor that study with more time, models or a refit."""
    if old.keys() != new.keys():
        return ["another version of bakeoff began it"]
    found = [
        f"it has the model {name}, which this study lacks"
        for name in old["models"]
        if name not in new["models"]
    ]
    both = [name for name in old["models"] if name in new["models"]]
    before, after = (
        _flat(one | {"models": {name: one["models"][name] for name in both}}) for one in (old, new)
    )
    changed = {}
    for key in dict.fromkeys([*before, *after]):
        was, now = before.get(key), after.get(key)
        longer = key in ("budget", "trials") and was and now and now > was
        if was != now and not (longer or (key == "refit_all" and now)) and {} not in (was, now):
            changed[key] = f"{key} was {was!r} and is now {now!r}"
    hashed = _HASHED | {f"models.{name}.code": f"the code of {name} differs" for name in both}
    found += [text for key, text in changed.items() if key not in hashed]
    # One change often shows in several hashes, and the first says it best.
    return found + [text for key, text in hashed.items() if key in changed][:1]
