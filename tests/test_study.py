from pathlib import Path

import pytest

import bakeoff
from helpers import churn_table

DATA = '[data]\npath = "rows.csv"\ntarget = "churn"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("budgit = 3\n" + DATA, "unknown key 'budgit'. Did you mean 'budget'"),
        ("budget = -1\n" + DATA, "budget: should be greater than 0; got -1"),
        ("budget = 1\ntrials = 1\n" + DATA, "not both"),
        ('metric = "rsme"\n' + DATA, "Did you mean 'rmse'"),
        (DATA + "[models.xgboost]\nmax_depth = 3", r"go under \[models.xgboost.params\]"),
        (DATA + "[models.xgboost.params]\nmax_depth = { min = 2, max = 4 }", "low = .*high = "),
        ('metric = "acuracy"\n' + DATA, "Did you mean 'accuracy'"),
        ("budget = \n", "not valid TOML"),
        (DATA + "tagret = 1", "'data.tagret'.*Allowed: .*target"),
        (DATA + "[split]\ntest = 2", "split.test: should be less than 1"),
        (DATA + "[models.jungle]", "unknown model 'jungle'.*mlp, xgboost, linear"),
        (DATA + '[models."../x"]', "only letters"),
        (
            DATA + '[models.mlp]\nsearch = "best"',
            "models.mlp.search: should be 'tpe', 'random', 'grid' or 'none'",
        ),
        (DATA + "[models.mlp.params]\ndept = 2", "'models.mlp.params.dept'. Did you mean 'depth'"),
        (
            DATA + '[models.mlp.params]\nactivation = ["relu", "rulu"]',
            "params.activation.*'rulu'.*Allowed: relu",
        ),
        (DATA + '[models.mlp.params]\noptimizer = "eve"', "params.optimizer: should be 'adam'"),
        (
            DATA + "[models.mlp.params]\ndropout = { low = 0, high = 1.5 }",
            "params.dropout: should be less than 1",
        ),
        (
            DATA + "[models.mlp.params]\ndepth = { low = 3, high = 1 }",
            "params.depth: low must not be above high",
        ),
        (
            DATA + '[models.linear]\nsearch = "grid"\nparams = { C = { low = 1, high = 2 } }',
            "a grid needs lists",
        ),
        (
            '[data]\nbuiltin = "automaton"\nrule = 300',
            "data.rule: should be less than or equal to 255",
        ),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_study_gets_one_line_that_names_the_key(text, message):
    churn_table(60).to_csv("rows.csv", index=False)
    Path("study.toml").write_text(text)
    with pytest.raises(bakeoff.BadInput, match=message) as raised:
        bakeoff.run("study.toml", workers=2)
    assert "\n" not in str(raised.value)
    assert not Path("results").exists()
