"""Finds the model family that a study, or a stored model, names."""

import inspect
import pickle
import pkgutil
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from bakeoff.errors import BadInput, describe, unknown
from bakeoff.models.families.own_estimator import OwnEstimator
from bakeoff.models.families.own_keras import OwnKeras
from bakeoff.models.family import ModelFamily
from bakeoff.models.user_code import UserCode
from bakeoff.quiet import loading_quietly
from bakeoff.study import ModelSpec, Study

ENTRY_POINTS = "bakeoff.families"
FAMILY_FILE = ".family.pkl"
_BUILT_IN = {
    "mlp": "mlp:MLP",
    "xgboost": "xgboost:XGBoost",
    "linear": "linear:Linear",
    "lightgbm": "lightgbm:LightGBM",
    "catboost": "catboost:CatBoost",
    "forest": "forest:Forest",
}
_WRAPPERS = {wrapper.name: wrapper for wrapper in (OwnEstimator, OwnKeras)}
_PASSED = "family"
"""The name of a family that was passed as code, and so is stored with its models."""


def find_families(study: Study, folder: Path) -> dict[str, ModelFamily]:
    """`folder` is where the user's own modules are looked for."""
    return {name: _family(name, spec, folder) for name, spec in study.models.items()}


def _family(name: str, spec: ModelSpec, folder: Path) -> ModelFamily:
    if sum(key is not None for key in (spec.kind, spec.family, spec.estimator, spec.keras)) > 1:
        raise BadInput(f"models.{name}: give only one of kind, family, estimator and keras")
    if spec.estimator is not None:
        return OwnEstimator(UserCode.find(spec.estimator, folder), spec.input, spec.passes)
    if spec.passes:
        raise BadInput(f"models.{name}.passes is for an estimator with partial_fit")
    if spec.keras is not None:
        return OwnKeras(UserCode.find(spec.keras, folder), spec.input)
    if spec.input != "encoded":
        raise BadInput(f"models.{name}.input is for your own estimator or Keras function")
    if spec.family is not None:
        return _unpack(UserCode.find(spec.family, folder))
    kind = spec.kind or next((member.kind for member in spec.members), None)
    return registered(kind or name, f"models.{name}.kind" if spec.kind else "model")


def registered(name: str, what: str) -> ModelFamily:
    if name in _BUILT_IN:
        return _instance(pkgutil.resolve_name(f"bakeoff.models.families.{_BUILT_IN[name]}"), name)
    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names - {*_WRAPPERS, _PASSED}:
        raise unknown(what, name, [*_BUILT_IN, *sorted(installed.names)])
    try:
        with loading_quietly():
            return _instance(installed[name].load(), name)
    except Exception as error:  # another package may raise anything
        raise BadInput(f"the family {name!r} cannot be loaded: {describe(error)}") from None


def _instance(found: Any, name: str) -> ModelFamily:
    family = found() if inspect.isclass(found) and issubclass(found, ModelFamily) else found
    if not isinstance(family, ModelFamily):
        raise BadInput(f"{found!r} is not a bakeoff.ModelFamily")
    family.name = name
    return family


def _unpack(code: UserCode) -> ModelFamily:
    """A family that reaches the workers as its packed code, since they may lack its module."""
    family = _instance(code.fresh(), _PASSED)
    family.code = code
    vars(family)["__reduce_ex__"] = lambda _: (_unpack, (code,))
    return family


def family_files(family: ModelFamily) -> dict[str, bytes]:
    """What a saved pipeline needs to find this family again, beyond its name."""
    return {FAMILY_FILE: family.code.pickled} if family.code and family.name == _PASSED else {}


def stored_family(name: str, code: Path) -> ModelFamily:
    """The caller has made sure of the user's trust, if the folder holds a pickle."""
    if name == _PASSED:
        with loading_quietly():
            return _instance(pickle.loads(code.read_bytes()), name)
    return _WRAPPERS[name]() if name in _WRAPPERS else registered(name, "model family")
