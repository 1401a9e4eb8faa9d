"""Tells the files that bakeoff wrote from a user's own. Only ours are replaced or removed.

It goes by names and contents rather than by a list, so it holds for the folders of every release,
and for one whose run was killed while writing.
"""

import base64
import csv
import json
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from bakeoff.errors import BadInput

REPORT, ABLATION = "report.html", "ablation.csv"
FIGURE_MARK = "drawn by bakeoff"
_MODEL_FILE = (
    r"model\.json|intervals\.npz|"
    r"(member|intervals)-\d+\.(json|encoder\.npz|family\.pkl|keras|npy|npz|pkl|ubj|cbm|txt)"
)
SEARCH_FILE = r"outcome\.npz|trials\.jsonl|trial-(\d+|exported)\.(npz|log)|(start|final-fit|intervals|prediction)\.log"
_PAGE_MARK = " · bakeoff</title>".encode()
_PARTIAL = r"(\.bakeoff)?\.partial"
_FIGURES = (
    "activations", "best-so-far", "boundaries", "column-importance", "confusion", "error-map",
    "fitted-curves", "learning-curves", "parameter-importance", "residuals", "scores",
    "training-score", "truth-table", "two-classes", "word-importance",
)  # fmt: skip
_HEAD_BYTES = 2**20


def files_named(folder: Path, pattern: str) -> list[Path]:
    """With those that were left half written."""
    name = re.compile(f"({pattern})({_PARTIAL})?")
    return [path for path in folder.glob("*") if name.fullmatch(path.name) and path.is_file()]


def model_files(folder: Path) -> list[Path]:
    """Those of the built-in families, and any others that the model's manifest lists."""
    listed = []
    with suppress(OSError, ValueError, KeyError, TypeError):
        listed = list(json.loads((folder / "model.json").read_bytes())["checksums"])
    return files_named(folder, "|".join([_MODEL_FILE, *map(re.escape, listed)]))


def remove_files(paths: Iterable[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)


def remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def holds_nothing(path: Path) -> bool:
    """Whether writing to it can lose nothing: it is new, empty, a pipe or a device."""
    return not path.is_dir() and not (path.is_file() and path.stat().st_size)


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _header(path: Path) -> list[str]:
    line = _head(path).decode(errors="replace").partition("\n")[0]
    with suppress(csv.Error):
        return next(csv.reader([line]), [])
    return []


def is_page(path: Path) -> bool:
    return _PAGE_MARK in _head(path)


def is_ablation(path: Path) -> bool:
    return _header(path)[:5] == ["model", "parameter", "value", "score", "gap"]


def starts_like(path: Path, text: str) -> bool:
    """Whether the file has the first line of this text."""
    return _head(path).partition(b"\n")[0] == text.encode().partition(b"\n")[0]


def refuse_to_replace(path: Path, is_ours: Callable[[Path], bool], advice: str) -> None:
    if not (holds_nothing(path) or is_ours(path)):
        raise BadInput(f"{path} was not written by bakeoff; {advice}")


def is_table_across_runs(path: Path) -> bool:
    names = _header(path)
    return names[:3] == ["study", "model", "metric"] and {"run", "verdict"} <= set(names)


def is_prediction_file(path: Path, training: list[str], kept: Collection[str]) -> bool:
    """Whether its columns are those of `bakeoff predict`, after any that were carried through."""
    names = _header(path)
    ours = [bool(re.fullmatch(r"(prediction|lower|upper)(_.+)?|proba_.*", name)) for name in names]
    if not names or not ours[-1] or names == training:
        return False
    first = len(ours) - [*ours[::-1], False].index(False)
    if not names[first].startswith("prediction"):
        return False
    # Many tables end in a column called prediction, but few in probabilities after it.
    carried = {name.removeprefix("input_") for name in names[:first]}
    return names[-1].startswith("proba_") or carried <= {*training, *kept}


def report_files(folder: Path, models: Iterable[str]) -> list[Path]:
    """The figures, then the page."""
    names = [f"{name}.png" for name in _FIGURES]
    names += [
        file
        for name in models
        for file in (f"effects-{name}.png", f"ablation-{name}.png", f"boundary-{name}.gif")
    ]
    page = (folder / REPORT).read_bytes() if is_page(folder / REPORT) else b""

    def is_ours(path: Path) -> bool:
        if path.suffix == ".partial":
            return True
        content = path.read_bytes()
        if path.name == REPORT:
            return bool(page) or not content
        # The first release did not mark its figures, but its page holds a copy of each.
        return FIGURE_MARK.encode() in content or base64.b64encode(content) in page

    figures = files_named(folder / "figures", "|".join(map(re.escape, names)))
    return list(filter(is_ours, figures + files_named(folder, re.escape(REPORT))))


def remove_report(folder: Path, models: Iterable[str]) -> None:
    if files := report_files(folder, models):
        remove_files(files)
        remove_if_empty(folder / "figures")
