"""The commands that follow a run, through the command line and Python, on a small and a large table."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

import bakeoff
from peers.harness import RUNS, Case, Row, command, timed
from tables import table_file

_NEW_ROWS = {"used_fiat_500": 1_000, "food_delivery_time": 100_000}


def _measure(data: str) -> list[Row]:
    path, target = table_file(data)
    folder, new = RUNS / f"commands-{data}", RUNS / "new-rows.csv"
    command("run", path, "--target", target, "--budget", 4, "--fresh", "--out", folder)
    rows = pd.read_csv(path).sample(_NEW_ROWS[data], replace=True, random_state=0)
    rows.to_csv(new, index=False)
    run = bakeoff.load(folder)
    run.predict(rows.head())
    calls = {
        "predict": ((new,), partial(run.predict, rows)),
        "predict --interval 0.9": ((new,), partial(run.predict, rows, interval=0.9)),
        "score": ((new,), partial(run.score, rows)),
        "ablate --model xgboost --budget 10": ((), partial(run.ablate, "xgboost", budget=10)),
    }
    return [
        {
            "command": line,
            "new_rows": len(rows),
            "command_seconds": command(*line.split(), folder, *files)["command_seconds"],
            "python_seconds": timed(call),
        }
        for line, (files, call) in calls.items()
    ]


def cases() -> Iterator[Case]:
    for data in _NEW_ROWS:
        yield Case({"data": data}, partial(_measure, data))
