"""How often a run's 95% interval covers its model's score on a large fresh sample.

`python bench/interval_coverage.py RUNS` prints that share for each kind of table.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit

import bakeoff
from bakeoff.arrays import Array

ROWS, FRESH_ROWS = 600, 10_000
Rng = np.random.Generator


def _labelled(rng: Rng, x: Array, shift: Array | float = 0.0) -> pd.DataFrame:
    y = rng.random(len(x)) < expit(1.5 * x[:, 0] + shift)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def fillers(rng: Rng, rows: int) -> pd.DataFrame:
    """Half the comments are one text with a coin toss for a label. The others show their label."""
    y, filler = rng.random((2, rows)) < 0.5
    words = np.where(y, "angry", "happy")
    own = [f"{word} about order {rng.integers(10**6)}" for word in words]
    return pd.DataFrame({"comment": np.where(filler, "No comment provided", own), "y": y})


def copies(rng: Rng, rows: int) -> pd.DataFrame:
    """Each row comes one to five times."""
    frame = _labelled(rng, rng.normal(size=(rows // 3, 5)))
    return frame.loc[frame.index.repeat(rng.integers(1, 6, len(frame)))].reset_index(drop=True)


def patterns(rng: Rng, rows: int) -> pd.DataFrame:
    """Every row is one of the same 24."""
    return _labelled(
        rng, np.random.default_rng(0).normal(size=(24, 4))[rng.integers(24, size=rows)]
    )


def groups(rng: Rng, rows: int) -> pd.DataFrame:
    """Groups of unequal sizes, each with a place and an effect of its own."""
    count = rows // 6
    group = np.repeat(np.arange(count), np.ceil(rng.lognormal(1.4, 0.8, count)).astype(int))
    x = rng.normal(size=(count, 4))[group] + rng.normal(0, 0.2, (len(group), 4))
    return _labelled(rng, x, rng.normal(0, 2, count)[group]).assign(group=group)


TABLES: dict[str, Callable[[Rng, int], pd.DataFrame]] = {
    draw.__name__: draw for draw in (fillers, copies, patterns, groups)
}


def is_covered(kind: str, seed: int) -> bool:
    rng = np.random.default_rng(seed)
    frame, fresh = TABLES[kind](rng, ROWS), TABLES[kind](rng, FRESH_ROWS)
    # XGBoost's defaults memorise, so any leak shows.
    models = {"xgboost": {"search": "none", "params": {"n_estimators": 40}}}
    with TemporaryDirectory() as folder:
        run = bakeoff.compare(
            frame,
            target="y",
            group="group" if "group" in frame else None,
            models=models,
            trials=1,
            seed=seed,
            workers=1,
            out=Path(folder, "run"),
            report=False,
            quiet=True,
        )
        truth = (run.predict(fresh)["prediction"] == fresh["y"]).mean()
        return bool(run.summary["ci_low"][0] <= truth <= run.summary["ci_high"][0])


if __name__ == "__main__":
    runs = int(sys.argv[1])
    for name in TABLES:
        print(f"{name}: {sum(is_covered(name, seed) for seed in range(runs))} of {runs}")
