"""The functions behind both `import bakeoff` and the command line."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bakeoff.errors import BadInput
from bakeoff.processes import LocalCluster
from bakeoff.study import ROLES, build_study, read_source, read_toml, with_flags
from bakeoff.suite_file import studies_of
from bakeoff.text import folder_name

if TYPE_CHECKING:
    import pandas as pd

    from bakeoff.listener import Listener
    from bakeoff.runs.ablation import Ablation
    from bakeoff.runs.run import Run
    from bakeoff.runs.suite import Suite
    from bakeoff.search.pool import Pool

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
    with _workers(workers, scheduler, quiet) as (pool, listener):
        from bakeoff.data.builtin import Source
        from bakeoff.workflow import Options, execute

        options = Options(
            None if out is None else Path(out), fresh, storage, report, code_folder, began
        )
        return execute(study, Source(**data) if data else None, options, pool, listener)


@contextmanager
def _workers(count: int | None, scheduler: Any, quiet: bool) -> Iterator[tuple[Pool, Listener]]:
    if count is not None and count < 1:
        raise BadInput(f"workers: should be at least 1; got {count}")
    if scheduler is None:
        cluster: Any = LocalCluster(count, preload="bakeoff.search.trial")
    else:
        from bakeoff.search.cluster import DaskCluster

        cluster = DaskCluster(scheduler, count)
    with closing(cluster):
        from bakeoff.listener import Listener
        from bakeoff.search.pool import Pool
        from bakeoff.terminal import TerminalListener

        with (
            closing(Pool(cluster)) as pool,
            closing(Listener() if quiet else TerminalListener()) as listener,
        ):
            yield pool, listener


def ablate(
    run: Run | str | Path,
    model: str | None = None,
    params: str | Sequence[str] | Mapping[str, list[Any] | None] | None = None,
    *,
    budget: float = 60,
    data: Any = None,
    workers: int | None = None,
    scheduler: Any = None,
    quiet: bool = False,
) -> Ablation:
    """Varies one parameter at a time from a model's best configuration, like `bakeoff ablate`.

    `params` names the parameters, or maps each to its values. `data` is the run's file or frame, if
    the run cannot find it. The result has a `verdict` and a `table`.
    """
    if not budget > 0:
        raise BadInput(f"budget: should be greater than 0; got {budget}")
    due, opened = time.monotonic() + budget, _opened(run)
    wanted = (
        params
        if isinstance(params, Mapping)
        else dict.fromkeys([params] if isinstance(params, str) else params or ())
    )
    with _workers(workers, scheduler, quiet) as (pool, listener):
        from bakeoff.ablation import experiment

        return experiment.ablate(opened, model, wanted, due, data, pool, listener)


def suite(
    source: str | Path | Sequence[Mapping[str, Any]],
    *,
    out: str | Path | None = None,
    fresh: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    report: bool = True,
    quiet: bool = False,
    **settings: Any,
) -> Suite:
    """Runs the same models over many data sets and ranks them, like `bakeoff suite`.

    `source` is a suite's file, or its list of data sets. The settings are those of `compare`.
    The result has a `verdict`, the frames `scores`, `ranks` and `pairs`, and the `runs`.
    """
    if isinstance(source, str | Path):
        if not Path(source).is_file():
            raise BadInput(f"{source} is not a file")
        values, folder = read_toml(Path(source)), Path(source).parent
    else:
        values, folder = {"name": "suite", "datasets": list(source)}, Path()
    values = with_flags(values, **settings)
    studies = studies_of(values, folder)
    from bakeoff.runs.claim import DEFAULT_PLACE
    from bakeoff.suites import run_suite
    from bakeoff.workflow import Options

    name = str(values["name"])
    place = DEFAULT_PLACE / folder_name(name) if out is None else Path(out)
    options = Options(place, fresh, None, report, folder.resolve(), time.monotonic())
    return run_suite(name, studies, options, partial(_workers, workers, scheduler, quiet))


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
