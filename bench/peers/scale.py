"""Large made-up data: does a run keep its time limit and its memory, and do costs grow in step?"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import bakeoff
from bakeoff.data.loading import load_dataset
from bakeoff.study import build_study
from peers.harness import RUNS, Case, Row, in_new_process, run_command, timed


def _table(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 46)).round(3)
    codes = rng.integers([3, 12, 200, 5_000], size=(rows, 4))
    odds = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3:9].sum(axis=1) / 3 + np.cos(codes[:, 2])
    categories = ("c" + pd.DataFrame(codes).astype("str")).add_prefix("kind")
    frame = pd.concat([pd.DataFrame(x).add_prefix("x"), categories], axis=1)
    return frame.assign(y=np.where(odds + rng.logistic(size=rows) / 2 > 0, "yes", "no"))


def _texts(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    words = rng.zipf(1.2, (rows, 12)) % 30_000
    topics = rng.normal(size=(30_000, 4))[words].sum(axis=1).argmax(axis=1)
    return pd.DataFrame(
        {"text": [" ".join(f"w{word}" for word in row) for row in words.tolist()], "y": topics}
    )


def _load_and_predict(path: Path, run: Path) -> Row:
    opened = bakeoff.load(run)
    opened.predict(pd.read_csv(path, nrows=10))
    study = build_study({"name": "scale"}, path=path, target="y")
    return {
        "load_seconds": timed(load_dataset, study),
        "predict_file_seconds": timed(opened.predict, path),
    }


def _measure(data: str) -> list[Row]:
    frame = _table(1_000_000) if data == "table" else _texts(200_000)
    with TemporaryDirectory() as folder:
        whole, tenth = Path(folder, "whole.csv"), Path(folder, "tenth.csv")
        csv.write_csv(pa.Table.from_pandas(frame), whole)
        csv.write_csv(pa.Table.from_pandas(frame[: len(frame) // 10]), tenth)
        del frame
        rows = run_command(f"scale-{data}", whole, "--target", "y", "--time-limit", 300)
        large, small = (
            in_new_process(_load_and_predict, path, RUNS / f"scale-{data}")
            for path in (whole, tenth)
        )
    growth = {key.replace("seconds", "over_a_tenth"): large[key] / small[key] for key in large}
    return [row | large | growth for row in rows]


def cases() -> Iterator[Case]:
    for data in ("table", "texts"):
        yield Case({"data": data}, partial(_measure, data))
