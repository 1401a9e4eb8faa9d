"""The repeatable runs behind results/baselines.csv. As a script, records that file anew."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import bakeoff
from bakeoff.data.builtin import load_builtin

BASELINES = Path(__file__).parents[1] / "results/baselines.csv"
SETTINGS: dict[str, dict[str, Any]] = {
    "digits": {"trials": 2, "folds": 2},
    "diabetes": {"trials": 4, "folds": 2},
    "reuters": {"trials": 1},
}
SEEDS = range(5)


def score_run(study: str, seed: int, out: Path, **changes: Any) -> bakeoff.Run:
    usual = {"seed": seed, "out": out, "workers": 2, "fresh": True, "quiet": True, "report": False}
    settings = usual | SETTINGS[study] | changes
    if study != "diabetes":
        return bakeoff.run(study, **settings)
    # On so few rows, a new split for each seed would spread the scores until any model passed.
    rows = load_builtin(study, {}).train
    return bakeoff.compare(rows[:330], test=rows[330:], target="target", name=study, **settings)


def main(studies: list[str]) -> None:
    with TemporaryDirectory() as folder:
        for study in studies or SETTINGS:
            runs = [score_run(study, seed, Path(folder, f"{study}-{seed}")) for seed in SEEDS]
            print(bakeoff.baseline(runs, BASELINES).to_string(index=False))


if __name__ == "__main__":
    main(sys.argv[1:])
