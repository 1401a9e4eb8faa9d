"""Which model is better on my data, at what cost, and can I believe it?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bakeoff.api import ablate, assert_no_regression, baseline, check, compare, load, run, suite
    from bakeoff.errors import BadInput, RunFailed
    from bakeoff.models.family import FitResult, ModelFamily
    from bakeoff.models.neural.lazy_adam import LazyAdam
    from bakeoff.models.neural.mlp import KerasMLPClassifier, KerasMLPRegressor
    from bakeoff.models.neural.wrappers import KerasClassifier, KerasRegressor
    from bakeoff.runs.run import Run

__all__ = [
    "BadInput",
    "FitResult",
    "KerasClassifier",
    "KerasMLPClassifier",
    "KerasMLPRegressor",
    "KerasRegressor",
    "LazyAdam",
    "ModelFamily",
    "Run",
    "RunFailed",
    "ablate",
    "assert_no_regression",
    "baseline",
    "check",
    "compare",
    "load",
    "run",
    "suite",
]

# Imported on first use, since TensorFlow alone takes seconds.
_HOMES = {
    "BadInput": "errors",
    "RunFailed": "errors",
    "FitResult": "models.family",
    "ModelFamily": "models.family",
    "KerasClassifier": "models.neural.wrappers",
    "KerasRegressor": "models.neural.wrappers",
    "KerasMLPClassifier": "models.neural.mlp",
    "KerasMLPRegressor": "models.neural.mlp",
    "LazyAdam": "models.neural.lazy_adam",
    "Run": "runs.run",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("bakeoff")
    if name not in __all__:
        raise AttributeError(f"module 'bakeoff' has no attribute {name!r}")
    return getattr(import_module(f"bakeoff.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
