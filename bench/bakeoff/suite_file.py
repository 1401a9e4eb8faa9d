"""A suite's description: a study's keys, with a list of data sets in place of one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bakeoff.errors import BadInput
from bakeoff.study import SplitSpec, Study, anchored, with_flags
from bakeoff.text import folder_name


def studies_of(values: Mapping[str, Any], folder: Path) -> dict[str, dict[str, Any]]:
    """The checked settings of each data set's study, by its name. Files lie relative to `folder`."""
    shared, datasets = (
        {key: values[key] for key in values if key != "datasets"},
        values.get("datasets"),
    )
    if not (
        isinstance(datasets, list)
        and datasets
        and all(isinstance(entry, Mapping) for entry in datasets)
    ):
        raise BadInput("a suite needs a [[datasets]] table for each data set")
    studies: dict[str, dict[str, Any]] = {}
    for number, entry in enumerate(datasets, 1):
        name = str(entry.get("name") or _default_name(entry, number))
        if folder_name(name) in map(folder_name, studies):
            raise BadInput(f"two data sets are named {name!r}; give each its own name")
        own = {
            key: entry[key] for key in entry if key in Study.model_fields | SplitSpec.model_fields
        }
        data = shared.get("data", {}) | {key: entry[key] for key in entry if key not in own}
        try:
            studies[name] = anchored(
                with_flags(shared | {"data": data}, **own | {"name": name}), folder
            )
        except BadInput as error:
            raise BadInput(f"data set {name}: {error}") from None
    return studies


def _default_name(entry: Mapping[str, Any], number: int) -> str:
    if "path" in entry:
        return Path(str(entry["path"])).name.lstrip(".").split(".")[0]
    if not entry.keys() & {"openml", "builtin"}:
        raise BadInput(f"data set {number} needs one of path, builtin and openml")
    return f"openml-{entry['openml']}" if "openml" in entry else str(entry["builtin"])
