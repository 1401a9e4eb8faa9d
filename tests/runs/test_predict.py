import io
import json
import shutil
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bakeoff
from bakeoff.runs.csv_text import read_csv, to_csv
from helpers import churn_table, cli, compare

ROWS = churn_table()


@pytest.mark.parametrize("model", ["mlp", "xgboost", "linear"])
def test_a_new_process_reproduces_predictions_csv(churn_run, model):
    ROWS.iloc[:, ::-1].drop(columns="churn").assign(extra=1).to_csv(
        "new.csv", index=False, sep=";", decimal=","
    )
    done = cli("predict", churn_run.path, "new.csv", "--model", model, "--keep", "id")
    assert (done.returncode, done.stderr) == (0, "")
    stored = churn_run.predictions.query("model == @model")
    again = pd.read_csv(io.StringIO(done.stdout)).iloc[stored["row"]]
    assert again.columns.tolist() == ["id", "prediction", "proba_No", "proba_Yes"]
    assert again["id"].tolist() == ROWS["id"][stored["row"]].tolist()
    assert again["prediction"].tolist() == stored["prediction"].tolist()
    np.testing.assert_allclose(again["proba_Yes"], stored["proba_Yes"], atol=1e-5)


@pytest.mark.parametrize("model", ["mlp", "xgboost", "linear"])
def test_one_row_with_gaps_and_an_unseen_category(churn_run, model):
    Path("one.csv").write_text("AGE,charge,plan,paperless,joined\n79,,brand new,,\n")
    assert churn_run.predict("one.csv", model)["prediction"].tolist() == ["Yes"]


def test_a_column_of_mostly_unseen_categories_is_pointed_out(churn_run):
    with pytest.warns(UserWarning, match="'plan': 300 of 300 rows .* never saw, such as '.* plan'"):
        churn_run.predict(ROWS.assign(plan=ROWS["plan"] + " plan"), "linear")
    with warnings.catch_warnings(action="error"):
        churn_run.predict(ROWS.assign(plan=ROWS["plan"].replace("pro", "new")), "linear")


def test_a_model_that_cannot_be_opened_names_the_versions_that_differ(churn_run):
    shutil.copytree(churn_run.path, "run")
    facts = json.loads(Path("run/run.json").read_text())
    facts["versions"]["xgboost"] = "0.1"
    Path("run/run.json").write_text(json.dumps(facts))
    Path("run/models/xgboost/member-0.ubj").write_text("unreadable")
    with pytest.raises(bakeoff.BadInput, match=r"saved with xgboost 0.1 \(here [\d.]+\)$"):
        bakeoff.load("run").predict(ROWS, "xgboost")


def test_a_column_that_looks_like_another_type_now():
    codes = np.array(["007", "12", "A1", "B2"])[np.arange(120) % 4]
    run = compare(
        pd.DataFrame({"code": codes, "flag": np.arange(120) % 3 == 0, "y": codes}), target="y"
    )
    assert run.predict(pd.DataFrame({"code": [7.0, 12.0], "flag": ["no", "1"]}))[
        "prediction"
    ].tolist() == ["007", "12"]


def test_rows_without_a_header_may_leave_the_target_out():
    table = ROWS[["churn", "age", "charge"]]
    table.to_csv("train.csv", index=False, header=False)
    table.drop(columns="churn").to_csv("new.csv", index=False, header=False)
    run = compare("train.csv", target=0)
    pd.testing.assert_frame_equal(run.predict("new.csv"), run.predict("train.csv"))


def test_what_cannot_be_predicted_is_named(churn_run):
    with pytest.raises(bakeoff.BadInput, match="lack the column 'age'"):
        churn_run.predict(ROWS.drop(columns="age"))
    with pytest.raises(bakeoff.BadInput, match="'age' was a number"):
        churn_run.predict(ROWS.assign(age=ROWS["plan"]), "linear")
    with pytest.warns(UserWarning, match="'old'"):
        churn_run.predict(ROWS.assign(age=["old", *ROWS["age"][1:]]), "linear")


def test_a_folder_cannot_smuggle_code_in(churn_run):
    shutil.copytree(churn_run.path, "run")
    for manifest in Path("run").glob("models/*/model.json"):
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"checksums": {}}))
    path = Path("run/models/mlp/member-0.keras")
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    config = json.loads(parts["config.json"])
    config["config"]["layers"][1]["config"]["activation"] = {
        "module": "this",
        "class_name": "function",
        "config": "s",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (parts | {"config.json": json.dumps(config)}).items():
            archive.writestr(name, content)
    with pytest.raises(bakeoff.BadInput, match="did not write"):
        bakeoff.load("run").predict(ROWS, "mlp")
    np.save("run/models/linear/member-0.npy", np.array([print], object))
    with pytest.raises(bakeoff.BadInput, match="allow_pickle"):
        bakeoff.load("run").predict(ROWS, "linear")


def test_formulas_stay_text_and_numbers_stay_numbers():
    cells = ["=1+1", "@x", "-1", "+2.5", "-a", "'=x", "NA", "007"]
    Path("out.csv").write_text(to_csv(pd.DataFrame({"=name": cells})))
    assert Path("out.csv").read_text().split() == [
        "'=name",
        "'=1+1",
        "'@x",
        "-1",
        "+2.5",
        "'-a",
        "''=x",
        "NA",
        "007",
    ]
    assert read_csv(Path("out.csv"))["=name"].tolist() == cells


def test_a_new_files_own_decimal_mark_and_leading_gap_are_respected():
    table = ROWS[["age", "charge", "churn"]].dropna()
    table.to_csv("train.csv", index=False, header=False, sep=";", decimal=",")
    run = compare("train.csv", target=2)
    Path("new.csv").write_text(",1.125,No\n")
    pd.testing.assert_frame_equal(run.predict("new.csv"), run.predict(np.array([[np.nan, 1.125]])))
