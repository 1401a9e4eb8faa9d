"""AutoGluon at its best quality. A script, since it has an environment of its own.

Reads train.parquet and test.parquet in a folder, and writes its results there.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

TARGET, TIMED_ROWS = "_target", 10_000


def main(folder: Path, classes: int, seconds: float) -> None:
    from autogluon.tabular import TabularPredictor

    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    predictor = TabularPredictor(
        TARGET,
        problem_type={0: "regression", 2: "binary"}.get(classes, "multiclass"),
        eval_metric="log_loss" if classes else "root_mean_squared_error",
        path=str(folder / "model"),
        verbosity=0,
    )
    began = time.perf_counter()
    # At a minute, it does better without stacking than with it.
    predictor.fit(
        train,
        presets="best_quality",
        time_limit=seconds,
        dynamic_stacking=False,
        num_stack_levels=0,
    )
    facts = {"seconds": time.perf_counter() - began}

    def predict(rows: pd.DataFrame) -> pd.DataFrame:
        if not classes:
            return predictor.predict(rows)
        return predictor.predict_proba(rows).reindex(columns=range(classes), fill_value=0)

    np.save(folder / "outputs.npy", predict(test).to_numpy(float))
    # As one would ship it: only the models that it predicts with, and those in memory.
    predictor.delete_models(models_to_keep="best", dry_run=False)
    predictor.save_space()
    facts["megabytes"] = (
        sum(file.stat().st_size for file in (folder / "model").rglob("*") if file.is_file()) / 1e6
    )
    predictor.persist()
    many = test.sample(TIMED_ROWS, replace=True, random_state=0).reset_index(drop=True)
    began = time.perf_counter()
    predict(many)
    facts["predict_seconds"] = time.perf_counter() - began
    (folder / "facts.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
