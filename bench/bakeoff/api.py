"""The functions behind both `import bakeoff` and the command line."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bakeoff.errors import BadInput
from bakeoff.processes import LocalCluster
from bakeoff.study import ROLES, build_study, read_source

if TYPE_CHECKING:
    import pandas as pd

    from bakeoff.runs.run import Run

# The imports inside functions let the workers start while this process loads its libraries.


def run(source: str | Path, **settings: Any) -> Run:
    """Runs a built-in study, a study file or a data file, like `bakeoff run`.

    The settings are those of `compare`.
    """
    values, folder = read_source(source)
    return _run(values, folder, None, **settings)


def compare(X: Any, y: Any = None, *, test: Any = None, **settings: Any) -> Run:
    """Tunes and compares models on a frame, an array, a sparse matrix or a file.

    >>> run = bakeoff.compare(frame, target="churn", budget=30)
    >>> run.verdict, run.summary, run.predict(new_rows)

    `test` is a share of the rows, or the test rows in the form of the training rows: a frame, a
    file, or a pair (X, y). The other settings are the command line's flags and a study's keys,
    such as `metric`, `models`, `trials`, `seed`, `group`, `workers` and `out`; see docs/python.md.
    """
    values = read_source(X)[0] if isinstance(X, str | Path) else {"name": "data"}
    arrays = [role for role in ROLES if not isinstance(settings.get(role), str | int | None)]
    data = {"train": X, "y": y, "roles": {role: settings.pop(role) for role in arrays}}
    if test is None or isinstance(test, str | Path | float | int):
        return _run(values, Path.cwd(), data, test=test, **settings)
    data["test"], data["test_y"] = test if isinstance(test, tuple) else (test, None)
    return _run(values, Path.cwd(), data, **settings)


def _run(
    values: Mapping[str, Any],
    code_folder: Path,
    data: dict[str, Any] | None,
    *,
    out: str | Path | None = None,
    fresh: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    storage: str | None = None,
    report: bool = True,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    began = time.monotonic()
    study = build_study(values, **settings)
    if workers is not None and workers < 1:
        raise BadInput(f"workers: should be at least 1; got {workers}")
    if scheduler is None:
        cluster: Any = LocalCluster(workers, preload="bakeoff.search.trial")
    else:
        from bakeoff.search.cluster import DaskCluster

        cluster = DaskCluster(scheduler, workers)
    with closing(cluster):
        from bakeoff.data.builtin import Source
        from bakeoff.listener import Listener
        from bakeoff.search.pool import Pool
        from bakeoff.terminal import TerminalListener
        from bakeoff.workflow import Options, execute

        options = Options(
            None if out is None else Path(out), fresh, storage, report, code_folder, began
        )
        with (
            closing(Pool(cluster)) as pool,
            closing(Listener() if quiet else TerminalListener()) as listener,
        ):
            return execute(study, Source(**data) if data else None, options, pool, listener)


def load(path: str | Path, trust: bool = False) -> Run:
    """Opens a run folder. `trust` allows models that hold their author's code to run it."""
    from bakeoff.runs.run import Run

    return Run(path, trust)


def _opened(run: Run | str | Path) -> Run:
    return load(run) if isinstance(run, str | Path) else run


def baseline(runs: Sequence[Run | str | Path], path: str | Path) -> pd.DataFrame:
    """Records the scores of runs with different seeds in a CSV file, for `check`."""
    from bakeoff.runs.baselines import record_baseline

    return record_baseline([_opened(run) for run in runs], Path(path))


def check(run: Run | str | Path, baseline: str | Path, times: bool = False) -> pd.DataFrame:
    """How each model of a baseline fares in a run; the column `passed` decides."""
    from bakeoff.runs.baselines import check_run

    return check_run(_opened(run), Path(baseline), times)


def assert_no_regression(run: Run | str | Path, baseline: str | Path, times: bool = False) -> None:
    """`check` as one assertion, for pytest."""
    __tracebackhide__ = True
    table = check(run, baseline, times)
    if not table["passed"].all():
        raise AssertionError(
            f"the run falls short of {baseline}:\n{table.to_string(index=False, na_rep='-')}"
        )
