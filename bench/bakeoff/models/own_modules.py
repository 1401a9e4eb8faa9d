"""Tells a user's own modules from installed ones, and imports them as they are on disk now."""

import importlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

_libraries = {"bakeoff"}
"""Packages that are no user's own, wherever they lie."""


@cache
def is_installed(name: str, location: str) -> bool:
    """For the module `name`, which lies at `location`."""
    path, package = Path(location), name.partition(".")[0]
    if package in _libraries or {"site-packages", "dist-packages"} & set(path.parts):
        return True
    # The standard library, or a folder that `pip install --target` has filled.
    roots = (place.parent for place in (path, *path.parents) if place.stem == package)
    return path.is_relative_to(Path(importlib.__file__).parents[1]) or any(
        path.relative_to(root).parts[0] in _recorded(root) for root in roots
    )


@cache
def _recorded(folder: Path) -> set[str]:
    """The files and folders in it that an installer put there."""
    records = (record.read_text(encoding="utf-8") for record in folder.glob("*.dist-info/RECORD"))
    return {re.split("[/,]", line)[0] for record in records for line in record.splitlines()}


def take_for_library_if_on_python_path(module: ModuleType) -> None:
    """Workers search the same path, so they can import it themselves."""
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    package = module.__name__.partition(".")[0]
    if PathFinder.find_spec(package, [str(Path(entry).absolute()) for entry in entries]):
        _libraries.add(package)
        is_installed.cache_clear()


def own_modules() -> dict[str, ModuleType]:
    """The loaded modules of the user's own, but for packages with compiled parts."""
    own, compiled = {}, set()
    for name, module in list(sys.modules.items()):
        # Through its dict, since a lazy module would load when asked for an attribute.
        facts = getattr(module, "__dict__", {})
        if facts.get("__name__") != name or name == "__main__" or not facts.get("__spec__"):
            continue
        location = facts.get("__file__") or next(iter(facts.get("__path__", ())), None)
        if isinstance(location, str) and not is_installed(name, location):
            own[name] = module
            if location.endswith(tuple(EXTENSION_SUFFIXES)):
                compiled.add(name.partition(".")[0])
    return {name: own[name] for name in own if name.partition(".")[0] not in compiled}


class _SourceLoader(SourceFileLoader):
    """Cached bytecode misses an edit of the same length within the same second."""

    def exec_module(self, module: ModuleType) -> None:
        # A module may be pickled into a saved model, which should not name this class.
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = SourceFileLoader(self.name, self.path)
        exec(self.source_to_code(self.get_data(self.path), self.path), vars(module))


class _SourceFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if not spec or type(spec.loader) is not SourceFileLoader:
            return None
        if is_installed(name, str(spec.origin)):
            return None
        spec.loader = _SourceLoader(name, str(spec.origin))
        return spec


@contextmanager
def importing_afresh(folder: Path) -> Iterator[None]:
    """Own modules are read again, from `folder` first. Afterwards the earlier ones are back."""
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    before, finder = own_modules(), _SourceFinder()
    for name, module in before.items():
        # One that is being imported has called us, and would do so again.
        is_caller = getattr(module.__spec__, "_initializing", False)
        if not is_caller and PathFinder.find_spec(name.partition(".")[0]):
            del sys.modules[name]
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        yield
    finally:
        for name in own_modules():
            del sys.modules[name]
        sys.modules.update(before)
        sys.meta_path.remove(finder)
        sys.path.remove(str(folder))
