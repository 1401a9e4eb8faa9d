"""Suites: their statistics against SciPy and by simulation, and whole suites with failures in them."""

import gzip
import hashlib
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bakeoff
from bakeoff.evaluation.ranking import rank_models
from helpers import churn_table, compare
from in_process import invoke


def ranking_of(errors):
    errors = pd.DataFrame(errors).add_prefix("m")
    return rank_models(errors.rank(axis=1), errors.div(errors.min(axis=1), axis=0))


def test_ranks_and_p_values_are_scipys():
    errors = np.random.default_rng(0).lognormal([0, 0.5, 0.6], 0.2, (9, 3))
    found = ranking_of(errors)
    assert found.ranks.sort_values("model")["mean_rank"].tolist() == pytest.approx(
        stats.rankdata(errors, axis=1).mean(axis=0)
    )
    assert found.friedman_p == pytest.approx(stats.friedmanchisquare(*errors.T).pvalue)
    expected = [
        stats.wilcoxon(np.log(errors[:, a] / errors[:, b])).pvalue
        for a, b in ((0, 1), (0, 2), (1, 2))
    ]
    assert found.pairs["p_value"].tolist() == pytest.approx(expected)
    assert found.pairs["p_holm"].min() == pytest.approx(3 * min(expected))
    assert found.verdict.startswith("m0 wins overall")
    assert "no overall winner" in ranking_of(np.ones((8, 3))).verdict


def test_intervals_over_few_data_sets_are_not_overconfident():
    errors = np.random.default_rng(0).lognormal([0, 0.2, 3], 0.3, (6, 3))
    ranks = ranking_of(errors).ranks.set_index("model")
    never = stats.binomtest(0, 6).proportion_ci(method="wilson")
    assert ranks.loc["m2", ["wins_low", "wins_high"]].tolist() == pytest.approx([0, 6 * never.high])
    logs = np.log(errors[:, 2] / errors.min(axis=1))
    assert ranks.loc["m2", ["ci_low", "ci_high"]].tolist() == pytest.approx(
        np.exp(stats.ttest_1samp(logs, 0).confidence_interval())
    )
    assert (ranks["rank_low"].min(), ranks["ci_low"].min()) == (1, 1)


@pytest.mark.parametrize("models", [2, 4])
def test_equal_models_rarely_have_a_winner(models, monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # statsmodels collects in every call
    rng = np.random.default_rng(0)
    assert (
        np.mean(
            [ranking_of(rng.lognormal(size=(15, models))).winner is not None for _ in range(200)]
        )
        <= 0.07
    )


@pytest.fixture
def openml(monkeypatch, tmp_path):
    """Answers for data set 7, in place of the network."""
    rows = "\n".join(f"{at % 17},{'ab'[at % 17 > 8]}" for at in range(60))
    arff = f"@relation made\n@attribute x numeric\n@attribute y {{a,b}}\n@data\n{rows}\n".encode()
    described = {
        "id": "7",
        "name": "made",
        "version": "1",
        "status": "active",
        "format": "ARFF",
        "file_id": "7",
        "description": "Made up.",
    }
    described |= {
        "url": "https://mock.invalid/data/7.arff",
        "md5_checksum": hashlib.md5(arff).hexdigest(),
    }
    features = [
        {
            "index": str(at),
            "name": name,
            "data_type": kind,
            "is_target": str(name == "y").lower(),
            "is_ignore": "false",
        }
        | {"is_row_identifier": "false", "number_of_missing_values": "0"}
        for at, (name, kind) in enumerate([("x", "numeric"), ("y", "nominal")])
    ]
    answers = {
        "/data/7": json.dumps({"data_set_description": described}).encode(),
        "/features/7": json.dumps({"data_features": {"feature": features}}).encode(),
        "/qualities/7": json.dumps({"data_qualities": {"quality": []}}).encode(),
        "/7.arff": arff,
    }

    class Answer(io.BytesIO):
        def info(self):
            return {"Content-Encoding": "gzip"}

    def answer(request, *_, **__):
        for ending, content in answers.items():
            if request.get_full_url().endswith(ending):
                return Answer(gzip.compress(content))
        raise OSError("no such data set")

    monkeypatch.setattr("sklearn.datasets._openml.urlopen", answer)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "cache"))


@pytest.mark.slow
def test_a_suite_goes_on_past_failures_and_resumes(openml):
    Path("here").mkdir()
    churn_table().to_csv("here/churn.csv", index=False)
    Path("here/suite.toml").write_text(
        """
        trials = 1
        split = { folds = 2 }
        datasets = [
          { path = "churn.csv", target = "churn", metric = "roc_auc", name = "a|b_<c>" },
          { path = "gone.csv", target = "y" },
          { builtin = "diabetes" },
          { openml = 7 },
          { openml = 8 },
        ]
        [models.linear]
        [models.classes-only]
        estimator = "sklearn.naive_bayes:GaussianNB"
        """
    )
    suite = bakeoff.suite("here/suite.toml", report=False, quiet=True)
    assert list(suite.errors) == ["gone", "openml-8"]
    scores = pd.read_csv(suite.path / "scores.csv").set_index(["dataset", "model"])
    assert scores.loc[("diabetes", "classes-only"), ["rank", "error"]].notna().all()
    assert scores.loc[("diabetes", "classes-only"), "rank"] == 2
    assert scores.loc[("openml-7", "linear"), "score"] == 1
    ranks = pd.read_csv(suite.path / "ranks.csv")
    assert (set(ranks["model"]), ranks["mean_rank"].sum(), ranks["wins"].sum()) == (
        {"linear", "classes-only"},
        3,
        3,
    )
    assert "no overall winner" in suite.verdict
    assert r"a\|b\_\<c>" in (suite.path / "tables.md").read_text()
    assert r"b\_" in (suite.path / "tables.tex").read_text()
    assert not bakeoff.suite("here/suite.toml", report=False, quiet=True).runs["openml-7"].was_rerun
    (suite.path / "ranks.csv").write_text("mine\n")
    assert "not written by bakeoff" in invoke("suite", "here/suite.toml")
    assert "bakeoff suite" in invoke("run", "here/suite.toml")
    with pytest.raises(bakeoff.BadInput, match="data set wine: unknown key"):
        bakeoff.suite([{"builtin": "wine"}], budgett=3)


@pytest.mark.slow
def test_runs_with_one_name_are_told_apart_and_seeds_count_once():
    models = {"linear": {}, "strong": {"kind": "linear", "params": {"C": 0.001}}}
    for seed in (0, 1):
        compare(churn_table(), target="churn", models=models, seed=seed, out=f"seed{seed}/run")
    assert invoke("report", "seed0/run", "seed1/run", "-o", "both") == ""
    assert pd.read_csv("both/scores.csv")["dataset"].unique().tolist() == ["seed0/run", "seed1/run"]
    assert "over 1 data set," in Path("both/across.html").read_text()


def test_a_changed_suite_is_refused_and_keeps_the_earlier_tables():
    datasets = [{"builtin": "diabetes"}]
    settings = {"models": "linear", "trials": 1, "out": "suite", "report": False, "quiet": True}
    bakeoff.suite(datasets, **settings)
    before = Path("suite/scores.csv").read_bytes()
    with pytest.raises(bakeoff.BadInput, match="holds another run"):
        bakeoff.suite(datasets, seed=1, **settings)
    assert Path("suite/scores.csv").read_bytes() == before
