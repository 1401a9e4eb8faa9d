"""The whole product, top to bottom: load, split, search each contender, judge, save, report."""

import warnings
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from bakeoff.contest import Round
from bakeoff.data.builtin import Source
from bakeoff.data.loading import load_dataset
from bakeoff.data.splits import make_split
from bakeoff.errors import describe
from bakeoff.judge.comparison import Comparison
from bakeoff.listener import Listener
from bakeoff.machine import hardware
from bakeoff.metrics.metric import default_metric, get_metric
from bakeoff.models.registry import make_contenders
from bakeoff.runs.claim import claim, why_apart
from bakeoff.runs.folder import DATABASE, RunFolder
from bakeoff.runs.identity import identity_of
from bakeoff.runs.ownership import REPORT, is_page
from bakeoff.runs.results import save_results
from bakeoff.runs.run import REFIT, Run
from bakeoff.search.entry import enter
from bakeoff.search.pool import Pool
from bakeoff.search.storage import Storage, check_storage
from bakeoff.study import Study


@dataclass(frozen=True)
class Options:
    """How to run a study, as against what it is. None of it changes a result."""

    out: Path | None
    fresh: bool
    storage: str | None
    report: bool
    code_folder: Path


def execute(
    study: Study, source: Source | None, options: Options, pool: Pool, listener: Listener
) -> Run:
    # Everything that can be refused is, before a folder exists.
    contenders = make_contenders(study, options.code_folder)
    pool.expect(next(iter(contenders.values())))
    comparison = _load_and_split(study, source)
    dataset, notes = comparison.dataset, comparison.notes()
    entries = enter(contenders, study, dataset, comparison.splits[0], options.code_folder)
    check_storage(options.storage)
    identity = identity_of(comparison, entries, options.storage)

    with claim(options.out, study.name, identity, options.fresh, window=2 * pool.size) as folder:
        doubts = [
            f"{entry.name} is trained anew each time, since {doubt}."
            for entry in entries
            if (doubt := entry.doubt())
        ]
        if folder.is_finished and not doubts:
            if options.report and not is_page(folder.path / REPORT):
                _report(folder)
            return Run(folder.path, trust=True, was_rerun=False)
        apart = None if options.out else why_apart(folder)
        listener.data(dataset.schema, [*filter(None, [apart]), *doubts, *notes])
        circumstances = {
            "notes": notes,
            "machine": hardware() | {"workers": pool.size, "window": folder.state["window"]},
            "storage": identity["storage"],
            "data_hash": identity["data_hash"],
        }
        contests = []
        with closing(_storage(folder, options.storage)) as storage:
            for repeat in range(study.repeats):
                this_round = Round(
                    comparison,
                    repeat,
                    folder,
                    storage,
                    pool,
                    listener,
                    with_importances=options.report,
                )
                contests += [this_round.play(entry) for entry in entries]
        save_results(folder.pending, comparison, contests, circumstances)
        outcomes = [contest.outcome for contest in contests]
        folder.publish(
            {name: checksum for outcome in outcomes for name, checksum in outcome.files.items()},
            complete=not any(
                outcome.error or REFIT in outcome.details.get("failures", ())
                for outcome in outcomes
            ),
        )
        if options.report:
            _report(folder)
    return Run(folder.path, trust=True)


def _load_and_split(study: Study, source: Source | None) -> Comparison:
    named = get_metric(study.metric) if study.metric else None
    dataset = load_dataset(study, source, named.implied_task if named else None)
    splits = [make_split(dataset, study.split, seed) for seed in study.seeds]
    comparison = Comparison(study, dataset, named or default_metric(dataset.target.task), splits)
    comparison.check_metric()
    return comparison


def _storage(folder: RunFolder, url: str | None) -> Storage:
    name = folder.state["name"][:200]
    if url:
        # Runs that share a database are told apart by their id.
        return Storage(url, f"{name} {folder.state['id']}: ")
    return Storage(folder.path / DATABASE, f"{name}: ")


def _report(folder: RunFolder) -> None:
    from bakeoff.report.page import write_report  # slow to import

    try:
        write_report(Run(folder.path), shown_path=folder.path)
    except Exception as error:  # a figure must never cost the models and their scores
        warnings.warn(f"the report could not be drawn: {describe(error)}", stacklevel=1)
