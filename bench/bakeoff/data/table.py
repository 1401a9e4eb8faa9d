"""A table before it is typed."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from bakeoff.errors import BadInput, unknown

MAX_ROWS, MAX_COLUMNS = 10_000_000, 20_000


@dataclass
class Table:
    frame: pd.DataFrame
    """Its index is each row's place among the data rows; an empty row leaves a gap in it."""
    has_header: bool = True
    separator: str = ","
    notes: list[str] = field(default_factory=list)

    def find(self, wanted: str | int, role: str = "column") -> str:
        """A column by its name, else by its name in another letter case, else by its position."""
        names, text = list(map(str, self.frame.columns)), str(wanted).strip()
        alike = [name for name in names if name_key(name) == name_key(text)]
        if text in names or len(alike) == 1:
            return text if text in names else alike[0]
        if text.removeprefix("-").isdecimal() and -len(names) <= int(text) < len(names):
            return names[int(text)]
        if "," in text and all(part.strip() in names for part in text.split(",")):
            raise BadInput(f"{role} {text!r}: give one name at a time, and repeat the flag")
        raise unknown(
            role if self.has_header else f"{role} (no header was found; see --header)",
            wanted,
            names,
        )


def name_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def positions(count: int) -> list[str]:
    """The names of columns that have none."""
    return [str(at) for at in range(count)]


def unique_names(cells: Iterable[object]) -> list[str]:
    names = [" ".join(str(cell).split()) or f"unnamed_{at}" for at, cell in enumerate(cells)]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise BadInput(
            f"two columns are named {repeated[0]!r}; rename one, or give --skip-rows if the header "
            "is further down"
        )
    return names


def check_size(rows: int, columns: int) -> None:
    if not rows or not columns:
        raise BadInput("the data is empty: it has no rows")
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise BadInput(
            f"the data is past the limit of {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns"
        )
