"""The public tables that the benchmarks use, from the folder that BAKEOFF_DATA names."""

import os
import sys
from pathlib import Path

import pandas as pd

HELD_BACK = (
    *("qsar_biodeg", "spambase", "online_shoppers", "splice", "dry_bean", "airfoil"),
    *("power_plant", "diamonds", "titanic", "phoneme", "ames", "adult"),
)
"""No default is chosen on these."""
TEXTS = ("sms", "banking77")
CLASSIC: dict[str, tuple[str, str | int]] = {
    "pima": ("pima-indians-diabetes.data.csv", 8),
    "telco": ("tables/Telco-Customer-Churn.csv", "Churn"),
    "letter": ("tables/letterdata.csv", "letter"),
    "california": ("tables/california-housing.csv", "median_house_value"),
    "titanic": ("tables/titanic.csv", "Survived"),
    "phoneme": ("tables/phoneme.csv", 5),
    "adult": ("tables/adult-train.csv", 14),
    "ames": ("tables/AmesHousing.csv", "SalePrice"),
    "sms": ("tables/sms_spam.csv", "type"),
}


def _data_file(name: str) -> Path:
    path = Path(os.environ.get("BAKEOFF_DATA", "."), name)
    if not path.is_file():
        sys.exit(f"{path} is missing; docs/performance.md lists the files that BAKEOFF_DATA needs")
    return path


def _suite() -> pd.DataFrame:
    return pd.read_csv(_data_file("suite/index.csv"), index_col="name")


def suite_tables() -> list[str]:
    return [name for name in _suite().index if name not in TEXTS]


def development_tables() -> list[str]:
    return [name for name in (*CLASSIC, *_suite().index) if name not in (*HELD_BACK, *TEXTS)]


def table_file(name: str) -> tuple[Path, str | int]:
    """The file and its target."""
    file, target = CLASSIC.get(name) or (f"suite/{name}.csv.gz", _suite()["target"][name])
    return _data_file(file), target


def table_task(name: str) -> str | None:
    if name in CLASSIC:
        return None
    return "regression" if _suite()["task"][name] == "regression" else "classification"


def table_rows(name: str) -> int:
    return int(_suite()["rows"][name])
