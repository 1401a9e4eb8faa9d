"""Output row i predictions input row i, and a run knows its file's names and row numbers."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bakeoff
from bakeoff.runs.csv_text import to_csv
from helpers import churn_table, compare

ROWS = churn_table(100)
LINES = ROWS.to_csv(index=False).splitlines()
GAPPED = ROWS.head(4).set_axis([0, 2, 5, 6]).reindex(range(7))


def gapped(empty, end="\n"):
    lines = [LINES[0], LINES[1], empty, LINES[2], empty, empty, *LINES[3:5], empty, empty]
    return end.join(lines) + end


FILES = {
    "blank lines": gapped(""),
    "separators": gapped(",,,,,,"),
    "spaces": gapped("  "),
    "short rows": gapped(",,", "\r\n"),
    "title": "Customers\n\n\n" + gapped(" "),
    "lines above": "\n\n" + gapped(""),
    "doubled line ends": gapped("", "\r\r\n"),
    "no header": gapped("").partition("\n")[2],
}


@pytest.mark.parametrize("name", [*FILES, "sheet"])
def test_an_empty_row_gets_an_empty_prediction(churn_run, name):
    path = Path("new.xlsx" if name == "sheet" else "new.csv")
    if name == "sheet":
        GAPPED.to_excel(path, index=False, startrow=2)
    else:
        path.write_bytes(FILES[name].encode())
    predicted = churn_run.predict(path, "linear", keep="id")
    assert predicted["id"].fillna("").tolist() == GAPPED["id"].fillna("").tolist()
    expected = churn_run.predict(ROWS.head(4), "linear").set_axis([0, 2, 5, 6]).reindex(range(7))
    pd.testing.assert_frame_equal(predicted.drop(columns="id"), expected)


@pytest.mark.parametrize("end", ["\n\n", "\r\r\n", "\r\n\r\n"])
@pytest.mark.parametrize("count", [1, 5])
def test_doubled_line_ends_are_no_empty_rows(churn_run, end, count):
    Path("new.csv").write_bytes((end.join(LINES[: count + 1]) + end).encode())
    assert len(churn_run.predict("new.csv", "linear")) == count


def test_one_column_and_whole_numbers_as_labels():
    run = compare(pd.DataFrame({"x": np.arange(60) / 7, "y": np.arange(60) // 30}), target="y")
    Path("new.csv").write_text('x\n0.5\n\n""\n8.5\n\n')
    written = pd.read_csv(io.StringIO(to_csv(run.predict("new.csv"))), dtype=str)
    assert written["prediction"].fillna("").tolist() == ["0", "", "", "1"]


@pytest.mark.parametrize("inserted", ["", "C-9,30,1.5,pro,No,2020-01-01,"])
def test_inserted_rows_are_counted_and_make_another_run(inserted):
    Path("rows.csv").write_text("\n".join(LINES))
    first = compare("rows.csv", target="churn").predictions["row"]
    Path("rows.csv").write_text("\n".join([*LINES[:31], inserted, *LINES[31:]]))
    second = compare("rows.csv", target="churn").predictions["row"]
    assert second.tolist() == (first + (first >= 30)).tolist()


def test_swapped_column_names_make_another_run():
    compare(ROWS, target="churn", out="run")
    with pytest.raises(bakeoff.BadInput, match="names are in another order"):
        compare(ROWS.rename(columns={"age": "charge", "charge": "age"}), target="churn", out="run")
