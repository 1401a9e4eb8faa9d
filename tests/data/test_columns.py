"""What a cell means, and that it means the same in every container."""

import json
import unicodedata
from datetime import time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bakeoff
from bakeoff import BadInput
from helpers import compare, load

ROWS = 60


def table(values):
    return pd.DataFrame(
        {"x": (list(values) * ROWS)[:ROWS], "z": np.arange(ROWS) / 7, "y": ["a", "b"] * 30}
    )


def read(values, container="csv", **settings):
    """The column x, and its features in each row."""
    data = table(values)
    if container != "frame":
        getattr(data, "to_" + container.replace("xlsx", "excel"))(f"rows.{container}", index=False)
        data = f"rows.{container}"
    dataset = load(data, target="y", **settings)
    return dataset.schema.columns[0], dataset.rows.features.numbers[:, :-1]


def day(text):
    return (pd.Timestamp(text) - pd.Timestamp(0)).days


@pytest.mark.parametrize("container", ["xlsx", "frame"])
def test_typed_numbers_are_not_read_as_text_beside_decimal_commas(container):
    assert read([8.655, "1,5", 1.25], container)[1][:3, 0].tolist() == [8.655, 1.5, 1.25]
    assert read([8.655, 1.234], container, decimal=",")[1][:2, 0].tolist() == [8.655, 1.234]


def test_decimals_in_parquet_stay_numbers():
    assert read([Decimal("8.655"), Decimal("1.250")], "parquet", decimal=",")[1][0, 0] == 8.655


@pytest.mark.parametrize(
    ("values", "container"),
    [
        *(
            ([timedelta(hours=17, minutes=11), timedelta(0)], kind)
            for kind in ("csv", "parquet", "frame")
        ),
        *(([time(17, 11), time(0, 0)], kind) for kind in ("csv", "parquet", "frame", "xlsx")),
        (["17:11", "00:00"], "csv"),
        (["5:11 PM", "12:00 AM"], "csv"),
    ],
)
def test_durations_and_times_of_day_are_seconds(values, container):
    assert read(values, container)[1][:2, 0].tolist() == [61_860, 0]


@pytest.mark.parametrize("container", ["csv", "parquet", "frame"])
def test_calendar_features_use_the_clock_as_written(container):
    moments = pd.to_datetime(["2024-01-31 23:00", "2024-07-01 01:00"]).tz_localize(
        "America/Los_Angeles"
    )
    assert read(moments, container)[1][:2, 1:].round(6).tolist() == [[1, 31, 2, 23], [7, 1, 0, 1]]


def test_time_orders_rows_by_the_moment():
    table(["2024-01-01 09:00+09:00", "2024-01-01 01:00+00:00"]).to_csv("rows.csv", index=False)
    assert np.diff(load("rows.csv", target="y", time="x").times)[0] == pytest.approx(1 / 24)


@pytest.mark.parametrize(
    ("values", "first"),
    [
        (["7/11/57", "4/22/82"], "1957-07-11"),
        (["7/11/31", "4/22/82", "1/2/04", "1/2/55"], "1931-07-11"),
        (["7/11/24", "4/22/19"], "2024-07-11"),
        (["Feb-24", "Sep-24"], "2024-02-01"),
        (["03/2024", "11/2023"], "2024-03-01"),
        (["Sat Feb 17 20:02:00 +0000 2024", "Sun Sep 08 04:43:00 +0000 2024"], "2024-02-17"),
        (["17 February 2024", "2024-09-08"], "2024-02-17"),
    ],
)
def test_dates(values, first):
    column, numbers = read(values)
    assert (column.kind, np.floor(numbers[0, 0])) == ("date", day(first))


def test_a_short_year_gets_its_century_from_the_training_rows():
    born = pd.date_range("1930-01-13", periods=ROWS, freq="400D")
    frame = pd.DataFrame({"born": born.strftime("%m/%d/%y"), "age": 2024.5 - born.year})
    run = compare(frame, target="age")
    assert run.predict({"born": "1/13/31"})["prediction"][0] == pytest.approx(93, abs=2)


@pytest.mark.parametrize("container", ["csv", "xlsx", "frame"])
def test_excel_serials_are_dates_when_the_study_says_so(container):
    numbers = read([45_339.5, 45_000], container, types={"x": "date"})[1]
    assert numbers[0, 0] == day("2024-02-17") + 0.5
    assert "'x' is read as numbers" in load(table([45_339.5, 45_000]), target="y").notes[0]


@pytest.mark.parametrize("values", [[[1], [2, 3]], [{"a": 1}, {"a": 2}], [b"\xff", b"\x00"]])
@pytest.mark.parametrize("container", ["parquet", "frame"])
def test_lists_structs_and_bytes_are_left_out_by_name(values, container):
    assert read(values, container)[0].kind == "unsupported"
    with pytest.raises(BadInput, match="'x' holds lists, structs or bytes"):
        read(values, container, types={"x": "category"})


def test_what_the_user_said_wins_over_a_stray_cell():
    column, numbers = read(["12,50", *["1,234"] * 59], decimal=".")
    assert (np.isnan(numbers[0, 0]), numbers[1, 0]) == (True, 1_234)
    assert "1 unreadable, such as '12,50'" in column.detail
    column, numbers = read(["01/13/2024", *["01/02/2024", "03/04/2024"] * 30], day_first=True)
    assert (np.isnan(numbers[0, 0]), numbers[1, 0]) == (True, day("2024-02-01"))
    assert "1 unreadable, such as '01/13/2024'" in column.detail


@pytest.mark.parametrize("letter", "TFYN")
def test_a_letter_among_numbers_is_missing_and_shown(letter):
    column, numbers = read([letter, *np.arange(14) / 8])
    assert (np.isnan(numbers[0, 0]), f"such as '{letter}'" in column.detail) == (True, True)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("No. of employees", "number"),
        ("price_index", "number"),
        ("Order No.", "id"),
        ("user_id", "id"),
    ],
)
def test_a_measurement_is_not_dropped_for_its_name(name, kind):
    frame = table(np.arange(ROWS) * 37).rename(columns={"x": name})
    assert load(frame, target="y").schema.columns[0].kind == kind


def test_padded_numbers_are_numbers_and_repeated_codes_are_categories():
    assert read([f"{at * 37:04}" for at in range(ROWS)])[1][1, 0] == 37
    assert read(["01234", "20095", "80331"])[0].kind == "category"


@pytest.mark.parametrize(
    ("values", "case", "distinct"),
    [
        (["AA", "Aa", "aa"], {}, 3),
        (["AaBb", "AABb", "aabb"], {}, 3),
        (["North", "north", "NORTH", "South"], {}, 2),
        (["ny", *["NY", "CA"] * 30], {}, 2),
        (["AA", "Aa", "aa", "BB"], {"x": "fold"}, 2),
        (["North", "north", "South"], {"x": "keep"}, 3),
    ],
)
def test_case_is_folded_only_where_it_looks_careless(values, case, distinct):
    categories = load(table(values), target="y", case=case).rows.features.categories
    assert len(np.unique(categories)) == distinct


def test_a_percentage_is_the_same_in_a_csv_file_and_a_workbook():
    shares = np.random.default_rng(0).integers(1, 100, ROWS)
    run = compare(
        pd.DataFrame({"off": [f"{share}%" for share in shares], "y": shares + 0.5}), target="y"
    )
    Path("new.csv").write_text("off\n10%\n80%\n")
    pd.DataFrame({"off": [0.1, 0.8]}).to_excel("new.xlsx", index=False)
    pd.testing.assert_frame_equal(run.predict("new.csv"), run.predict("new.xlsx"))
    assert run.predict("new.csv")["prediction"].tolist() == pytest.approx([10.5, 80.5], abs=1)
    with pytest.raises(BadInput, match="'off' has no percent signs"):
        run.predict({"off": [10, 80]})


def mixed_file():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "café": [" ".join(rng.choice(["café", "thé", "été", "bon"], 5)) for _ in range(200)],
            "veneer": rng.choice(["None", "Stone", "NA"], 200),
            "code": rng.choice(["007", "1.50", "012"], 200),
            "flag": rng.choice(["TRUE", "FALSE", ""], 200),
            "off": rng.choice(["10%", "25%", "80%"], 200),
            "when": rng.choice(["2024-02-17 23:00-08:00", "2024-03-01 01:00-08:00"], 200),
        }
    )
    y = frame["café"].str.count("café") + (frame["veneer"] == "None") + rng.normal(size=200) / 9
    frame.assign(y=y).to_csv("rows.csv", index=False)
    return Path("rows.csv")


def test_a_file_predicts_the_same_through_pandas_and_with_decomposed_accents():
    run = compare(mixed_file(), target="y")
    Path("nfd.csv").write_text(unicodedata.normalize("NFD", mixed_file().read_text()))
    for rows in ("nfd.csv", pd.read_csv("rows.csv")):
        pd.testing.assert_frame_equal(run.predict(rows), run.predict("rows.csv"))


def test_a_model_of_format_1_reads_cells_as_it_did():
    compare(mixed_file(), target="y", out="run")
    facts = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps(facts | {"format": 1}))
    schema, frame = (
        bakeoff.load("run").schema,
        pd.read_csv("rows.csv", dtype="str", na_filter=False),
    )
    row = frame[:1].assign(veneer="None", off="10%", when="2024-02-17 23:00-08:00")
    features = schema.features(row, schema.style)
    assert features.numbers[0, [1, 4, 6]].tolist() == pytest.approx([10, 18, 7])
    assert features.categories[0, 0] != 0


@pytest.mark.parametrize(
    ("values", "seconds"),
    [
        (["52:37", "1:03:35"], [3_157, 3_815]),
        (["1:23.5", "2:00.25"], [83.5, 120.25]),
        (["17:11", "18:00:05"], [61_860, 64_805]),
    ],
)
def test_race_times_are_minutes_and_seconds(values, seconds):
    assert read(values)[1][:2, 0].tolist() == seconds


def test_a_race_time_means_the_same_alone():
    run = compare(table(["52:37", "1:03:35"]), target="y")
    assert run.predict({"x": "52:37", "z": 1.0})["prediction"].tolist() == ["a"]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["Marketing 2020", "Junior 2021"], "category"),
        (["Batch 2020-01-05", "Trial 2020-01-05"], "category"),
        (["1.0.10", "2.1.13"], "category"),
        (["Mar 14, 19", "Sept 2, 21"], "date"),
        (["Wednesday, March 13, 2019", "Thu 14 March 2019"], "date"),
    ],
)
def test_only_dates_are_dates(values, kind):
    assert read(values)[0].kind == kind


def test_years_in_a_row_are_no_id():
    frame = table(range(1960, 2020)).assign(year=lambda rows: rows["x"])
    assert [column.name for column in load(frame, target="y").schema.inputs] == ["z", "year"]
