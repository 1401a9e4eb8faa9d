"""Whole runs, with real training."""

import json
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import metrics
from sklearn.datasets import make_multilabel_classification, make_regression

import bakeoff
from bakeoff.runs.remarks import remarks
from helpers import assert_same_results, churn_table, compare

ALL = {"mlp": {"params": {"epochs": 25}}, "xgboost": {}, "linear": {}}


def test_scrambling_the_test_labels_changes_no_trial_parameter_or_prediction():
    train, test = churn_table(), churn_table(100, seed=1)
    scrambled = test.assign(churn=np.random.default_rng(0).permutation(test["churn"]))
    honest, other = (
        compare(train, target="churn", test=rows, models=ALL, trials=5, folds=2, metric="f1")
        for rows in (test, scrambled)
    )
    assert (honest.summary["score"] > other.summary["score"] + 0.15).all()
    for run in (honest, other):
        del run.predictions["truth"]
    assert_same_results(honest, other)
    assert honest.best == other.best
    for name in ALL:
        assert honest.details["models"][name]["members"] == other.details["models"][name]["members"]


def test_every_score_and_interval_follows_from_the_csv_files(churn_run):
    read = {
        name: pd.read_csv(churn_run.path / f"{name}.csv")
        for name in ("summary", "predictions", "trials", "comparisons")
    }
    right = {}
    for row in read["summary"].itertuples():
        rows, trials = (
            read[name][read[name]["model"] == row.model] for name in ("predictions", "trials")
        )
        truth, predicted = rows["truth"], rows["prediction"]
        right[row.model] = (truth == predicted).to_numpy(float)
        assert row.score == pytest.approx(metrics.accuracy_score(truth, predicted))
        wilson = stats.binomtest(int(right[row.model].sum()), len(rows)).proportion_ci(
            method="wilson"
        )
        assert (row.ci_low, row.ci_high) == pytest.approx(tuple(wilson))
        assert row.balanced_accuracy == pytest.approx(
            metrics.balanced_accuracy_score(truth, predicted)
        )
        assert row.f1_macro == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
        assert row.log_loss == pytest.approx(metrics.log_loss(truth, rows["proba_Yes"]))
        assert row.roc_auc == pytest.approx(metrics.roc_auc_score(truth, rows["proba_Yes"]))
        assert row.guess_score == pytest.approx(truth.value_counts(normalize=True).max())
        if row.model != "blend":
            assert row.best_trial_score == trials.query("state == 'complete'")["value"].max()
            assert row.tuning_gain == pytest.approx(row.best_trial_score - trials["value"].iloc[0])
        assert row.overstatement == pytest.approx(row.validation_score - row.score)
        assert row.trials == len(trials)
    for pair in read["comparisons"].itertuples():
        gaps = right[pair.model_a] - right[pair.model_b]
        # SciPy's own bootstrap, at Bonferroni's level for three pairs. Ours is a little wider.
        level = 1 - 0.05 / (1 if pair.model_a == "blend" else 3)
        theirs = stats.bootstrap(
            [gaps], np.mean, confidence_level=level, method="percentile", rng=1
        )
        assert pair.gap == pytest.approx(gaps.mean())
        assert (pair.ci_low, pair.ci_high) == pytest.approx(
            tuple(theirs.confidence_interval), abs=1.01 / len(gaps)
        )
    assert [churn_run.best] == read["summary"].query("best")["model"].tolist()


def test_optuna_reads_the_trials_of_trials_csv(churn_run):
    storage = f"sqlite:///{churn_run.path / 'optuna.db'}"
    assert optuna.get_all_study_names(storage) == ["churn: mlp", "churn: xgboost", "churn: linear"]
    study, rows = (
        optuna.load_study(study_name="churn: mlp", storage=storage),
        churn_run.trials.query("model == 'mlp'"),
    )
    assert study.metric_names == ["accuracy"]
    assert [trial.value for trial in study.trials] == rows["value"].tolist()
    assert [trial.params["width"] for trial in study.trials] == rows["width"].tolist()
    assert {
        "activation",
        "depth",
        "width",
        "optimizer",
        "dropout",
        "learning_rate",
        "batch_size",
        "weight_decay",
        "label_smoothing",
    } <= study.best_params.keys()
    assert list(study.best_trial.intermediate_values) == [1, 2]
    assert study.best_trial.user_attrs["seconds"] > 0


def test_multiclass_with_tiny_classes_and_labels_as_typed():
    frame = churn_table()
    labels = np.where(frame["age"] < 35, "007", np.where(frame["age"] < 60, "None", "-1")).astype(
        object
    )
    labels[:3] = "one", "two", "two"
    frame.assign(churn=labels).to_csv("rows.csv", index=False)
    run = compare("rows.csv", target="churn", models=ALL, trials=1, folds=2)
    assert (run.summary["score"] > 0.75).all()
    assert (
        set(run.predictions["prediction"]) - {"one", "two"}
        == set(run.predict("rows.csv")["prediction"]) - {"one", "two"}
        == {"007", "None", "-1"}
    )


def test_multilabel():
    X, y = make_multilabel_classification(300, n_classes=3, random_state=0)
    run = compare(X, y, models=ALL, trials=1, folds=2, metric="f1_macro")
    assert (run.summary["score"] > 0.65).all()
    assert run.predict(X[:2]).columns.tolist() == [
        f"{kind}_target_{at}" for kind in ("prediction", "proba") for at in range(3)
    ]


def test_regression_on_a_large_target_with_a_metric_where_lower_wins():
    X, y = make_regression(300, 4, noise=5, random_state=0)
    run = compare(X, 1e6 + 1e3 * y, models=ALL, trials=1, folds=2)
    assert run.summary["metric"].unique().tolist() == ["root_mean_squared_error"]
    assert not run.summary["higher_is_better"].any()
    assert (run.summary["r2"] > 0.8).all()
    assert run.summary.set_index("model")["validation_score"].drop("blend").idxmin() == "linear"
    assert run.best in ("linear", "blend")
    assert run.comparisons["verdict"].tolist()[2] == "linear"


def test_sparse_counts_predict_the_same_from_a_dense_array():
    rng = np.random.default_rng(0)
    y = np.arange(240) % 3
    counts = sparse.csr_matrix(rng.poisson(0.05 + 0.6 * (np.arange(700) % 60 == y[:, None])))
    run = compare(counts, y, models=ALL, trials=1, folds=2)
    assert (run.summary["score"] > 0.85).all()
    for name in ALL:
        pd.testing.assert_frame_equal(
            run.predict(counts, name), run.predict(counts.toarray(), name)
        )


def test_free_text_is_learned_from():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    texts = [
        " ".join([*rng.choice(list("abcdefghij"), 5), ["dull", "great"][label]]) for label in y
    ]
    assert compare(pd.DataFrame({"review": texts, "y": y}), target="y").summary["score"][0] == 1


def test_row_weights_steer_fit_and_score():
    x = np.random.default_rng(0).normal(size=400)
    trusted = np.arange(400) % 4 == 0
    frame = pd.DataFrame(
        {"x": x, "w": np.where(trusted, 1000, 1), "y": np.where(trusted, x > 0, x < 0)}
    )
    run = compare(frame, target="y", weight="w", models=ALL, trials=1, folds=2)
    assert (run.summary["score"] > 0.85).all()
    rows = run.predictions.query("model == 'linear'")
    assert run.summary["score"][2] == pytest.approx(
        metrics.accuracy_score(rows["truth"], rows["prediction"], sample_weight=rows["weight"])
    )


def test_the_threshold_is_tuned_for_a_rare_class_and_used_by_predict():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_500, 2))
    y = X[:, 0] + rng.normal(size=1_500) > 2.2
    run = compare(X, y, metric="balanced_accuracy")
    assert run.summary["threshold"][0] < 0.25
    assert run.summary["score"][0] > 0.72
    assert (
        run.predict(X[run.predictions["row"]])["prediction"].tolist()
        == run.predictions["prediction"].tolist()
    )


def test_repeats_groups_and_repeated_rows():
    frame = churn_table().drop(columns="id").assign(shop=np.arange(300) % 50)
    run = compare(
        pd.concat([frame, frame[:60].assign(shop=np.arange(60) + 50)]),
        target="churn",
        group="shop",
        copies="mixed",
        repeats=3,
        models={"a": {"kind": "linear"}, "b": {"kind": "linear", "params": {"C": 1e-6}}},
    )
    rows = run.predictions.query("model == 'a'")
    scores = (rows["truth"] == rows["prediction"]).groupby(rows["repeat"]).mean()
    tested = (rows["repeat"] == 0).sum()
    half = stats.t.ppf(0.975, 2) * np.sqrt(scores.var() * (1 / 3 + tested / (360 - tested)))
    assert run.summary.loc[0, ["score", "ci_low", "ci_high"]].tolist() == pytest.approx(
        [scores.mean(), scores.mean() - half, min(1, scores.mean() + half)]
    )
    assert (len(run.summary), run.trials["repeat"].nunique(), "group" in rows) == (3, 3, True)
    first = rows.query("repeat == 0")
    twins = (
        first["row"]
        .where(first["row"] < 60)
        .add(300)
        .fillna(first["row"].where(first["row"] >= 300).sub(300))
    )
    assert run.summary["repeated_rows"][0] == (twins.notna() & ~twins.isin(first["row"])).sum() > 0


def test_a_refit_on_all_rows_is_apart_from_the_scored_model():
    frame = churn_table()
    run = compare(frame, target="churn", refit_all=True)
    scored, refitted = (
        run.predict(frame, all_rows=choice)["proba_Yes"] for choice in (False, True)
    )
    np.testing.assert_allclose(scored[run.predictions["row"]], run.predictions["proba_Yes"])
    assert 0 < (scored - refitted).abs().mean() < 0.1

    plain = compare(frame, target="churn", out="later")
    searched = plain.trials
    with pytest.raises(bakeoff.BadInput, match="--refit-all"):
        plain.predict(frame, all_rows=True)
    later = compare(frame, target="churn", out="later", refit_all=True)
    pd.testing.assert_frame_equal(later.trials, searched)
    np.testing.assert_array_equal(later.predict(frame, all_rows=True)["proba_Yes"], refitted)


def test_it_is_said_when_the_default_model_loses_on_the_test_rows():
    # The test rows lie beyond the training rows: a line reaches there, and trees cannot.
    day = np.arange(400.0)
    level = np.where(day < 320, day % 160, day)
    noise = np.random.default_rng(0).normal(size=400)
    frame = pd.DataFrame({"x": level + noise / 9, "y": level + 20 * np.sin(level / 5) + noise})
    models = {name: {"ensemble": False} for name in ("xgboost", "linear")}
    run = compare(frame[:320], test=frame[320:], target="y", models=models)
    assert (run.best, run.comparisons["verdict"][0]) == ("xgboost", "linear")
    assert any(remark.startswith("linear beat xgboost on the test rows") for remark in remarks(run))
    agreed = compare(frame[:320], target="y", models=models)
    assert agreed.comparisons["verdict"][0] == agreed.best
    assert not any(" beat " in remark for remark in remarks(agreed))


def random_table(rng):
    rows = int(rng.choice([8, 15, 40, 150]))
    makers = [
        lambda: rng.normal(size=rows) * 10.0 ** rng.integers(-6, 9),
        lambda: rng.integers(3, size=rows),
        lambda: rng.choice(["a", "B ", "=1+1", "None", 'é,\n"', "007"], rows),
        lambda: rng.choice([True, False], rows),
        lambda: [f"k{level}" for level in rng.integers(70, size=rows)],
        lambda: pd.Timestamp("2021") + pd.to_timedelta(rng.integers(10**7, size=rows), "s"),
        lambda: [" ".join(rng.choice(["red", "cat", "sat", "on", "mat"], 4)) for _ in range(rows)],
        lambda: ["same"] * rows,
    ]
    columns = {
        f"c{at}": pd.Series(makers[rng.integers(8)]()).mask(
            rng.random(rows) < rng.choice([0, 0, 0.2, 0.97])
        )
        for at in range(rng.integers(1, 6))
    }
    return pd.DataFrame(
        columns | {"y": pd.Series(makers[rng.integers(4)]()).mask(rng.random(rows) < 0.05)}
    )


@pytest.mark.parametrize("seed", range(24))
def test_random_tables_run_and_predict_the_same_or_are_refused(seed):
    frame = random_table(np.random.default_rng(seed))
    frame.to_csv("rows.csv", index=False)
    model = ["linear", "xgboost", "mlp"][seed % 3]
    try:
        compare(
            "rows.csv" if seed % 2 else frame,
            target="y",
            models=model,
            trials=1,
            folds=2,
            out="run",
        )
    except bakeoff.BadInput as error:
        assert "too few" in str(error) or "no column is left" in str(error)
        assert not Path("run").exists()
        return
    run = bakeoff.load("run")
    assert run.summary["error"].isna().all(), run.summary["error"][0]
    again = (
        run.predict("rows.csv" if seed % 2 else frame)
        .iloc[run.predictions["row"]]
        .reset_index(drop=True)
    )
    pd.testing.assert_frame_equal(
        again, run.predictions[again.columns], atol=1e-5, rtol=1e-4, check_dtype=False
    )
    assert json.loads(Path("run/run.json").read_text())["format"] == 2


def test_a_metric_that_the_test_rows_cannot_give_is_refused_at_once():
    with pytest.raises(bakeoff.BadInput, match="lack a class"):
        compare(
            churn_table().assign(churn=["Yes"] * 2 + ["No"] * 298), target="churn", metric="roc_auc"
        )


def test_a_report_copes_with_recipes_repeats_a_flat_input_and_a_new_test_class():
    X = np.column_stack([np.arange(90) / 9, np.where(np.arange(90) % 2, 1, np.nan)])
    y = np.arange(90) // 30
    run = compare(
        X,
        y,
        test=(X, np.append(y[:-1], 3)),
        models={"linear": {"search": "none"}},
        repeats=2,
        report=True,
    )
    assert run.target.classes == ((0, 1, 2, 3),)
    assert (run.path / "figures/confusion.png").exists()
