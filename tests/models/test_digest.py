"""An edit to one's own model is another question; the same code in another process is not."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import bakeoff
from bakeoff.models.user_code import UserCode
from helpers import churn_table, compare

ROWS = churn_table(100)
USES_HELPER = "def model(): return helper.K"
# In each, the 2 is edited to a 3.
SOURCES = {
    "closure": "def make(k):\n    return lambda: k\nmodel = make(2)",
    "default": "def model(k=2): return k",
    "keyword default": "def model(*, k=2): return k",
    "nested function": "K = 2\ndef model(): return (lambda: K)()",
    "imported constant": "from helper import K\ndef model(): return K",
    "helper module": f"import helper\n{USES_HELPER}",
    "helper package": f"from tools import helper\n{USES_HELPER}",
    "helper as a value": "import helper\ndef model(): return getattr(helper, 'K')",
    "late import": "def model():\n    import helper\n    return helper.K",
    "estimator": "from sklearn.svm import SVC\nBASE = SVC(C=2)\ndef model(): return BASE",
    "array": "import numpy\nW = numpy.zeros(9000)\nW[4000] = 2\ndef model(): return W",
    "frame": "import pandas\nW = pandas.DataFrame({'a': [2], 'b': 'x'})\ndef model(): return W",
    "set": "def model(k): return k in {'a', 'b', 'c', 'd', 2}",
    "partial": "from functools import partial\nmodel = partial(max, 2)",
    "cached": "from functools import cache\n@cache\ndef k(): return 2\ndef model(): return k()",
    "class attribute": "from sklearn.svm import SVC\nclass model(SVC):\n    K = 2",
    "base class": "class A:\n    @property\n    def k(self): return 2\nclass model(A): pass",
    "dataclass": "import dataclasses\n@dataclasses.dataclass\nclass model:\n    k: int = 2",
    "enum": "import enum\nclass K(enum.Enum):\n    A = 2\ndef model(): return K.A",
}
SHRUNK = """
from sklearn.linear_model import LogisticRegression
K = 0.5
class Shrunk(LogisticRegression):
    def predict_proba(self, X):
        return super().predict_proba(X) ** K
"""


def write(folder, source, edited=False):
    files = {"mine.py": source, "helper.py": "K = 2", "tools/helper.py": "K = 2"}
    Path(folder, "tools").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        Path(folder, name).write_text(text.replace("2", "3") if edited else text)
    return Path(folder).absolute()


@pytest.mark.parametrize("way", SOURCES)
def test_an_edit_changes_the_digest_in_the_same_process(way):
    first, again, edited = (
        UserCode.find("mine:model", write("study", SOURCES[way], edit))
        for edit in (False, False, True)
    )
    assert first.digest == again.digest != edited.digest
    assert not first.doubt


@pytest.mark.slow
def test_unchanged_code_has_one_digest_in_every_process_and_place():
    script = (
        "import sys, pathlib\nfrom bakeoff.models.user_code import UserCode\n"
        "for folder in sorted(pathlib.Path(sys.argv[1]).iterdir()):\n"
        "    print(folder.name, UserCode.find('mine:model', folder).digest)"
    )
    printed = []
    for seed in "12":
        for way, source in SOURCES.items():
            write(f"{seed}/{way}", "\n" * int(seed) + source)
        command, env = [sys.executable, "-c", script, seed], os.environ | {"PYTHONHASHSEED": seed}
        printed.append(subprocess.check_output(command, env=env, text=True).splitlines())
    assert printed[0] == printed[1]
    assert len(printed[0]) == len(SOURCES)


def test_two_studies_each_get_their_own_module(monkeypatch):
    source = SOURCES["helper module"]
    monkeypatch.syspath_prepend(write("first", source))
    imported = __import__("mine")
    try:
        assert UserCode.find("mine:model", write("second", source, True)).get()() == 3
        assert UserCode.find("mine:model", Path("first")).get()() == 2
        assert sys.modules["mine"] is imported
    finally:
        del sys.modules["mine"], sys.modules["helper"]


@pytest.mark.slow
def test_a_notebooks_class_follows_its_globals_after_a_run():
    cell = {"__name__": "__main__"}
    exec(SHRUNK, cell)

    def run():
        return compare(ROWS, target="churn", models={"own": cell["Shrunk"]()}, folds=1)

    first = run()
    first.predict(ROWS)
    assert not run().was_rerun
    cell["K"] = 2.0
    assert not np.allclose(run().predictions["proba_Yes"], first.predictions["proba_Yes"])


def test_objects_among_the_parameters_are_part_of_the_question():
    def run(prior, **settings):
        model = {"estimator": GaussianNB(), "params": {"priors": [np.array([prior, 1 - prior])]}}
        return compare(ROWS, target="churn", models={"own": model}, folds=1, out="run")

    assert run(0.5).summary["error"].isna().all()
    assert not run(0.5).was_rerun
    with pytest.raises(bakeoff.BadInput, match="the code of own differs"):
        run(0.5 + 1e-12)


def test_a_model_that_reads_a_file_is_trained_again():
    setting = Path("c.txt").absolute()

    class Configured(LogisticRegression):
        def fit(self, X, y):
            self.C = float(setting.read_text())
            return super().fit(X, y)

    spreads = []
    for text in ("1", "1e-6"):
        setting.write_text(text)
        run = compare(ROWS, target="churn", models={"own": Configured()}, folds=1, out="run")
        spreads.append(run.predictions["proba_Yes"].std())
    assert spreads[0] > 0.1 > spreads[1]
