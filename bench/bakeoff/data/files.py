"""Reads a file or a Python object into a table. Text stays text, and typed values keep their type."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types
from python_calamine import CalamineError

from bakeoff.data.delimited import read_delimited
from bakeoff.data.layout import find_table
from bakeoff.data.sheets import read_sheet
from bakeoff.data.table import Table, check_size, unique_names
from bakeoff.errors import BadInput
from bakeoff.study import Reading

MAX_BYTES = 4 * 2**30
_UNREADABLE = (OSError, EOFError, pa.ArrowException, CalamineError, zipfile.BadZipFile,
               lzma.LZMAError, zlib.error, ValueError)  # fmt: skip


def _open_zipped(path: Path, _: str) -> Any:
    archive = zipfile.ZipFile(path)
    names = [
        name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name
    ]
    if len(names) != 1:
        raise BadInput(f"it must hold one file, but holds {len(names)}")
    return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zipped,
}


def read_table(source: Any, reading: Reading, expected: Collection[str] = ()) -> Table:
    """`expected` holds names that the table may have, which show which row is the header."""
    if not isinstance(source, str | Path):
        table = _from_object(source, reading, expected)
    else:
        path = Path(source)
        if not path.is_file():
            raise BadInput(f"{path} is not a file")
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GB")
        try:
            table = _from_file(path, reading, expected)
        except BadInput as error:
            raise BadInput(f"{path}: {error}") from None
        except UnicodeError:
            raise BadInput(
                f"{path} is not {reading.encoding} text. If it is text, name its encoding, "
                "as in --encoding cp1252 or --encoding utf-16"
            ) from None
        except _UNREADABLE as error:
            cause = str(error).partition("\n")[0]
            raise BadInput(f"{path} cannot be read as a table: {cause}") from None
    check_size(*table.frame.shape)
    return table


def is_one_row(source: Any, expected: Collection[str]) -> bool:
    """A dictionary of single values, or a Series whose index holds the columns' names."""
    if isinstance(source, pd.Series):
        return str(source.name) not in expected and bool(
            source.index.astype("str").isin(expected).mean() > 0.5
        )
    return isinstance(source, Mapping) and all(map(types.is_scalar, source.values()))


def _from_object(source: Any, reading: Reading, expected: Collection[str] = ()) -> Table:
    if hasattr(source, "to_pandas"):
        source = source.to_pandas()
    if isinstance(source, np.ndarray) and source.ndim > 2:
        source = source.reshape(len(source), -1)
    try:
        frame = pd.DataFrame([dict(source)] if is_one_row(source, expected) else source)
    except (ValueError, TypeError) as error:
        raise BadInput(f"the data cannot be read as a table: {error}") from None
    named = isinstance(source, pd.DataFrame) or list(frame.columns) != list(range(frame.shape[1]))
    rows = slice(reading.skip_rows, max(0, len(frame) - reading.skip_footer))
    frame = frame.reset_index(drop=True).iloc[rows]
    return Table(frame.set_axis(unique_names(frame.columns), axis=1), named)


def _from_file(path: Path, reading: Reading, expected: Collection[str]) -> Table:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        frame = pd.read_parquet(path)
        return _from_object(frame.reset_index() if any(frame.index.names) else frame, reading)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return find_table(read_sheet(path, reading), reading.header, expected)
    text = _read_text(path, reading.encoding)
    suffix = Path(path.stem).suffix.lower() if suffix in _OPENERS else suffix
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _from_object(_read_json_lines(text), reading)
    if suffix == ".arff":
        return _from_object(_read_arff(text), reading)
    return find_table(read_delimited(text, reading, expected), reading.header, expected)


def _read_text(path: Path, encoding: str) -> str:
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise BadInput(f"unknown encoding {encoding!r}; try utf-8, cp1252 or utf-16") from None
    with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        raw = file.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise BadInput(f"it unpacks to more than the limit of {MAX_BYTES // 2**30} GB")
    text = str(raw, encoding).removeprefix("\ufeff").removesuffix("\x1a")
    if "\0" in text:
        raise UnicodeError
    return text


def _read_json_lines(text: str) -> pd.DataFrame:
    return pd.read_json(
        io.StringIO(text),
        lines=not text.lstrip().startswith("["),
        dtype=False,
        convert_axes=False,
        precise_float=True,
    )


def _read_arff(text: str) -> pd.DataFrame:
    from scipy.io import arff  # slow to import

    try:
        rows, described = arff.loadarff(io.StringIO(text))
    except (NotImplementedError, StopIteration, IndexError, UnicodeError) as error:
        raise BadInput(
            "only ARFF with dense rows of numbers, dates and ASCII categories can be read; "
            f"save it as CSV ({error})"
        ) from None
    frame = pd.DataFrame(rows)
    for name, kind in zip(described.names(), described.types(), strict=True):
        if kind == "nominal":
            labels = frame[name].str.decode("ascii").str.strip("'")
            frame[name] = labels.mask(labels == "?").astype("category")
    return frame
