"""Saves a comparison: its CSV reports, details.json and run.json, beside its models."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from bakeoff.atomic import write_atomically
from bakeoff.data.profile import profile_of
from bakeoff.diagnostics.collect import Diagnostics
from bakeoff.evaluation.objective import stored
from bakeoff.evaluation.scores import Evaluation
from bakeoff.machine import Machine, package_versions
from bakeoff.runs import tables
from bakeoff.runs.checkpoints import Checkpoint
from bakeoff.runs.csv_text import to_csv
from bakeoff.runs.folder import DETAILS, FACTS, RunFacts, RunFolder, write_json
from bakeoff.runs.identity import as_json_values
from bakeoff.search.named_model import NamedModel
from bakeoff.study import Study


def save(
    folder: RunFolder,
    evaluation: Evaluation,
    models: Sequence[NamedModel],
    checkpoints: Sequence[Checkpoint],
    diagnostics: Diagnostics,
    machine: Machine,
    code_folder: Path,
) -> None:
    comparison, place = diagnostics.comparison, folder.pending
    for name, table in {
        "summary": tables.summary_table(comparison, evaluation),
        "comparisons": tables.comparisons_table(evaluation),
        "trials": tables.trials_table(comparison, evaluation, models),
        "predictions": tables.predictions_table(comparison, evaluation),
    }.items():
        write_atomically(place / f"{name}.csv", to_csv(table))

    details = {saved.result.model: asdict(saved.details) for saved in checkpoints if saved.details}
    details = {name: details[name] for name in evaluation.scores}
    write_atomically(place / DETAILS, json.dumps(diagnostics.of_data() | {"models": details}))

    facts = RunFacts(
        verdict=evaluation.verdict,
        best=evaluation.default,
        held_out=comparison.held_out,
        has_blend=bool(evaluation.scores.keys() - comparison.study.models),
        is_weighted=comparison.dataset.rows.weight is not None,
        finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
        study=as_json_values(comparison.study.model_dump() | {"metric": comparison.metric.name}),
        sources=_sources(comparison.study, code_folder, folder.path),
        metric=stored(comparison.metric),
        profile=profile_of(comparison.dataset, comparison.splits[0].train),
        versions=package_versions(),
        notes=comparison.notes,
        machine=asdict(machine),
        storage=folder.state.identity.storage,
        data_hash=folder.state.identity.data_hash,
        target=asdict(comparison.dataset.target),
        schema=asdict(comparison.dataset.schema),
    )
    write_json(place / FACTS, facts)
    folder.publish(
        {name: checksum for saved in checkpoints for name, checksum in saved.files.items()},
        complete=all(saved.is_complete for saved in checkpoints),
    )


def _sources(study: Study, code_folder: Path, folder: Path) -> dict[str, str]:
    """Relative to the run folder, so that an ablation finds them from anywhere."""
    paths = {"data": study.data.path, "test": study.split.test, "code": code_folder}
    return {
        key: os.path.relpath(path.resolve(), folder.resolve())
        for key, path in paths.items()
        if isinstance(path, Path)
    }
