"""CSV in which a user's text stays text when a spreadsheet opens it."""

from pathlib import Path
from typing import Any

import pandas as pd

# Apostrophes that were there already are escaped too, so that reading gives back exactly the text.
_FORMULA = r"'*[=+\-@\t\r]"
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"


def _escaped(values: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values):
        return values
    text = values.astype("str")
    return text.mask(
        text.str.match(_FORMULA, na=False) & ~text.str.fullmatch(_NUMBER, na=False), "'" + text
    )


def unescaped(text: pd.Series) -> pd.Series:
    return text.mask(text.str.match(f"'{_FORMULA}", na=False), text.str[1:])


def to_csv(frame: pd.DataFrame, **options: Any) -> str:
    names = _escaped(pd.Series(frame.columns, dtype="str"))
    safe = pd.DataFrame({name: _escaped(frame.iloc[:, at]) for at, name in enumerate(names)})
    return str(safe.to_csv(index=False, lineterminator="\n", **options))


def read_csv(path: Path, text: tuple[str, ...] = ()) -> pd.DataFrame:
    """The columns in `text` stay as typed, even if they look like numbers or like `NA`."""
    frame = pd.read_csv(
        path,
        dtype=dict.fromkeys(text, "str"),
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    for name in frame.select_dtypes("str").columns:
        frame[name] = unescaped(frame[name])
    return frame.set_axis(unescaped(pd.Series(frame.columns, dtype="str")).tolist(), axis=1)
