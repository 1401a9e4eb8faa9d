"""After the comparison: thresholds against scikit-learn's, the coverage of intervals, and the wait for a prediction."""

import statistics
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV, train_test_split

import bakeoff
from bakeoff.study import ALL_MODELS
from peers.harness import RUNS, Case, Row, command, timed
from tables import table_file

_SPLITS = 5
_RUN: Row = {"out": RUNS / "decisions", "fresh": True, "report": False, "quiet": True}


def _cost(y_true: Any, y_pred: Any) -> float:
    return float(np.mean(10 * (y_true > y_pred) + (y_true < y_pred)))


def _thresholds(data: str, metric: str) -> list[Row]:
    """The same model on the same matrix, under three thresholds. The rarer class is the positive one."""
    path, target = table_file(data)
    frame = pd.read_csv(path)
    y = (frame[target] == frame[target].value_counts().idxmin()).to_numpy(int)
    X = pd.get_dummies(frame.drop(columns=target)).to_numpy(float)
    score = _cost if metric == "cost" else partial(fbeta_score, beta=2)
    scorer = make_scorer(score, greater_is_better=metric != "cost")
    model, rows = (
        HistGradientBoostingClassifier(
            max_iter=50, max_depth=4, early_stopping=False, random_state=0
        ),
        [],
    )
    for seed in range(_SPLITS):
        train, test, known, truth = train_test_split(
            X, y, test_size=0.3, stratify=y, random_state=seed
        )
        settings: Row = {"false_negative_cost": 10} if metric == "cost" else {"metric": metric}
        spec = {"estimator": model, "input": "array", "ensemble": False}
        run = bakeoff.compare(
            train,
            known,
            test=(test, truth),
            models={"same": spec},
            trials=1,
            folds=5,
            **settings,
            **_RUN,
        )
        tuned = TunedThresholdClassifierCV(model, scoring=scorer).fit(train, known)
        predicted = {
            "ours": run.predictions["prediction"].to_numpy(),
            "scikit_learn": tuned.predict(test),
            "half": tuned.estimator_.predict(test),
        }
        rows.append({side: score(truth, labels) for side, labels in predicted.items()})
    return [{"positive_share": y.mean(), **pd.DataFrame(rows).mean()}]


def threshold_cases() -> Iterator[Case]:
    for data in ("mlc_churn", "online_shoppers", "bank_customer_churn"):
        for metric in ("f2", "cost"):
            yield Case({"data": data, "metric": metric}, partial(_thresholds, data, metric))


def _intervals(data: str, metric: str) -> list[Row]:
    path, target = table_file(data)
    run = bakeoff.run(path, target=target, task="regression", metric=metric, budget=3, **_RUN)
    return list(
        run.summary.query("best")[
            ["model", "score", "test_rows", "coverage", "interval_width"]
        ].to_dict("records")
    )


def interval_cases() -> Iterator[Case]:
    for data in (
        "california",
        "ames",
        "diamonds",
        "power_plant",
        "protein_structure",
        "insurance_charges",
    ):
        metric = "rmsle" if data == "diamonds" else "rmse"
        yield Case({"data": data, "metric": metric}, partial(_intervals, data, metric))


def _serving() -> list[Row]:
    """Medians, on Telco: the whole command on 100 rows, and a loaded model on single rows that it has not met."""
    path, target = table_file("telco")
    run = bakeoff.run(path, target=target, models=list(ALL_MODELS), budget=4, **_RUN)
    frame, rows = pd.read_csv(path).drop(columns=target), []
    frame.head(100).to_csv(file := RUNS / "hundred.csv", index=False)
    for model, members in zip(run.summary["model"], run.summary["members"], strict=True):
        whole = [
            command("predict", run.path, file, "--model", model)["command_seconds"]
            for _ in range(3)
        ]
        single = [timed(run.predict, frame.iloc[[at]], model) for at in range(31)]
        rows.append(
            {
                "model": model,
                "members": members,
                "command_seconds": statistics.median(whole),
                "row_ms": 1_000 * statistics.median(single),
            }
        )
    return rows


def serving_cases() -> Iterator[Case]:
    yield Case({"data": "telco"}, _serving)
