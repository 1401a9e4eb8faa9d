"""Reads a finished run's data again, and makes sure that it gets the same rows, split and model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bakeoff.data.builtin import Source
from bakeoff.data.loading import load_dataset
from bakeoff.errors import BadInput
from bakeoff.evaluation.comparison import Comparison, split
from bakeoff.evaluation.objective import restored
from bakeoff.models.registry import find_families
from bakeoff.runs.folder import read_state
from bakeoff.runs.run import Run
from bakeoff.search.named_model import NamedModel, lay_out_models
from bakeoff.study import Study, build_study

_IN_PYTHON = "call ablate() on the run that bakeoff.compare returned"


def reopen(run: Run, name: str, data: Any) -> tuple[Comparison, NamedModel, Path]:
    """`data` stands in for the run's data file. Also gives the folder of the user's own code."""
    if run.details["models"][name]["needs_trust"] and not run.trust:
        raise BadInput(f"{name} is its author's own code. If you trust the folder, give --trust")
    study, source, code_folder = run.request or _stored_request(run, data)
    if data is not None:
        source = replace(source, train=data) if source else Source(data)
    families = find_families(
        study.model_copy(update={"models": {name: study.models[name]}}), code_folder
    )
    dataset = load_dataset(study, source, run.target.kind, {families[name].input})
    if dataset.fingerprint() != run.facts["data_hash"]:
        raise BadInput(
            "the data has changed since this run; give its earlier file with --data, or run it again"
        )
    comparison = split(study, dataset, restored(run.facts, run.target, run.trust))
    if not np.array_equal(
        run.predictions_of(name)["row"], dataset.numbering[comparison.splits[0].test]
    ):
        raise BadInput(
            "this run was split in another way than today's, so its test rows could leak. Run it again"
        )
    (model,) = lay_out_models(families, study, dataset, comparison.splits[0], code_folder)
    state = read_state(run.path)
    is_reimported = run.details["models"][name]["needs_trust"] and not run.request
    if is_reimported and state and state.identity.models[name]["code"] != model.code_digest():
        raise BadInput(
            f"the code of {name} has changed or was passed in Python; run it again, or {_IN_PYTHON}"
        )
    return comparison, model, code_folder


def _stored_request(run: Run, data: Any) -> tuple[Study, Source | None, Path]:
    paths = {key: run.path.resolve() / path for key, path in run.facts["sources"].items()}
    values = run.facts["study"] | {"metric": None}
    found = {
        key: paths[role]
        for key, role in (("path", "data"), ("test", "test"))
        if role in paths and paths[role].exists()
    }
    study = build_study(values, **found)
    if data is None and not (study.data.builtin or (study.data.path and study.data.path.is_file())):
        where = f"{study.data.path} is gone" if study.data.path else "it was given in Python"
        raise BadInput(
            f"an ablation needs the run's data, and {where}. Give --data FILE, or {_IN_PYTHON}"
        )
    return study, None, paths.get("code", Path())
