"""Opens what earlier releases stored. The files stay as they are, and are upgraded as they are read.

Nothing else in the package knows an earlier format's layout or names.
"""

import pkgutil
import sys
from types import ModuleType
from typing import Any

# For each module that format 1's pickles may name: its classes, and where they are now.
_MOVED = {
    "bakeoff.models.neural.contenders": {
        "BuiltModel": "bakeoff.models.neural.own_model:BuiltModel"
    },
    "bakeoff.models.neural.updates": {"Updates": "bakeoff.models.neural.optimizer:OptimizerState"},
}
_MLP_PARAMS = ["activation", "depth", "width", "optimizer", "dropout"]


def upgraded_facts(facts: dict[str, Any]) -> dict[str, Any]:
    """The content of run.json."""
    if facts["format"] == 1:
        facts["schema"]["style"]["format_1"] = True
        facts |= {"has_blend": False, "metric": {"definition": ""}, "profile": {}, "sources": {}}
    return facts


def upgraded_state(state: dict[str, Any]) -> dict[str, Any]:
    """The content of state.json. A search of format 1 cannot be carried on, only started again."""
    if state["format"] > 1:
        return state
    old = state["identity"]
    identity = {"settings": {}, **{key: old[key] for key in ("models", "data_hash", "storage")}}
    return (
        {"id": "", "name": "", "window": 0}
        | state
        | {
            "identity": identity,
            "finished": identity if state.get("finished") else None,
            "being_cleared": [] if state.get("clearing") else None,
        }
    )


def upgraded_details(details: dict[str, Any], format: int) -> dict[str, Any]:
    """The content of details.json."""
    for model in details["models"].values() if format == 1 else ():
        family = model["family"] = model.pop("kind")
        for member in model["members"]:
            member["weight"] = member.pop("share")
        model["iteration"] = "round" if family == "xgboost" else "epoch"
        model["main_params"] = _MLP_PARAMS if family == "mlp" else []
        model |= {
            "words": None,
            "effects": {},
            "temperature": 1.0,
            "is_bag": False,
            "importance_skipped": False,
            "failures": {},
            "activations": model.get("activations"),
        }
    return details


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """The content of a model's model.json."""
    if "kind" not in manifest:
        return manifest
    members = [{"family": manifest["kind"], "weight": share} for share in manifest["shares"]]
    return {
        "members": members,
        "threshold": manifest["threshold"],
        "temperature": 1,
        "checksums": {},
    }


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _MOVED[self.__name__]:
            raise AttributeError(name)
        return pkgutil.resolve_name(_MOVED[self.__name__][name])


def answer_to_old_names() -> None:
    """For any unpickler, since users also pickle the Keras estimators themselves."""
    for name in _MOVED:
        sys.modules.setdefault(name, _MovedModule(name))
