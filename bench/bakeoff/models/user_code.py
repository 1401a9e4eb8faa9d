"""A user's own class, estimator or function, packed so that workers need none of their files."""

import hashlib
import inspect
import pickle
import pkgutil
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle

from bakeoff.errors import BadInput, describe


@dataclass(frozen=True)
class UserCode:
    name: str
    pickled: bytes
    digest: str
    """Changes when the user's own source does."""

    @classmethod
    def find(cls, reference: Any, folder: Path) -> Self:
        """From the object itself, or from `module:name`, looked for in `folder` first."""
        found = _import(reference, folder) if isinstance(reference, str) else reference
        code = found if inspect.isclass(found) or inspect.isfunction(found) else type(found)
        module = sys.modules.get(code.__module__)
        source, by_value = "", _own_modules(module)
        if by_value or code.__module__ == "__main__":
            with suppress(OSError, TypeError):
                source = inspect.getsource(code)
        for one in by_value:
            cloudpickle.register_pickle_by_value(one)
        try:
            pickled = cloudpickle.dumps(found)
        except (pickle.PicklingError, TypeError) as error:
            raise BadInput(
                f"{name_of(reference)} cannot be sent to a worker: {describe(error)}"
            ) from None
        finally:
            for one in by_value:
                cloudpickle.unregister_pickle_by_value(one)
        return cls(name_of(reference), pickled, hashlib.sha256(source.encode()).hexdigest()[:16])

    def get(self) -> Any:
        return _unpickle(self.pickled)

    def __str__(self) -> str:
        return self.name


def name_of(thing: Any) -> str:
    """A description that is the same in every process."""
    if isinstance(thing, str | UserCode | Path):
        return str(thing)
    if hasattr(thing, "__qualname__"):
        return f"{thing.__module__}:{thing.__qualname__}"
    # scikit-learn abbreviates a long repr, which could hide a changed parameter.
    text = (
        thing.__repr__(N_CHAR_MAX=10**6)
        if "N_CHAR_MAX" in inspect.signature(thing.__repr__).parameters
        else repr(thing)
    )
    return re.sub(r" at 0x[0-9a-f]+", "", " ".join(text.split()))


@cache
def _unpickle(pickled: bytes) -> Any:
    return pickle.loads(pickled)


def _import(reference: str, folder: Path) -> Any:
    if ":" not in reference:
        raise BadInput(f"{reference!r} should have the form module:name")
    sys.path.insert(0, str(folder))
    try:
        return pkgutil.resolve_name(reference)
    except Exception as error:  # a user's module may raise anything
        raise BadInput(f"{reference} cannot be imported: {describe(error)}") from None
    finally:
        sys.path.remove(str(folder))


def _own_modules(module: ModuleType | None) -> list[ModuleType]:
    """If the module is no installed package: it, and those loaded from beside it."""
    file = getattr(module, "__file__", None)
    if module is None or not file or _is_installed(module):
        return []
    folder = Path(file).parent
    return [
        one
        for name, one in list(sys.modules.items())
        if isinstance(beside := getattr(one, "__dict__", {}).get("__file__"), str)
        and name == one.__name__ != "__main__"
        and Path(beside).parent == folder
    ]


def _is_installed(module: ModuleType) -> bool:
    top = module.__name__.split(".")[0]
    parts = Path(str(module.__file__)).parts
    return (
        top == "bakeoff"
        or top in sys.stdlib_module_names
        or bool({"site-packages", "dist-packages"} & set(parts))
    )
