"""A hash of all that an object's behaviour depends on, equal in every process.

A pickle will not do: it holds file names, line numbers, random class ids and sets in any order.
"""

import dis
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from bakeoff.errors import describe
from bakeoff.models.own_modules import is_installed, own_modules

_READS_OUTSIDE = re.compile(
    r"open|read_\w+|load|load_\w+|loadtxt|genfromtxt|fromfile|from_pretrained|urlopen"
    r"|environ|getenv|import_module|__import__|eval|exec|globals"
)
_CODE_PARTS = (
    "co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars",
    "co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_exceptiontable",
)  # fmt: skip
_BOOKKEEPING = {
    "__annotations__", "__builtins__", "__cached__", "__dict__", "__doc__", "__file__",
    "__firstlineno__", "__loader__", "__module__", "__path__", "__slotnames__", "__spec__",
    "__warningregistry__", "__weakref__", "_abc_impl",
}  # fmt: skip


class Digest:
    def __init__(self, thing: Any) -> None:
        self.doubt = ""
        """Why an equal hash would not prove equal behaviour, if it would not."""
        self.late_imports: set[str] = set()
        """Own modules that a function imports only when it runs."""
        self._seen: dict[int, tuple[Any, str]] = {}
        try:
            self.value = self._hash(thing)
        except Exception as error:  # a user's object may raise anything when taken apart
            self.value, self.doubt = "", f"it cannot be inspected ({describe(error)})"

    @cached_property
    def _own(self) -> set[str]:
        return {"__main__", *own_modules()}

    def _is_library(self, name: Any) -> bool:
        return name in sys.modules and name not in self._own

    def _hash(self, thing: Any) -> str:
        if thing is None or type(thing) in (bool, int, float, complex, str):
            return repr(thing)
        if id(thing) not in self._seen:
            # Holding the object keeps its id from being reused. The number stands in for a cycle.
            self._seen[id(thing)] = thing, f"cycle {len(self._seen)}"
            content = thing if type(thing) is bytes else repr(self._parts(thing)).encode()
            self._seen[id(thing)] = thing, hashlib.sha256(content).hexdigest()[:16]
        return self._seen[id(thing)][1]

    def _parts(self, thing: Any) -> list[str]:
        if type(thing) in (set, frozenset):
            return ["set", *sorted(map(self._hash, thing))]
        return [type(thing).__name__, *map(self._hash, self._contents(thing))]

    def _contents(self, thing: Any) -> Any:
        if type(thing) in (list, tuple):
            return thing
        if type(thing) is dict:
            return thing.items()
        if type(thing) is np.ndarray:
            is_plain = not (thing.dtype.hasobject or thing.dtype.names)
            return str(thing.dtype), thing.shape, thing.tobytes() if is_plain else thing.tolist()
        if isinstance(thing, CodeType):
            return [getattr(thing, part) for part in _CODE_PARTS]
        if isinstance(thing, CellType):
            with suppress(ValueError):
                return [thing.cell_contents]
            return []
        if isinstance(thing, ModuleType):
            name = thing.__name__
            return [name, _release(name)] if self._is_library(name) else _members(thing)
        if isinstance(thing, type | FunctionType) and self._is_exported(thing):
            return thing.__module__, thing.__qualname__, _release(thing.__module__)
        if isinstance(thing, type):
            return thing.__qualname__, type(thing), thing.__bases__, _members(thing)
        if isinstance(thing, FunctionType):
            return self._function(thing)
        if isinstance(thing, cached_property):
            return [thing.func]
        return self._instance(thing)

    def _is_exported(self, thing: Any) -> bool:
        """Whether a library has it under its name, as against having made it for the user."""
        if not self._is_library(thing.__module__):
            return False
        found = sys.modules[thing.__module__]
        for name in thing.__qualname__.split("."):
            found = getattr(found, name, None)  # type: ignore[assignment]
        return found is thing or (isinstance(thing, type) and thing.__module__ == "builtins")

    def _function(self, function: FunctionType) -> list[Any]:
        home = function.__globals__
        parts = [function.__name__, function.__code__, function.__closure__, vars(function)]
        parts += [function.__defaults__, function.__kwdefaults__]
        if self._is_library(home.get("__name__")):
            return [*parts, _release(home["__name__"])]
        for name, *attributes in _globals_used(function.__code__):
            value = home.get(name)
            while attributes and isinstance(value, ModuleType):
                if self._is_library(value.__name__) or attributes[0] not in vars(value):
                    break
                value = vars(value)[attributes.pop(0)]
            parts.append(value)
        return parts + self._outside(function.__code__, home.get("__package__") or "")

    def _outside(self, code: CodeType, package: str) -> list[Any]:
        """What the code imports as it runs. Anything else that it reads then is a doubt."""
        found: list[Any] = []
        # A family's `load` reads only what its `save` wrote.
        signature = code.co_name, *code.co_varnames[: code.co_argcount]
        is_saved_model = signature in (("load", "self", "path"), ("save", "self", "model", "path"))
        for steps in _instructions(code):
            for at, step in enumerate(steps):
                reads = step.opcode in dis.hasname and _READS_OUTSIDE.fullmatch(step.argval)
                if reads and not is_saved_model:
                    self.doubt = f"{code.co_name} uses `{step.argval}`, which may read anything"
                if step.opname == "IMPORT_NAME":
                    is_relative = steps[at - 2].argval
                    found += self._import((package if is_relative else step.argval).split(".")[0])
        return found

    def _import(self, name: str) -> list[Any]:
        if not name or name in self.late_imports:
            return []
        if name == "__main__":
            self.doubt = "it imports from __main__ as it runs"
            return []
        spec = find_spec(name)
        if spec is None or spec.origin in ("built-in", "frozen"):
            return []
        places = list(spec.submodule_search_locations or [str(spec.origin)])
        if is_installed(name, places[0]):
            return [_release(name)]
        self.late_imports.add(name)
        found: list[Any] = []
        for place in map(Path, places):
            for file in sorted(place.rglob("*.py")) if place.is_dir() else [place]:
                code = compile(file.read_bytes(), file, "exec", dont_inherit=True)
                found += [code, *self._outside(code, name)]
        return found

    def _instance(self, thing: Any) -> list[Any]:
        reducer = cloudpickle.Pickler.dispatch_table.get(type(thing))
        reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
        if not isinstance(reduced, str):
            return [list(part) if isinstance(part, Iterator) else part for part in reduced]
        # It is pickled by its name, as compiled and cached functions are.
        home = getattr(thing, "__module__", None)
        if home in self._own:
            return [reduced, inspect.unwrap(thing)] if hasattr(thing, "__wrapped__") else [reduced]
        return [reduced, home and _release(home)]


def _members(owner: type | ModuleType) -> list[tuple[str, Any]]:
    return [(name, vars(owner)[name]) for name in sorted(vars(owner).keys() - _BOOKKEEPING)]


def _instructions(code: CodeType) -> Iterator[list[dis.Instruction]]:
    """Those of the code, and of each function, class or comprehension within it."""
    yield [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _globals_used(code: CodeType) -> Iterator[list[str]]:
    """Each global name with the attributes that follow it, as in `settings.DEPTH`."""
    for steps in _instructions(code):
        for at, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                attributes = takewhile(
                    lambda later: later.opname in ("LOAD_ATTR", "LOAD_METHOD"), steps[at + 1 :]
                )
                yield [step.argval, *(attribute.argval for attribute in attributes)]


@cache
def _release(module: str) -> str:
    """Changes when the library of a module is installed in another version."""
    name = module.partition(".")[0]
    if name == "bakeoff" or name in sys.stdlib_module_names:
        return ""
    digest = hashlib.sha256()
    try:
        record = distribution(name).read_text("RECORD") or ""
    except PackageNotFoundError:
        record = ""
    files = (line for line in record.splitlines() if line.startswith((f"{name}/", f"{name}.")))
    digest.update("".join(sorted(line for line in files if "sha256=" in line)).encode())
    with suppress(ValueError):
        if (spec := find_spec(name)) and spec.has_location:
            origin = Path(str(spec.origin))
            # No installer has recorded the files of a library that only lies on the path.
            is_loose = spec.submodule_search_locations and "-packages" not in origin.parents[1].name
            for file in (
                sorted(origin.parent.rglob("*.py")) if is_loose and not record else [origin]
            ):
                digest.update(file.read_bytes())
    return digest.hexdigest()
