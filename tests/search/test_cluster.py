"""A real Dask scheduler with worker processes, and a real PostgreSQL server, on loopback."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

import optuna
import pytest
import sqlalchemy

import bakeoff
from faulty import Faulty
from helpers import assert_same_results, churn_table, compare, start, wait_for

ROWS = churn_table(150)
POSTGRES = os.environ.get("BAKEOFF_TEST_POSTGRES")


@pytest.fixture
def dask(tmp_path):
    """The scheduler's address, and a function that adds a worker in a folder of its own."""
    pytest.importorskip("distributed")
    processes, file = [], tmp_path / "scheduler.json"

    def launch(*arguments):
        folder = tmp_path / f"machine-{len(processes)}"
        folder.mkdir()
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *local]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    launch("scheduler", "--port", "0", "--scheduler-file", str(file))
    address = json.loads(
        wait_for(lambda: file.exists() and file.read_text().endswith("}") and file.read_text())
    )["address"]
    yield address, lambda: launch("worker", address, "--nthreads", "1", "--no-nanny")
    for process in processes:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_a_suite_with_an_own_metric_and_an_ablation_run_on_the_cluster(dask):
    address, add_worker = dask
    add_worker()
    ROWS.to_csv("rows.csv", index=False)
    datasets = [
        {"path": "rows.csv", "target": "age", "metric": lambda y, guess: abs(y - guess).max()}
    ]
    settings = {
        "models": "linear",
        "trials": 2,
        "folds": 2,
        "workers": 1,
        "report": False,
        "quiet": True,
    }
    there, here = (
        bakeoff.suite(datasets, scheduler=place, out=out, **settings).runs["rows"]
        for place, out in ((address, "a"), (None, "b"))
    )
    assert_same_results(there, here)
    assert there.summary["coverage"][0] == here.summary["coverage"][0] > 0.5
    assert there.ablate(params={"C": [1e-4]}, scheduler=address, quiet=True).table["gap"].max() > 0


@pytest.mark.slow
def test_results_equal_the_local_ones_when_a_worker_dies_and_another_joins(dask, tmp_path):
    import distributed

    address, add_worker = dask
    add_worker(), add_worker()
    marks = tmp_path / "marks"
    marks.mkdir()
    slow = {
        "estimator": Faulty(pause=0.15, marks=str(marks)),
        "params": {"C": {"low": 1e-3, "high": 10.0, "log": True}},
    }
    settings = {"target": "churn", "models": {"slow": slow, "xgboost": {}}, "trials": 8, "folds": 3}

    def kill_one_in_its_fit():
        os.kill(int(wait_for(lambda: list(marks.iterdir()))[0].name), signal.SIGKILL)
        add_worker()

    killer = threading.Thread(target=kill_one_in_its_fit)
    killer.start()
    remote = compare(ROWS, scheduler=address, out="remote", **settings)
    killer.join()
    assert "failed" not in set(remote.trials["state"])
    assert_same_results(remote, compare(ROWS, out="local", **settings))

    def pretend_to_be_old():
        import bakeoff.search.cluster as cluster

        versions = cluster.package_versions()
        cluster.package_versions = lambda: versions | {"xgboost": "0.1"}

    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(2)
        assert compare(ROWS, target="churn", scheduler=client).summary["score"][0] > 0.7
        client.run(pretend_to_be_old)
        with pytest.raises(bakeoff.BadInput, match=r"other versions: xgboost 0\.1"):
            compare(ROWS, target="churn", scheduler=client, fresh=True)


@pytest.mark.slow
@pytest.mark.skipif(
    not POSTGRES, reason="no PostgreSQL server: set BAKEOFF_TEST_POSTGRES to its URL"
)
def test_runs_share_a_database_and_no_password_is_kept(monkeypatch):
    url = sqlalchemy.make_url(POSTGRES)
    reader = url.set(drivername="postgresql+psycopg").render_as_string(hide_password=False)
    compare(ROWS, target="churn", storage=POSTGRES, trials=3, out="one")
    one = compare(ROWS, target="churn", storage=POSTGRES, trials=8, out="one", report=True)
    other = compare(ROWS, target="churn", storage=POSTGRES, trials=2, seed=1, out="other")
    assert_same_results(one, compare(ROWS, target="churn", trials=8, out="local"))
    for run in (one, other):
        name = f"data {json.loads((run.path / 'state.json').read_text())['id']}: linear"
        assert len(optuna.load_study(study_name=name, storage=reader).trials) == len(run.trials)
    monkeypatch.setenv("PGPASSWORD", url.password)
    dashboard = start("dashboard", "one", "--port", 0)
    try:
        address = re.search(r"http\S+", dashboard.stdout.readline())[0]
        assert name in urllib.request.urlopen(f"{address}api/studies").read().decode()
    finally:
        dashboard.terminate()
        dashboard.communicate()
    assert not Path("one/optuna.db").exists()
    assert not any(
        url.password.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file()
    )
    with pytest.raises(bakeoff.BadInput, match="authentication") as raised:
        compare(
            ROWS,
            target="churn",
            storage=url.set(password="s3cret").render_as_string(hide_password=False),
        )
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:s3cret@127.0.0.1:port/x",
        "mysql://me:s3cret@127.0.0.1/x",
        "postgresql://me:a@s3cret@127.0.0.1/x",
    ],
)
def test_a_malformed_url_is_not_echoed(url):
    with pytest.raises(bakeoff.BadInput, match="--storage") as raised:
        compare(ROWS, target="churn", storage=url)
    assert "s3cret" not in str(raised.value)
