"""What a user waits for beside training: start-up and coordination."""

import signal
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from typing import Any

from sklearn.dummy import DummyClassifier

import bakeoff
from peers.harness import RUNS, Case, Row, command, in_new_process, timed
from tables import table_file

_FOLDER = RUNS / "responsiveness"
_POLL = """import sys, time, urllib.request
for _ in range(3000):
    urllib.request.urlopen(sys.argv[1]).read(), time.sleep(0.1)"""


def _help() -> list[Row]:
    return [
        {"measure": "seconds", "value": min(command("--help")["command_seconds"] for _ in range(3))}
    ]


def _start(model: str) -> list[Row]:
    path, target = table_file("telco")
    began = datetime.now(UTC).replace(tzinfo=None)
    command(
        "run",
        path,
        "--target",
        target,
        "--models",
        model,
        "--budget",
        5,
        "--no-report",
        "--fresh",
        "--out",
        _FOLDER,
    )
    with closing(sqlite3.connect(_FOLDER / "optuna.db")) as database:
        (first,) = database.execute("select min(datetime_start) from trials").fetchone()
    run = bakeoff.load(_FOLDER)
    return [
        {
            "measure": "seconds to the first trial",
            "value": (datetime.fromisoformat(first) - began).total_seconds(),
        },
        {"measure": "seconds over a budget of 5", "value": run.summary["overrun_seconds"][0]},
    ]


def _search(workers: int, **settings: Any) -> bakeoff.Run:
    return bakeoff.run(
        "pima",
        repeats=1,
        workers=workers,
        out=_FOLDER,
        fresh=True,
        report=False,
        quiet=True,
        **settings,
    )


def _two_workers() -> list[Row]:
    """A grid is never pruned, so both sides do the same work."""
    rates = [0.001 * step for step in range(1, 31)]
    grid = {"mlp": {"search": "grid", "params": {"epochs": 10, "learning_rate": rates}}}
    # A first search leaves its trace in both workers, so that neither side pays for one.
    _search(2, models=grid, trials=4)
    one, two = (_search(n, models=grid, trials=30).summary["search_seconds"][0] for n in (1, 2))
    return [{"measure": "trials a second, over those of one", "value": one / two}]


def _coordination() -> list[Row]:
    """The share of the workers' time that went to waiting for the coordinator, or for the window."""
    trials = _search(2, models="xgboost", trials=1_000).trials.sort_values("ended_at")
    return [
        {
            "measure": f"share of the search, {name}",
            "value": 1
            - part["seconds"][1:].sum() / (2 * (part["ended_at"].max() - part["ended_at"].min())),
        }
        for name, part in (("first 200 trials", trials[:200]), ("last 200 of 1,000", trials[-200:]))
    ]


def _coordination_under_a_budget() -> list[Row]:
    path, target = table_file("telco")
    run = bakeoff.run(
        path, target=target, budget=10, out=_FOLDER, fresh=True, report=False, quiet=True
    )
    busy = run.trials.groupby("model")["seconds"].sum()
    return [
        {
            "measure": f"share of the search, {row.model}",
            "value": 1 - busy[row.model] / (2 * row.search_seconds),
        }
        for row in run.summary.query("trials > 0").itertuples()
    ]


def _capacity() -> list[Row]:
    """Trials that do nothing, over as many parameters as the MLP has."""
    keys = [f"p{at}" for at in range(10)]

    class Idle(DummyClassifier):
        def get_params(self, deep: bool = True) -> Row:
            return dict.fromkeys(keys)

        def set_params(self, **params: Any) -> "Idle":
            return self

        def __sklearn_clone__(self) -> "Idle":
            return Idle()

    idle = {"estimator": Idle(), "params": {key: {"low": 0.0, "high": 1.0} for key in keys}}
    run = _search(2, models={"idle": idle}, trials=600, folds=1)
    return [{"measure": "trials a second", "value": 600 / run.summary["search_seconds"][0]}]


def _started(*arguments: object) -> "subprocess.Popen[str]":
    line = [sys.executable, "-m", "bakeoff", *map(str, arguments)]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def _interrupt() -> list[Row]:
    path, target = table_file("letter")
    # A shell's background jobs ignore Ctrl-C, and would pass that on.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    process = _started("run", path, "--target", target, "--fresh", "--out", _FOLDER)
    time.sleep(14)
    process.send_signal(signal.SIGINT)
    seconds = timed(process.communicate)
    assert process.returncode == 130, "the run was not interrupted"
    return [{"measure": "seconds to end after Ctrl-C", "value": seconds}]


def _polled() -> list[Row]:
    """The same trials, alone and while the dashboard is asked for all of them up to ten times a second."""
    path, target = table_file("telco")
    settings: Row = {
        "target": target,
        "models": "xgboost",
        "out": _FOLDER,
        "report": False,
        "quiet": True,
    }
    alone = bakeoff.run(path, trials=150, fresh=True, **settings).summary["search_seconds"][0]
    bakeoff.run(path, trials=1, fresh=True, **settings)
    dashboard = _started("dashboard", _FOLDER, "--port", 0)
    assert dashboard.stdout is not None
    address = next(word for word in dashboard.stdout.readline().split() if word.startswith("http"))
    # From a process of its own, as a browser would.
    poller = subprocess.Popen([sys.executable, "-c", _POLL, f"{address}api/studies/1"])
    polled = bakeoff.run(path, trials=150, **settings).summary["search_seconds"][0]
    assert poller.poll() is None
    for process in (poller, dashboard):
        process.terminate()
    return [{"measure": "search time, over that without it", "value": polled / alone}]


def cases() -> Iterator[Case]:
    yield Case({"case": "help"}, _help)
    for model in ("linear", "xgboost", "mlp"):
        yield Case({"case": model}, partial(_start, model))
    for name, measure in (
        ("two-workers", _two_workers),
        ("coordination", _coordination),
        ("coordination-budget", _coordination_under_a_budget),
        ("capacity", _capacity),
        ("dashboard", _polled),
        ("interrupt", _interrupt),
    ):
        yield Case({"case": name}, partial(in_new_process, measure))
