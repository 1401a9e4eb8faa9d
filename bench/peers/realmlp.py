"""pytabkit's default RealMLP. A script, since PyTorch has an environment of its own.

Reads rows.csv (training rows, then test rows) and y.npy in a folder, and writes its results there.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd


def main(folder: Path, classes: int) -> None:
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    y = np.load(folder / "y.npy")
    rows = pd.read_csv(folder / "rows.csv")
    numbers = rows.select_dtypes("number").columns
    # It refuses missing numbers.
    rows[numbers] = rows[numbers].fillna(rows[numbers][: len(y)].median())
    for name in rows.columns.difference(numbers):
        rows[name] = rows[name].fillna("missing").astype("category")
    usual = {"device": "cpu", "n_threads": 2, "random_state": 0}
    if classes:
        # What its documentation advises for log loss.
        model = RealMLP_TD_Classifier(val_metric_name="cross_entropy", use_ls=False, **usual)
    else:
        model = RealMLP_TD_Regressor(**usual)
    began = time.perf_counter()
    model.fit(rows[: len(y)], y)
    (folder / "seconds.txt").write_text(str(time.perf_counter() - began))
    np.save(
        folder / "outputs.npy", (model.predict_proba if classes else model.predict)(rows[len(y) :])
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
