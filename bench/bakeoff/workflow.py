"""The whole product, top to bottom: load, split, search, ensemble, evaluate, save, report."""

import time
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from bakeoff.data.builtin import Source
from bakeoff.data.loading import load_dataset
from bakeoff.diagnostics.collect import Diagnostics
from bakeoff.ensembling.blend import fit_blend
from bakeoff.ensembling.conformal import with_intervals
from bakeoff.ensembling.fitting import FittedEnsemble, fit_ensembles
from bakeoff.errors import describe
from bakeoff.evaluation.comparison import Comparison, split
from bakeoff.evaluation.objective import implied_task, metric_of
from bakeoff.evaluation.result import ModelResult, predict_test_rows
from bakeoff.evaluation.scores import default_model, evaluate
from bakeoff.listener import Listener
from bakeoff.machine import Machine
from bakeoff.models.registry import find_families
from bakeoff.runs.checkpoints import Checkpoint, Checkpoints
from bakeoff.runs.claim import claim, why_apart
from bakeoff.runs.folder import DATABASE, RunFolder
from bakeoff.runs.identity import identity_of
from bakeoff.runs.ownership import REPORT, is_page
from bakeoff.runs.results import save
from bakeoff.runs.run import Run
from bakeoff.search.budget import Budget, Clock
from bakeoff.search.coordinator import search
from bakeoff.search.mirror import Mirror
from bakeoff.search.named_model import NamedModel, lay_out_models
from bakeoff.search.pool import Pool
from bakeoff.search.repeat import Repeat
from bakeoff.search.storage import check_storage
from bakeoff.study import Study

_SAVING_SECONDS, _REPORT_SECONDS, _CLOSING_SHARE = 0.5, 5.0, 0.4


@dataclass(frozen=True)
class Options:
    """How to run a study, as against what it is. None of it changes a result."""

    out: Path | None
    fresh: bool
    storage: str | None
    report: bool
    code_folder: Path
    began: float
    """When the run was asked for, by `time.monotonic()`. A time limit counts from here."""


def execute(
    study: Study, source: Source | None, options: Options, pool: Pool, listener: Listener
) -> Run:
    # Everything that can be refused is, before a folder exists.
    families = find_families(study, options.code_folder)
    # Under a time limit, the search decides which workers are worth a slow import.
    pool.expect(
        min(families.values(), key=lambda family: family.import_seconds * bool(study.time_limit))
    )
    inputs = {family.input for family in families.values()}
    dataset = load_dataset(study, source, implied_task(study), inputs)
    comparison = split(study, dataset, metric_of(study, dataset, options.code_folder))
    models = lay_out_models(families, study, dataset, comparison.splits[0], options.code_folder)
    check_storage(options.storage)
    identity = identity_of(comparison, models, options.storage)

    with claim(options.out, study.name, identity, options.fresh, window=2 * pool.size) as folder:
        is_new = not folder.is_finished or any(model.doubt() for model in models)
        is_new |= not (options.storage or (folder.path / DATABASE).exists())
        if is_new:
            listener.data(dataset.schema, [*_notes(folder, models, options), *comparison.notes])
            machine = Machine.of(pool.size, folder.state.window)
            diagnostics = Diagnostics(comparison, for_report=options.report)
            checkpoints: list[Checkpoint] = []
            with closing(_mirror(folder, comparison, options.storage)) as mirror:
                for repeat in _repeats(comparison, folder, options, pool, listener):
                    stored = Checkpoints(folder, repeat, diagnostics)
                    checkpoints += _train(models, comparison, repeat, stored, mirror)
            evaluation = evaluate(comparison, [checkpoint.result for checkpoint in checkpoints])
            save(folder, evaluation, models, checkpoints, diagnostics, machine, options.code_folder)
        if options.report and not is_page(folder.path / REPORT):
            draw_report(folder.path)
    run = Run(folder.path, trust=True, was_rerun=is_new)
    run.request = study, source, options.code_folder
    return run


def _train(
    models: list[NamedModel],
    comparison: Comparison,
    repeat: Repeat,
    stored: Checkpoints,
    mirror: Mirror,
) -> list[Checkpoint]:
    """The test rows are predicted only after every model of the repeat is fitted."""
    done = {model.name: kept for model in models if (kept := stored.current(model))}
    searches = search([model for model in models if model.name not in done], repeat, mirror)
    ensembles = fit_ensembles(searches, repeat)
    fitted: dict[str, ModelResult | FittedEnsemble] = {
        name: kept.result for name, kept in done.items()
    }
    fitted |= {ensemble.name: ensemble for ensemble in ensembles if not ensemble.error}
    trials, costs = (
        {name: fitted[name].trials for name in fitted},
        {name: fitted[name].costs for name in fitted},
    )
    ensembles += filter(None, [fit_blend(models, trials, costs, repeat)])
    ensembles = with_intervals(ensembles, repeat)
    test = comparison.dataset.rows.take(comparison.splits[repeat.number].test)
    results = predict_test_rows(ensembles, test, repeat, stored.test_looks)
    usable = [
        result
        for result in (*(kept.result for kept in done.values()), *results)
        if not result.error
    ]
    default = default_model(comparison, usable) if usable else None
    for ensemble, result in zip(ensembles, results, strict=True):
        done[result.model] = stored.keep(ensemble, result, is_default=result.model == default)
    for model in models:
        # The dashboard's database may have been deleted since.
        mirror.study(
            repeat.title(model.name), model.space.distributions, done[model.name].result.trials
        )
    return list(done.values())


def _repeats(
    comparison: Comparison, folder: RunFolder, options: Options, pool: Pool, listener: Listener
) -> Iterator[Repeat]:
    study = comparison.study
    budget = Budget(
        study.budget, study.trials, study.time_limit, study.trial_timeout, folder.state.window
    )
    for number, seed in enumerate(study.seeds):
        yield Repeat(
            number,
            study.repeats == 1,
            seed,
            comparison.search_data(number),
            budget,
            _clock(study, options, number),
            pool,
            listener,
            folder.searches,
        )


def _clock(study: Study, options: Options, repeat: int) -> Clock:
    """The repeats share what a time limit leaves after the tables and the report."""
    if study.time_limit is None:
        return Clock()
    spent = time.monotonic() - options.began
    # Scoring and saving are slow where starting was: on a slow machine, or with much data.
    closing_seconds = (
        _SAVING_SECONDS + _REPORT_SECONDS * options.report + _CLOSING_SHARE * spent * (repeat == 0)
    )
    usable = study.time_limit - min(closing_seconds, study.time_limit / 3)
    # In a resumed run, the earlier repeats had their shares before this command began.
    share = min((usable - spent) / (study.repeats - repeat), usable / study.repeats)
    return Clock(time.monotonic() + share)


def _notes(folder: RunFolder, models: list[NamedModel], options: Options) -> Iterator[str]:
    if not options.out and (apart := why_apart(folder)):
        yield apart
    for model in models:
        if doubt := model.doubt():
            yield f"{model.name} is trained anew each time, since {doubt}."


def _mirror(folder: RunFolder, comparison: Comparison, url: str | None) -> Mirror:
    name = folder.state.name[:200]
    if url:
        # Runs that share a database are told apart by their id.
        return Mirror(url, f"{name} {folder.state.id}: ", comparison.metric)
    return Mirror(folder.path / DATABASE, f"{name}: ", comparison.metric)


def draw_report(folder: Path) -> None:
    from bakeoff.report.page import write_report  # slow to import

    try:
        write_report(Run(folder), shown_path=folder)
    except Exception as error:  # a figure must never cost the models and their scores
        warnings.warn(f"the report could not be drawn: {describe(error)}", stacklevel=1)
