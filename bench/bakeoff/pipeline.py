"""The whole product, top to bottom: load, split, search each contender, judge, save, report."""

import json
import warnings
from contextlib import closing
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from bakeoff.atomic import write_atomically
from bakeoff.contest import Round
from bakeoff.data.builtin import Source
from bakeoff.data.dataset import Dataset, load_dataset
from bakeoff.data.giveaways import giveaway_notes
from bakeoff.data.splits import Split, make_split
from bakeoff.errors import BadInput, describe
from bakeoff.judge.verdict import sentence
from bakeoff.listener import Listener
from bakeoff.machine import hardware, package_versions
from bakeoff.metrics import Metric, get_metric
from bakeoff.models.base import Contender, Shape
from bakeoff.models.registry import make_contender
from bakeoff.models.user_code import name_of
from bakeoff.runs.csv_text import to_csv
from bakeoff.runs.folder import DATABASE, FACTS, RunFolder, claim, write_json
from bakeoff.runs.run import Run
from bakeoff.runs.tables import Tables, answers_for, guess_outputs
from bakeoff.search.entry import Entry, Terms
from bakeoff.search.pool import Pool
from bakeoff.search.space import Space
from bakeoff.search.storage import Storage, open_storage, without_password
from bakeoff.study import Study

_SEEDS_APART = 1_000_003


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
    contenders = {
        name: make_contender(name, spec, options.code_folder) for name, spec in study.models.items()
    }
    pool.expect(next(iter(contenders.values())))
    named = get_metric(study.metric) if study.metric else None
    dataset = load_dataset(study, source, named.implied_task if named else None)
    metric = named or get_metric("rmse" if dataset.target.task == "regression" else "accuracy")
    seeds = [(study.seed + repeat * _SEEDS_APART) % 2**31 for repeat in range(study.repeats)]
    splits = [make_split(dataset, study.split, seed) for seed in seeds]
    train = splits[0].train
    metric.check(
        answers_for(dataset, train[:5_000], guess_outputs(dataset, train, len(train[:5_000])))
    )
    for split in splits:
        if np.isnan(
            metric.score(
                answers_for(dataset, split.test, guess_outputs(dataset, train, len(split.test)))
            )
        ):
            raise BadInput(
                f"{metric.name} cannot be computed on the test rows, which lack a class; "
                "choose another --metric or --test"
            )
    entries = _enter_contenders(contenders, study, dataset, splits[0], options.code_folder)
    if options.storage:
        open_storage(options.storage).engine.dispose()
    identity = _identity(study, dataset, metric, entries, options.storage)
    notes = [
        f"Task: {dataset.target.describe()}.",
        splits[0].description,
        *dataset.notes,
        *giveaway_notes(dataset, train),
    ]

    with claim(options.out, study.name, identity, options.fresh, window=2 * pool.size) as folder:
        if folder.is_finished:
            return Run(folder.path, trust=True, was_rerun=False)
        listener.data(dataset.schema, notes)
        machine = hardware() | {"workers": pool.size, "window": folder.state["window"]}
        contests = []
        shared: dict[str, Any] = {}
        with closing(
            Storage(options.storage or folder.path / DATABASE, _study_prefix(folder, options))
        ) as storage:
            for repeat, (seed, split) in enumerate(zip(seeds, splits, strict=True)):
                terms = Terms(
                    study.budget, study.trials, study.trial_timeout, seed, folder.state["window"]
                )
                this = Round(
                    study, dataset, metric, split, repeat, terms, folder, storage, pool, listener
                )
                contests += [this.play(entry) for entry in entries]
                shared = shared or this.shared_details()
        facts = {
            "notes": notes,
            "machine": machine,
            "storage": identity["storage"],
            "data_hash": identity["data_hash"],
        }
        _save(folder.pending, Tables(study, dataset, splits, metric, contests), facts, shared)
        if options.report:
            _report(folder)
        folder.publish(complete=not any(one.outcome.error for one in contests))
    return Run(folder.path, trust=True)


def _report(folder: RunFolder) -> None:
    from bakeoff.report.page import write_report  # slow to import

    try:
        write_report(Run(folder.pending), shown_path=folder.path)
    except OSError:
        raise
    except Exception as error:  # a figure must never cost the models and their scores
        warnings.warn(f"the report could not be drawn: {describe(error)}", stacklevel=1)


def _enter_contenders(
    contenders: dict[str, Contender],
    study: Study,
    dataset: Dataset,
    split: Split,
    code_folder: Path,
) -> list[Entry]:
    features, target = dataset.rows.features, dataset.target
    # A few short texts encode to a small dense block, and the data is then a table like any other.
    words = sum(
        int((np.bincount(block[split.train].indices) > 1).sum()) for block in features.counts
    )
    shape = Shape(
        target.task, len(split.folds[0].train), len(split.train), features.numbers.shape[1],
        target.outputs, dataset.is_text, words > 500,
    )  # fmt: skip
    entries = []
    for name, contender in contenders.items():
        spec = study.models[name]
        if reason := contender.misfit(target.task, dataset.rows.weight is not None):
            raise BadInput(f"models.{name}: {reason}")
        entries.append(
            Entry(
                name,
                spec,
                contender,
                Space.build(name, contender, spec, shape, code_folder, study.data.raw),
            )
        )
    return entries


def _plain(values: Any) -> Any:
    return json.loads(json.dumps(values, default=name_of))


def _identity(
    study: Study, dataset: Dataset, metric: Metric, entries: list[Entry], storage: str | None
) -> dict[str, Any]:
    """All that the results depend on. Where a file lies, or how it was saved, is not among it."""
    split = study.split.model_dump() | ({"test": "given"} if dataset.given_test else {})
    models = {
        one.name: one.spec.model_dump(exclude={"published"}) | {"code": one.code_digest()}
        for one in entries
    }
    return dict(
        _plain(
            {
                "target": dataset.target.names,
                "task": dataset.target.task,
                "metric": metric.name,
                "columns": {column.name: column.kind for column in dataset.schema.inputs},
                "data_hash": dataset.fingerprint(),
                "raw": study.data.raw,
                "split": split,
                **study.model_dump(
                    include={
                        "name",
                        "seed",
                        "repeats",
                        "budget",
                        "trials",
                        "trial_timeout",
                        "refit_all",
                    }
                ),
                "models": models,
                "storage": storage and without_password(storage),
                "bakeoff version": package_versions().get("bakeoff"),
            }
        )
    )


def _study_prefix(folder: RunFolder, options: Options) -> str:
    """Runs that share a database are told apart by their id."""
    return f"{folder.state['name'][:200]}{' ' + folder.state['id'] if options.storage else ''}: "


def _save(place: Path, tables: Tables, facts: dict[str, Any], shared: dict[str, Any]) -> None:
    study, dataset = tables.study, tables.dataset
    summary, comparisons, held_out = (
        tables.summary(),
        tables.comparisons(),
        study.split.test != "train",
    )
    for name, frame in (
        ("summary", summary),
        ("comparisons", comparisons),
        ("trials", tables.trials()),
        ("predictions", tables.predictions()),
    ):
        write_atomically(place / f"{name}.csv", to_csv(frame))
    details = {
        name: contests[0].outcome.details
        for name, contests in tables.contests.items()
        if name in tables.answers
    }
    write_atomically(place / "details.json", json.dumps(shared | {"models": details}))
    write_json(
        place / FACTS,
        {
            "verdict": sentence(summary, comparisons, tables.metric, held_out),
            "best": next(iter(summary["model"][summary["best"]]), None),
            "held_out": held_out,
            "finished_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "study": _plain(study.model_dump() | {"metric": tables.metric.name}),
            "versions": package_versions(),
            **facts,
            "target": asdict(dataset.target),
            "schema": asdict(dataset.schema),
        },
    )
