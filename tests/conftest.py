import os

# The tests run side by side, and libraries would each take every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")

import pytest

from helpers import churn_table, compare


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Default run folders land in the test's own folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def churn_run(tmp_path_factory):
    """All three models on a mixed table, with a report."""
    folder = tmp_path_factory.mktemp("churn")
    churn_table().to_csv(folder / "churn.csv", index=False)
    small = {"mlp": {"params": {"epochs": 8}}, "xgboost": {}, "linear": {}}
    return compare(
        folder / "churn.csv",
        target="churn",
        models=small,
        trials=6,
        folds=2,
        out=folder / "run",
        report=True,
    )
