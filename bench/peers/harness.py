"""Runs a part's cases one after another, and saves after each so that it can be resumed."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import loky
import pandas as pd
import psutil

from bakeoff.atomic import write_atomically

RESULTS = Path("results/performance")
RUNS = Path("results/runs")
Row = dict[str, Any]


@dataclass(frozen=True)
class Case:
    keys: Row
    measure: Callable[[], list[Row]]


def measure_missing(part: str, cases: Iterable[Case], words: list[str]) -> None:
    path = RESULTS / f"{part}.csv"
    rows = pd.read_csv(path).to_dict("records") if path.exists() else []
    for case in cases:
        done = any(case.keys.items() <= row.items() for row in rows)
        if not done and set(words) <= set(map(str, case.keys.values())):
            new = [case.keys | row for row in case.measure()]
            print(
                pd.DataFrame(new).to_string(index=False, float_format="{:.5g}".format), flush=True
            )
            rows += new
            write_atomically(path, pd.DataFrame(rows).to_csv(index=False, float_format="%.5g"))


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that no side finds traces, caches or threads that another has left."""
    executor = loky.ProcessPoolExecutor(1, env={"TF_CPP_MIN_LOG_LEVEL": "3"})
    try:
        return executor.submit(function, *arguments).result()
    finally:
        executor.shutdown(kill_workers=True)


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def command(*arguments: object) -> Row:
    """Runs the command line; its wall-clock seconds, and the peak memory of all its processes."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "bakeoff", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(
                peak,
                sum(
                    member.memory_info().rss
                    for member in (process, *process.children(recursive=True))
                ),
            )
        with suppress(psutil.TimeoutExpired):
            process.wait(0.25)
    if process.returncode:
        sys.exit(f"bakeoff {' '.join(map(str, arguments))} ended with status {process.returncode}")
    return {"command_seconds": time.perf_counter() - began, "peak_gb": peak / 1e9}


def run_command(name: str, *arguments: object) -> list[Row]:
    """A fresh `bakeoff run`: a row for each model, with the figures of the whole command."""
    whole = command("run", *arguments, "--fresh", "--out", RUNS / name)
    summary = pd.read_csv(RUNS / name / "summary.csv")
    shown = [
        "model",
        "best",
        "metric",
        "score",
        "r2",
        "validation_score",
        "trials",
        "search_seconds",
        "fit_seconds",
        "predict_seconds",
    ]
    return [row | whole for row in summary.filter(shown).to_dict("records")]
