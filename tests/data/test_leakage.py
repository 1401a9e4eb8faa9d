import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from bakeoff.data.leakage import leakage_notes
from helpers import load


def notes(*data, **settings):
    dataset = load(*data, **settings)
    return " ".join(leakage_notes(dataset, np.arange(len(dataset.rows))))


def noise(rng, rows):
    return pd.DataFrame(
        {
            "a": rng.normal(size=rows),
            "b": rng.integers(4, size=rows),
            "c": [f"k{at}" for at in rng.integers(rows // 4, size=rows)],
            "d": [f"note {at} of many" for at in rng.integers(10**6, size=rows)],
        }
    )


LEAKS = {
    "threshold": lambda rng, x: (x, x > np.quantile(x, rng.uniform(0.2, 0.8))),
    "bands": lambda rng, x: (x, pd.qcut(x, 4, labels=list("pqrs"))),
    "middle": lambda rng, x: (x, abs(x) < np.median(abs(x))),
    "code": lambda rng, x: (np.arange(len(x)) % 7, np.arange(len(x)) % 7 % 2),
    "category": lambda rng, x: (np.where(x > 0, "closed", "open"), x > 0),
    "missing": lambda rng, x: (np.where(x > 0, rng.random(len(x)), np.nan), x > 0),
    "word": lambda rng, x: (
        [f"order {at} {'refund' * int(v > 0)}" for at, v in enumerate(x)],
        x > 0,
    ),
    "monotone": lambda rng, x: (x, np.exp(3 * x)),
}


@pytest.mark.parametrize("rows", [60, 400, 3_000])
@pytest.mark.parametrize("kind", LEAKS)
def test_a_column_that_predicts_the_target_perfectly_is_always_named(kind, rows):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        leak, y = LEAKS[kind](rng, rng.normal(size=rows))
        said = notes(noise(rng, rows).assign(leak=leak, y=y), target="y")
        assert said.startswith("Column 'leak' by itself"), seed


def test_a_rare_class_several_targets_and_a_sparse_matrix():
    rng = np.random.default_rng(0)
    frame = noise(rng, 30_000).drop(columns="d")
    rare, other = frame["a"].rank() <= 8, rng.random(30_000) < 0.5
    assert "'a'" in notes(frame.assign(y=rare), target="y")
    assert "'a'" in notes(frame.assign(y=other, z=frame["a"] > 0), target=["y", "z"])
    matrix = sparse.csr_array(np.column_stack([rng.random((500, 9)) < 0.3, other[:500]]) * 1.0)
    assert "Column 'column 9'" in notes(matrix, other[:500])


@pytest.mark.parametrize("seed", range(10))
def test_noise_is_not_named_even_where_rows_are_copied(seed):
    rng = np.random.default_rng(seed)
    frame = noise(rng, 60).assign(y=rng.permutation(60) < [3, 10, 30][seed % 3])
    assert notes(frame, target="y") == notes(pd.concat([frame] * 3), target="y") == ""


@pytest.mark.parametrize("start", [0, 1, 1_001, -50, 10**9])
def test_a_running_number_from_any_start_is_an_id(start):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"customer": start + np.arange(300), "pay": rng.choice(10**5, 300, False)})
    frame = frame.assign(y=np.arange(300) < 150)
    for rows in (frame, frame.sample(frac=0.9, random_state=0)):
        kinds = [column.kind for column in load(rows, target="y").schema.columns]
        assert kinds == ["id", "number", "target"]
