"""Decides which spellings of a category or a class are the same value."""

import re
import unicodedata
from collections import defaultdict
from typing import Literal

import pandas as pd

from bakeoff.arrays import Array
from bakeoff.data import cells
from bakeoff.data.cells import Style
from bakeoff.data.numbers import BOOLEANS

Case = Literal["keep", "fold", "fold words"]
"""The last leaves single letters apart, whose case may be the point."""
_CODE_LENGTH, _DELIBERATE_SHARE = 2, 0.1


def spelling_key(text: str, case: Case = "fold words") -> str:
    """What the spellings of one value share."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = text.removesuffix(".") if text[-2:-1].isalpha() else text
    # pandas reads TRUE as True, and a file must mean the same after that.
    keeps = (case == "keep" and text.lower() not in ("true", "false")) or (
        case == "fold words" and len(text) == 1
    )
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text if keeps else text.casefold())


def infer_case(counts: pd.Series) -> Case:
    """From the rows of each spelling: whether case is meant, as in `AA` and `Aa`, or careless."""
    lower = counts.index.astype("str").str.lower()
    variants: dict[str, dict[str, int]] = defaultdict(dict)
    for text, rows in counts[lower.duplicated(keep=False)].items():
        variants[str(text).lower()][str(text)] = rows
    meant = [_is_meant(key, spellings) for key, spellings in variants.items() if len(key) > 1]
    return "keep" if sum(meant) > len(meant) / 2 else "fold words"


def _is_meant(key: str, rows: dict[str, int]) -> bool:
    usual = {key, key.upper(), key.title(), key.capitalize()}
    is_frequent = sorted(rows.values())[-2] >= _DELIBERATE_SHARE * sum(rows.values())
    is_code = len(key) <= _CODE_LENGTH and key not in (*BOOLEANS, *cells.MISSING, "ok")
    return len(rows.keys() - usual) > 1 or (is_code and is_frequent)


def category_keys(column: pd.Series, case: Case, style: Style) -> tuple[Array, list[str]]:
    """Each cell's index into a list of keys, where `007`, `7` and `7.0` are one. "" is missing."""
    codes, spellings = cells.distinct(column)
    keys = (re.sub(r"^0+(?=\d+$)", "", spelling_key(text, case)) for text in spellings)
    if not style.format_1:
        keys = (re.sub(r"^(-?\d+\.\d*[1-9])0+$", r"\1", key) for key in keys)
    missing = cells.MISSING - {"none"} if style.format_1 else cells.MISSING
    return codes, ["" if key.lower() in missing else key for key in keys]
