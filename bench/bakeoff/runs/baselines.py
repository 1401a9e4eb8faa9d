"""Baseline files, and the gate applied to run folders."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bakeoff.atomic import write_atomically
from bakeoff.data.files import read_table
from bakeoff.data.numbers import read_numbers
from bakeoff.data.style import style_of
from bakeoff.errors import BadInput
from bakeoff.evaluation.gate import BASELINE_COLUMNS, check_scores, make_baseline
from bakeoff.runs.csv_text import to_csv, unescaped
from bakeoff.runs.run import Run
from bakeoff.study import Reading

_NUMBERS = ("runs", "mean", "std", "floor", "seconds", "seconds_std")


def _summary(run: Run) -> pd.DataFrame:
    definition = run.facts["metric"]["definition"]
    return run.summary.assign(
        metric=run.summary["metric"] + f" ({definition})" * bool(definition),
        seed=run.facts["study"]["seed"],
        data_hash=run.facts["data_hash"][:16],
    )


def read_baseline(path: Path) -> pd.DataFrame:
    """Read like any table, since people open and save it in spreadsheets."""
    table = read_table(path, Reading(header=True))
    try:
        frame = pd.DataFrame(
            {name: unescaped(table.frame[table.find(name)]) for name in BASELINE_COLUMNS}
        )
    except BadInput:
        raise BadInput(
            f"{path} is not a baseline: it needs the columns {', '.join(BASELINE_COLUMNS)}"
        ) from None
    style = style_of(table, Reading())
    return frame.assign(**{name: read_numbers(frame[name], style)[0] for name in _NUMBERS})


def record_baseline(runs: Sequence[Run], path: Path) -> pd.DataFrame:
    """Writes the runs' studies to the file, and keeps any others that it holds."""
    new = make_baseline([_summary(run) for run in runs])
    merged = new
    if path.exists() and path.stat().st_size:
        old = read_baseline(path)
        merged = pd.concat([old[~old["study"].isin(new["study"])], new]).sort_values(
            ["study", "model"]
        )
    write_atomically(path, to_csv(merged, float_format="%.6g"))
    return new


def check_run(run: Run, path: Path, times: bool) -> pd.DataFrame:
    return check_scores(_summary(run), read_baseline(path), times)
