"""A user's own class, estimator or function, packed so that workers need none of their files."""

import hashlib
import inspect
import io
import marshal
import pickle
import pkgutil
import re
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Self

import cloudpickle

from bakeoff.errors import BadInput, describe
from bakeoff.models.digest import Digest
from bakeoff.models.own_modules import (
    importing_afresh,
    own_modules,
    take_for_library_if_on_python_path,
)
from bakeoff.quiet import loading_quietly


@dataclass(frozen=True)
class UserCode:
    name: str
    pickled: bytes
    digest: str
    """Changes when anything that its behaviour depends on does."""
    doubt: str
    """Why an equal digest does not prove equal behaviour, if it does not."""
    late_imports: tuple[str, ...]

    @classmethod
    def find(cls, reference: Any, folder: Path) -> Self:
        """From the object itself, or from `module:name` as it is on disk, in `folder` first."""
        if not isinstance(reference, str):
            return cls.of(reference)
        with importing_afresh(folder):
            return cls._pack(reference, _import(reference))

    @classmethod
    def of(cls, thing: Any) -> Self:
        return cls._pack(name_of(thing), thing)

    @classmethod
    def _pack(cls, name: str, found: Any) -> Self:
        try:
            pickled, doubt = _pickle(found, own_modules().values()), ""
        except BadInput:
            pickled, doubt = _pickle_without_libraries(name, found)
        digest = Digest(found)
        doubt = doubt or digest.doubt
        return cls(name, pickled, digest.value, doubt, tuple(sorted(digest.late_imports)))

    def get(self) -> Any:
        return _unpickle(self)

    def fresh(self) -> Any:
        """A copy of its own, for things that a fit changes, such as callbacks."""
        with loading_quietly():
            return pickle.loads(self.pickled)

    @classmethod
    def pack_objects(cls, value: Any) -> Any:
        """A parameter's value, with everything in it that is no plain data packed."""
        return map_objects(value, lambda item: item if isinstance(item, cls) else cls.of(item))

    @classmethod
    def unpack_objects(cls, value: Any) -> Any:
        def unpack(item: Any) -> Any:
            if not isinstance(item, UserCode):
                return item
            # The same function each time lets TensorFlow reuse its trace.
            return item.get() if inspect.isfunction(item.get()) else item.fresh()

        return map_objects(value, unpack)

    def __str__(self) -> str:
        return self.name


def map_leaves(value: Any, function: Callable[[Any], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map_leaves(item, function) for item in value)
    if type(value) is dict:
        return {key: map_leaves(item, function) for key, item in value.items()}
    return function(value)


def map_objects(value: Any, function: Callable[[Any], Any]) -> Any:
    """A parameter's value, with `function` applied to all in it that is no plain data."""
    plain = (type(None), bool, int, float, str)
    return map_leaves(value, lambda leaf: leaf if type(leaf) in plain else function(leaf))


def _pickle_without_libraries(name: str, found: Any) -> tuple[bytes, str]:
    """For code that uses modules which no pickle can hold. Also gives any doubt that this leaves."""
    for module in own_modules().values():
        try:
            _pickle(module, [module])
        except BadInput:
            take_for_library_if_on_python_path(module)
    modules = own_modules()
    try:
        return _pickle(found, modules.values()), ""
    except BadInput as error:
        # A library that is installed for editing may hold what no pickle can.
        named = inspect.isclass(found) or inspect.isfunction(found)
        home = modules.get((found if named else type(found)).__module__)
        try:
            return _pickle(
                found, [home] if home else []
            ), f"the workers import part of it themselves ({error})"
        except BadInput:
            raise BadInput(f"{name} cannot be sent to a worker: {error}") from None


def _pickle(thing: Any, by_value: Collection[ModuleType]) -> bytes:
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in by_value if module.__name__ not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Packer(buffer := io.BytesIO()).dump(thing)
    except (pickle.PicklingError, TypeError, ValueError) as error:
        raise BadInput(describe(error)) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return buffer.getvalue()


class _Packer(cloudpickle.Pickler):
    """Gives each version of a class an id of its own.

    Under cloudpickle's id, unpickling would replace the methods of the user's live class with
    copies that no longer see its module's globals, so that later edits would have no effect.
    """

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            # cloudpickle drops the file's name, which a traceback needs to show the user's line.
            return marshal.loads, (marshal.dumps(obj),)
        reduced = super().reducer_override(obj)
        if not inspect.isclass(obj) or reduced is NotImplemented or len(reduced) < 3:
            return reduced
        make, (*arguments, class_id, extra), *state = reduced
        version = hashlib.sha256(f"{class_id} {Digest(obj).value}".encode()).hexdigest()
        return make, (*arguments, version, extra), *state


def name_of(thing: Any) -> str:
    """A description that is the same in every process."""
    if isinstance(thing, str | UserCode | Path):
        return str(thing)
    if isinstance(thing, set | frozenset):
        return "{" + ", ".join(sorted(map(name_of, thing))) + "}"
    if hasattr(thing, "__qualname__"):
        return f"{thing.__module__}:{thing.__qualname__}"
    # scikit-learn abbreviates a long repr, which could hide a changed parameter.
    abbreviates = "N_CHAR_MAX" in inspect.signature(thing.__repr__).parameters
    text = thing.__repr__(N_CHAR_MAX=10**6) if abbreviates else repr(thing)
    return re.sub(r" at 0x[0-9a-f]+", "", " ".join(text.split()))


@cache
def _unpickle(code: UserCode) -> Any:
    return code.fresh()


def forget_late_imports(code: UserCode) -> None:
    """For a worker that has served an earlier run, and may hold modules that were edited since."""
    for name in list(sys.modules):
        if name.partition(".")[0] in code.late_imports:
            del sys.modules[name]


def _import(reference: str) -> Any:
    if ":" not in reference:
        raise BadInput(f"{reference!r} should have the form module:name")
    try:
        with loading_quietly():
            return pkgutil.resolve_name(reference)
    except Exception as error:  # a user's module may raise anything
        raise BadInput(f"{reference} cannot be imported: {describe(error)}") from None
