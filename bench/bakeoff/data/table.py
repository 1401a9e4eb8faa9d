"""A table before it is typed, and how it writes its numbers and dates."""

from dataclasses import dataclass, field, replace

import pandas as pd

from bakeoff.data import cells
from bakeoff.data.cells import Style
from bakeoff.errors import BadInput, unknown
from bakeoff.study import Reading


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
    return " ".join(name.casefold().replace("_", " ").split())


def style_of(table: Table, reading: Reading, training: Style | None = None) -> Style:
    """What a new file leaves open is as in training, unless its separator suggests otherwise."""
    training = training or Style()
    if (training.decimal, table.separator) in ((",", ","), (".", ";")):
        training = replace(training, decimal=None)
    columns = [column for _, column in table.frame.items()]
    style = cells.file_style(columns, Style(reading.decimal, reading.day_first), training)
    # Where cells are not parted by semicolons, a lone 1.234 has a decimal point; 1,234 stays open.
    if style.decimal is None and table.separator != ";":
        commas = (
            cells.sample_of(one).str.fullmatch(r"\W*\d+,\d{3}\W*")
            for one in columns
            if cells.is_textual(one)
        )
        return style if any(found.any() for found in commas) else replace(style, decimal=".")
    return style
