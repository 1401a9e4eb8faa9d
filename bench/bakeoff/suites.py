"""Runs a study for each of a suite's data sets, and goes on past those that fail."""

import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from bakeoff.errors import BadInput, FolderTaken, RunFailed, Unsuited, describe
from bakeoff.listener import Listener
from bakeoff.report.suite_page import check_suite_folder, write_suite
from bakeoff.runs.run import Run
from bakeoff.runs.suite import Suite
from bakeoff.search.pool import Pool
from bakeoff.study import build_study
from bakeoff.text import folder_name
from bakeoff.workflow import Options, execute


def run_suite(
    name: str,
    studies: Mapping[str, dict[str, Any]],
    options: Options,
    workers: Callable[[], AbstractContextManager[tuple[Pool, Listener]]],
) -> Suite:
    """`options.out` is the suite's folder."""
    assert options.out
    check_suite_folder(options.out)
    suite = Suite(name, options.out, runs={})
    for number, (dataset, values) in enumerate(studies.items(), 1):
        own = replace(options, out=options.out / folder_name(dataset), began=time.monotonic())
        with workers() as (pool, listener):
            listener.note(f"Data set {number} of {len(studies)}: {dataset}")
            try:
                suite.runs[dataset] = _run(
                    values, suite.unsuited.setdefault(dataset, {}), own, pool, listener
                )
            except FolderTaken:
                raise  # going on would replace the earlier suite's tables
            except Exception as error:  # one data set must not cost the others
                suite.errors[dataset] = (
                    str(error) if isinstance(error, BadInput | RunFailed) else describe(error)
                )
                listener.note(f"{dataset} failed: {suite.errors[dataset]}")
    write_suite(suite)
    return suite


def _run(
    values: dict[str, Any],
    unsuited: dict[str, str],
    options: Options,
    pool: Pool,
    listener: Listener,
) -> Run:
    """Leaves out each model that cannot do the task, and notes why in `unsuited`."""
    study = build_study(values)
    while True:
        try:
            return execute(study, None, options, pool, listener)
        except Unsuited as error:
            unsuited[error.model] = error.reason
            if not (
                others := {
                    name: spec for name, spec in study.models.items() if name not in unsuited
                }
            ):
                raise
            study = study.model_copy(update={"models": others})
