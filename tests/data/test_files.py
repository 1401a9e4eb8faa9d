"""A file as people save it gives the same rows as a clean one, or a message that names the cause."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bakeoff import BadInput
from bakeoff.data.files import read_table
from bakeoff.study import Reading
from helpers import churn_table, load

TABLE = churn_table(60)
CLEAN = TABLE.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)


def dated(spelling):
    return TABLE.assign(joined=pd.to_datetime(TABLE["joined"]).dt.strftime(spelling)).to_csv(
        index=False
    )


def charged(spelling):
    return TABLE.assign(charge=TABLE["charge"].map(spelling, na_action="ignore")).to_csv(
        index=False
    )


def saved(content, name="rows.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


VARIANTS = {
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 7),
    "title": "Customers, 2024\nExported today\n\n" + CLEAN,
    "padded title": "Customers,,,,,,\n,,,,,,\n" + CLEAN,
    "excel's sep line": "sep=;\n" + TABLE.to_csv(index=False, sep=";"),
    "no header": BODY,
    "no header, decimal commas": TABLE.to_csv(index=False, header=False, sep=";", decimal=","),
    "empty rows": CLEAN.replace("\n", "\n\n", 5) + ",,,,,,\n   \n",
    "padded cells": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN + HEADER + "\n",
    "other case": CLEAN.replace("basic", "BASIC", 9).replace("Yes", "yes", 3),
    "other forms of letters": CLEAN.replace("basic", "\uff42asic", 2)
    .replace("pro", "pro.", 2)
    .replace(",3", ",\uff13"),
    "title with a comma above semicolons": "Customers, 2024\n" + TABLE.to_csv(index=False, sep=";"),
    "title above tabs": "Customers\n" + TABLE.to_csv(index=False, sep="\t"),
    "title with one cell too few": "a, b, c, d, e, f\n" + CLEAN,
    "spaces": TABLE.to_csv(index=False, sep=" ", na_rep="NA"),
    "aligned columns": TABLE.to_string(index=False),
    "comments": "# by logger, v2, a, b, c, d, e\n# in EUR\n"
    + CLEAN.replace("\nC-00009", "\n# x\nC-00009"),
    "header as a comment": "# " + CLEAN,
    "trailing commas below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "some trailing commas": CLEAN.replace("\n", ",\n", 9),
    "quotes after spaces": CLEAN.replace(",basic", ', "basic"'),
    "units row": HEADER + "\n,years,EUR,,,,\n" + BODY,
    "second header": "a,b,c,d,e,f,g\n" + CLEAN,
    "footer": CLEAN + "\nSource: our shop\n(60 rows)\n",
    "padded footer": CLEAN + "Source: our shop,,,,,,\n",
    "totals": CLEAN + f"Total,{TABLE['age'].sum()},{TABLE['charge'].sum():.2f},,,,60\n",
    "unnamed totals": CLEAN + f",{TABLE['age'].sum()},{TABLE['charge'].sum():.2f},,,,60\n",
    "subtotal": CLEAN.replace(
        "\nC-00009", f"\nNorth total,{TABLE['age'][:9].sum()},,,,,9\nC-00009"
    ),
    "named zone": dated("%Y-%m-%d 00:00:00 EST"),
    "offset": dated("%Y-%m-%d 00:00-08:00"),
    "ctime": dated("%a %b %d 00:00:00 %Y"),
    "compact dates": dated("%Y%m%d"),
    "short month names": dated("%d-%b-%y"),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%y"),
    "dotted dates": dated("%d.%m.%Y"),
    "month names": dated("%b %d, %Y"),
    "timestamps": dated("%Y-%m-%dT00:00:00Z"),
    "currency": charged("${:,.2f}".format),
    "european thousands": charged(
        lambda amount: f"{amount:,.2f} €".translate(str.maketrans(",.", ".,"))
    ),
    **{
        f"missing as {mark}": TABLE.to_csv(index=False, na_rep=mark)
        for mark in ("NA", "?", "#N/A", "null", "-")
    },
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_rows_of_the_frame(variant):
    assert (
        load(saved(VARIANTS[variant]), target=6).fingerprint()
        == load(TABLE, target="churn").fingerprint()
    )


def test_other_formats_give_the_same_rows():
    TABLE.to_parquet("rows.parquet")
    TABLE.assign(joined=pd.to_datetime(TABLE["joined"])).to_excel(
        "rows.xlsx", index=False, startrow=2, startcol=1
    )
    files = ["rows.parquet", "rows.xlsx", saved(gzip.compress(CLEAN.encode()), "rows.csv.gz")]
    assert {load(file, target="churn").fingerprint() for file in files} == {
        load(TABLE, target="churn").fingerprint()
    }


def test_the_values_are_the_right_ones():
    dataset = load(saved(VARIANTS["european thousands"]), target="churn")
    kinds = [column.kind for column in dataset.schema.columns]
    assert kinds == ["id", "number", "number", "category", "boolean", "date", "target"]
    np.testing.assert_array_equal(dataset.rows.features.numbers[:, 1], TABLE["charge"])
    assert (
        dataset.rows.features.numbers[0, 3]
        == (pd.Timestamp(TABLE["joined"][0]) - pd.Timestamp(0)).days
    )


def column_file(values, separator=","):
    return pd.DataFrame({"x": values * 10, "y": ["a", "b"] * 10}).to_csv(index=False, sep=separator)


@pytest.mark.parametrize(
    ("content", "message", "flag", "first"),
    [
        (column_file(["01/02/2024", "03/04/2024"]), "--day-first", {"day_first": True}, 19_754),
        (column_file(["1.234", "2.500"], ";"), "--decimal", {"decimal": ","}, 1_234),
        (column_file(["1,234", "2,500"]), "--decimal", {"decimal": ","}, 1.234),
        (
            column_file(["5", "6"]).replace("a", "é").encode("cp1252"),
            "--encoding",
            {"encoding": "cp1252"},
            5,
        ),
        (column_file(["5", "6"]).encode("utf-16"), "--encoding", {"encoding": "utf-16"}, 5),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(content, message, flag, first):
    with pytest.raises(BadInput, match=message):
        load(saved(content), target="y")
    assert load("rows.csv", target="y", **flag).rows.features.numbers[0, 0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "empty"),
        (CLEAN + "a,b\n" + BODY, "ragged: row 62 has 2 cells"),
        (CLEAN + "1,2,3,4,5,6,7,8\n", "ragged: row 62 has 8 cells"),
        (CLEAN.replace(",No\n", ',"No\n', 1), "quotation mark"),
        (bytes(range(256)) * 9, "not utf-8 text"),
        (CLEAN.replace("age", "plan"), "two columns are named 'plan'"),
        (TABLE.assign(age=np.inf).to_csv(), "'age' holds an infinite"),
        (TABLE.assign(churn="No").to_csv(), "only one class"),
        (TABLE.head(6).to_csv(), "too few rows"),
        (CLEAN.replace("churn", "churned"), "Did you mean 'churned'"),
        (TABLE[["id", "churn"]].assign(same=1).to_csv(index=False), "no column is left"),
        (TABLE.assign(churn=TABLE["id"]).to_csv(), "60 classes in 60 rows"),
        (TABLE.assign(age=["1,5", "2.5"] * 30).to_csv(), "mixes decimal marks"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_files_get_one_line(content, message):
    with pytest.raises(BadInput, match=message) as raised:
        load(saved(content), target="churn")
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("name", ["rows.xlsx", "rows.parquet", "rows.csv.gz", "rows.zip"])
def test_a_file_that_is_not_what_its_name_says(name):
    with pytest.raises(BadInput, match="cannot be read"):
        load(saved(CLEAN, name), target="churn")


def test_none_and_na_are_classes_and_blanks_are_dropped():
    dataset = load(
        saved(TABLE.assign(churn=["None", "NA", "007", ""] * 15).to_csv(index=False)),
        target="churn",
    )
    assert dataset.target.classes == (("007", "NA", "None"),)
    assert dataset.numbering[:4].tolist() == [0, 1, 2, 4]
    assert dataset.notes[0] == "Dropped 15 rows without a target."
    assert [note.split(" is read as a class")[0] for note in dataset.notes[1:]] == [
        "'NA' in 'churn'",
        "'None' in 'churn'",
    ]


def test_a_text_file_without_a_header_keeps_its_first_row():
    lines = [f"{label},message number {at} here" for at, label in enumerate(["ham", "spam"] * 15)]
    assert len(load(saved("\n".join(lines)), target=0).rows) == 30
    assert len(load(saved("\n".join(["kind,text", *lines])), target=0).rows) == 30


def test_a_name_wins_over_a_position_and_a_study_overrides_a_type():
    dataset = load(
        TABLE.rename(columns={"churn": "1"}), target="1", types={"age": "category", "id": "text"}
    )
    assert dataset.target.classes == (("No", "Yes"),)
    assert [column.kind for column in dataset.schema.columns[:2]] == ["text", "category"]


def test_stray_quotes_neither_merge_rows_nor_go_unnoticed():
    lines = [
        f"{'ab'[at % 2]}\t{start}message {at} here"
        for at, start in enumerate(['"', "", "", 'say "'] * 6)
    ]
    assert len(load(saved("\n".join(lines)), target=0).rows) == 24
    with pytest.raises(BadInput, match="quotation mark"):
        load(saved(CLEAN.replace(",basic", ',"basic', 2)), target="churn")


def test_short_years_that_may_come_first_are_refused():
    with pytest.raises(BadInput, match="four digits"):
        load(saved(dated("%y-%m-%d")), target="churn")


def test_years_as_names_and_separators_alone():
    rows = "".join(f"{'abc'[at % 3]},{at / 7},{at / 3}\n" for at in range(30))
    assert len(load(saved("land,2020,2021\n" + rows), target="2021").rows) == 30
    with pytest.raises(BadInput, match="empty"):
        load(saved(",,,\n,,,\n"), target=0)


def test_repeated_long_names_are_categories_and_unspaced_scripts_are_text():
    rng = np.random.default_rng(0)
    products = [f"very fine product number {at}" for at in rng.integers(80, size=900)]
    reviews = ["".join(rng.choice(list("这个产品非常好不太满意"), 12)) for _ in range(900)]
    dataset = load(
        pd.DataFrame({"product": products, "review": reviews, "y": np.arange(900) % 2}), target="y"
    )
    assert [column.kind for column in dataset.schema.inputs] == ["category", "text"]
    assert dataset.rows.features.counts[0][[0]].sum() == 12 + 11


def test_several_names_in_one_flag_are_explained():
    with pytest.raises(BadInput, match="repeat the flag"):
        load(churn_table(), target="churn", drop="age,plan")


@pytest.mark.parametrize(
    "content",
    [
        "48,7;97,2\n52,4;106,3\n66,0;132,7\n" * 5,
        "Weight, kg;Height\n" + "48,7;97,2\n52,4;106,3\n66,0;132,7\n" * 5,
        '"w"\t"h"\n' + "".join(f'"r{at}"\t{48.7 + at}\t{97.2 + at}\n' for at in range(30)),
    ],
    ids=["no header", "comma in the header", "row names"],
)
def test_the_first_line_does_not_sway_the_separator(content):
    rows = load(saved(content), target=-1).rows
    assert (rows.features.numbers[0].tolist(), rows.y[0].tolist()) == ([48.7], [97.2])


def test_a_comma_in_the_first_of_some_tab_separated_texts():
    lines = [
        "ham\tHello, see you",
        *(f"{'spam' if at % 2 else 'ham'}\tsee {at} now" for at in range(29)),
    ]
    dataset = load(saved("\n".join(lines)), target=0)
    assert (len(dataset.rows), dataset.target.classes) == (30, (("ham", "spam"),))


def test_flags_settle_the_separator_and_the_lines_to_skip():
    clean, junk = load(TABLE, target="churn").fingerprint(), "1:2:3:4:5:6:7\n"
    saved(junk * 2 + TABLE.to_csv(index=False, sep=":") + junk)
    assert (
        load("rows.csv", target="churn", sep=":", skip_rows=2, skip_footer=1).fingerprint() == clean
    )
    pd.concat([TABLE, TABLE[:2]]).to_excel("rows.xlsx", index=False, startrow=1)
    assert load("rows.xlsx", target="churn", skip_rows=1, skip_footer=2).fingerprint() == clean
    with pytest.raises(BadInput, match="sep: should be one"):
        load("rows.csv", target="churn", sep="ab")


def test_json_lines_and_arff():
    TABLE.to_json("rows.jsonl.gz", orient="records", lines=True)
    table = TABLE[["age", "charge", "plan", "churn"]]
    declared = "age numeric", "charge real", "plan {basic,plus,pro}", "churn {Yes,No}"
    head = "@relation r\n" + "".join(f"@attribute {line}\n" for line in declared) + "@data\n"
    saved(head + table.to_csv(index=False, header=False, na_rep="?"), "rows.arff")
    for file, frame in (("rows.jsonl.gz", TABLE), ("rows.arff", table)):
        assert load(file, target="churn").fingerprint() == load(frame, target="churn").fingerprint()
    with pytest.raises(BadInput, match="save it as CSV"):
        load(saved(head.replace("real", "string"), "rows.arff"), target="churn")


def test_a_row_that_is_left_out_is_named_and_ordinary_rows_never_are():
    assert (
        "Left out data row 60 as totals: 'Total,"
        in load(saved(VARIANTS["totals"]), target=6).notes[0]
    )
    for seed in range(30):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(
            {
                "kind": rng.choice(["Total care", "Sum plan", "basic", "# 1"], 25),
                "step": rng.choice([-1, 1, 2], 25),
                "level": rng.choice(["unknown", *"0123456789"], 25),
                "y": rng.lognormal(0, 2, 25),
            }
        )
        assert len(load(saved(frame.to_csv(index=False)), target="y").rows) == 25, seed


def test_merged_cells_have_their_value():
    frame = TABLE.sort_values("plan").set_index(["plan", "id"])
    frame.to_excel("rows.xlsx", merge_cells=True)
    assert (
        load("rows.xlsx", target="churn").fingerprint()
        == load(frame.reset_index(), target="churn").fingerprint()
    )


def test_an_internal_error_is_not_taken_for_a_wrong_encoding(monkeypatch):
    with pytest.raises(BadInput, match="unknown encoding 'utf-9'"):
        load(saved(CLEAN), target="churn", encoding="utf-9")
    monkeypatch.setattr("bakeoff.data.files.find_table", lambda *_: [][0])
    with pytest.raises(IndexError):
        load("rows.csv", target="churn")


SALES = pd.DataFrame(
    {
        "grade": ["Poor", "Good"] * 15,
        "size": np.random.default_rng(0).normal(50, 9, 30).round(2),
        "y": np.random.default_rng(1).normal(100, 20, 30).round(1),
    }
)
SALES_NAMES, SALES_ROWS = SALES.to_csv(index=False).split("\n", 1)


def summary(label, statistic):
    return "{},{:.2f},{:.2f}\n".format(label, *SALES[["size", "y"]].agg(statistic))


@pytest.mark.parametrize(
    ("above", "below"),
    [
        (summary("All", "sum"), ""),
        (summary("Average", "mean"), ""),
        ("", summary("Median", "median")),
        ("", summary("", "sum") + "Source: our shop,,\n"),
        ("", "".join(summary(name.title(), name) for name in ("sum", "mean", "min", "max"))),
    ],
)
def test_summary_rows_go_wherever_they_stand(above, below):
    dataset = load(saved(f"{SALES_NAMES}\n{above}{SALES_ROWS}{below}"), target="y")
    assert dataset.rows.y[:, 0].tolist() == SALES["y"].tolist()


@pytest.mark.parametrize("row", ["Average,31.5,77\n", "Max,31.5,77\n"])
def test_a_word_alone_makes_no_row_a_summary(row):
    assert len(load(saved(f"{SALES_NAMES}\n{SALES_ROWS}{row}"), target="y").rows) == 31


def test_a_rare_category_beside_missing_numbers_is_no_row_of_units():
    frame = TABLE[["plan", "paperless", "age", "charge", "churn"]].copy()
    frame.loc[0] = ["gold", "Soon", np.nan, np.nan, "Maybe"]
    assert len(load(saved(frame.to_csv(index=False)), target="churn").rows) == 60


@pytest.mark.parametrize(
    ("content", "target"),
    [
        (SALES.to_csv(index=False, sep=" ", decimal=","), -1),
        (SALES.to_csv(index=False, sep=" ") + "Source: the ACME shop, Inc.\n", -1),
        ("# made by NumPy\n# " + SALES.to_csv(index=False, sep=" "), "y"),
        (SALES.assign(grade="a, b, c, d").to_csv(index=False, header=False, sep="\t"), -1),
        (SALES.assign(grade="1;2;3;4;5;6;7").to_csv(index=False), "y"),
        (SALES.assign(grade="a b\nc d\ne f\ng h").to_csv(index=False, sep=";"), -1),
        (SALES.to_csv(index=False, lineterminator="\t\n"), -1),
        (SALES.to_csv(index=False, header=["grade", 2020, 2021]), -1),
        ("Exported:,2024-01-01,,\n" + SALES.assign(z=SALES["y"]).to_csv(index=False), -1),
    ],
    ids=lambda value: str(value)[:24],
)
def test_other_marks_and_captions_do_not_hide_the_columns(content, target):
    dataset = load(saved(content), target=target)
    assert dataset.rows.y[:, 0].tolist() == SALES["y"].tolist()
    assert dataset.rows.features.numbers[:, 0].tolist() == SALES["size"].tolist()
    assert not any("second header" in note for note in dataset.notes)


def test_a_few_short_texts_are_not_parted_at_their_spaces():
    table = read_table(saved("nice film\nbad film\n"), Reading(header=False), ["text", "y"])
    assert table.frame["0"].tolist() == ["nice film", "bad film"]
