"""Runs all six families on the tables of suite/ in BAKEOFF_DATA, and copies the tables to results/suite."""

import shutil
from pathlib import Path

import bakeoff
from bakeoff.study import ALL_MODELS
from tables import suite_tables, table_file, table_rows, table_task

BUDGET = 5
# On larger tables, one trial of five folds can take all of so small a budget.
MOST_ROWS_TO_CROSS_VALIDATE = 4_000
RESULTS = Path("results/suite")


def main() -> None:
    datasets = [
        dict(zip(("path", "target"), table_file(name), strict=True))
        | {
            "task": table_task(name),
            "metric": "rmse" if table_task(name) == "regression" else "log_loss",
        }
        | ({"folds": 1} if table_rows(name) > MOST_ROWS_TO_CROSS_VALIDATE else {})
        for name in suite_tables()
    ]
    suite = bakeoff.suite(
        datasets, name="suite", models=list(ALL_MODELS), budget=BUDGET, report=False
    )
    print(suite)
    RESULTS.mkdir(exist_ok=True)
    for name in (
        "scores.csv",
        "ranks.csv",
        "pairs.csv",
        "tables.md",
        "figures/critical-differences.png",
        "figures/rank-and-time.png",
    ):
        shutil.copy(suite.path / name, RESULTS)


if __name__ == "__main__":
    main()
