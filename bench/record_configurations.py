"""Cross-validates every candidate configuration once on each development table, for portfolios.py.

Only training rows are used. Each table's out-of-fold predictions and seconds go to a file of its own,
and what is there already is kept.
"""

import pickle
import sys
from dataclasses import dataclass, field
from pathlib import Path

import loky
import pandas as pd

from bakeoff.arrays import Array
from bakeoff.data.builtin import Source
from bakeoff.data.files import read_table
from bakeoff.data.loading import load_dataset
from bakeoff.evaluation.comparison import split
from bakeoff.metrics.predictions import Predictions
from bakeoff.models.portfolios import RecordedFamily, size_class
from bakeoff.models.registry import find_families
from bakeoff.search.named_model import lay_out_models, summarise
from bakeoff.search.records import Trial
from bakeoff.search.trial import TrialSpec, run_trial
from bakeoff.search.worker import SearchData, install, warm_up
from bakeoff.study import ALL_MODELS, Reading, build_study
from tables import development_tables, table_file, table_task

RECORDS = Path("results/runs/configurations")
MOST_ROWS = 7_000
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass
class Record:
    size: str
    truth: Predictions | None = None
    outputs: dict[tuple[str, str], Array] = field(default_factory=dict)
    """By family and configuration, as is `seconds`."""
    seconds: dict[tuple[str, str], float] = field(default_factory=dict)


def read_record(table: str) -> Record | None:
    path = RECORDS / f"{table}.pkl"
    return Record(**pickle.loads(path.read_bytes())) if path.exists() else None


def _training_rows(table: str) -> tuple[pd.DataFrame, str]:
    """Without the rows that the benchmarks test on, and few enough to be quick."""
    path, target = table_file(table)
    study = build_study({"name": table}, path=path, target=target, task=table_task(table))
    dataset = load_dataset(study)
    rows = read_table(path, Reading()).frame.loc[
        dataset.numbering[split(study, dataset).splits[0].train]
    ]
    return rows.sample(min(len(rows), MOST_ROWS), random_state=0), dataset.target.names[0]


def record(table: str) -> str:
    rows, target = _training_rows(table)
    study = build_study(
        {"name": table}, target=target, task=table_task(table), models=list(ALL_MODELS), folds=5
    )
    # A token test set, so that all of these rows are cross-validated.
    dataset = load_dataset(study, Source(rows, test=rows))
    comparison = split(study, dataset)
    parts = comparison.splits[0]
    data = SearchData(
        dataset.rows.take(parts.train),
        comparison.problem,
        comparison.metric,
        parts.folds,
        None,
        parts.stopping,
    )
    install(table, data)
    summary = summarise(dataset, parts)
    found = read_record(table) or Record(size_class(summary))
    for model in lay_out_models(find_families(study, Path()), study, dataset, parts, Path()):
        assert isinstance(model.family, RecordedFamily)
        warm_up(table, model.family)
        candidates = model.family.configurations(summary)
        for name, changes in candidates.items():
            if (model.name, name) not in found.outputs:
                point = model.space.nearest(next(iter(candidates.values())) | changes)
                spec = TrialSpec(
                    Trial(0, point),
                    model.family,
                    model.space.params(point),
                    seed=0,
                    is_bagged=True,
                )
                result = run_trial(table, spec)
                assert result.out_of_fold is not None
                found.truth = data.out_of_fold(result.out_of_fold)
                found.outputs[model.name, name] = result.out_of_fold.astype("float32")
                found.seconds[model.name, name] = result.trial.seconds
    RECORDS.mkdir(parents=True, exist_ok=True)
    (RECORDS / f"{table}.pkl").write_bytes(pickle.dumps(vars(found)))
    install(table, None)
    return f"{table}: {len(found.outputs)} configurations in {sum(found.seconds.values()):.0f} s"


if __name__ == "__main__":
    for line in loky.get_reusable_executor(env=_ONE_THREAD).map(
        record, sys.argv[1:] or development_tables()
    ):
        print(line, flush=True)
