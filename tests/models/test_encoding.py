import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from bakeoff.models.encoding import Encoder
from helpers import load

rng = np.random.default_rng(0)


def test_target_means_do_not_leak_a_rows_own_target():
    frame = pd.DataFrame(
        {
            "shop": [f"s{at}" for at in rng.integers(1_500, size=3_000)],
            "y": rng.integers(2, size=3_000),
        }
    )
    rows = load(frame, target="y").rows
    encoder, x = Encoder.fit("standard", 0, "tfidf", rows, "binary")
    assert abs(np.corrcoef(x[:, -2], rows.y)[0, 1]) < 0.08
    assert abs(np.corrcoef(encoder.transform(rows.features)[:, -2], rows.y)[0, 1]) > 0.4


def test_tfidf_is_scikit_learns_sublinear_one():
    counts = sparse.csr_array(rng.poisson(0.5, (60, 300)))
    _, x = Encoder.fit("standard", 0, "tfidf", load(counts, np.arange(60) % 2).rows, "binary")
    np.testing.assert_allclose(
        x.toarray(), TfidfTransformer(sublinear_tf=True).fit_transform(counts).toarray(), atol=1e-6
    )


@pytest.mark.parametrize("scaling", ["standard", "robust", "trees"])
def test_a_small_spread_around_a_large_value_survives(scaling):
    rows = load(1.7e12 + rng.permutation(50)[:, None] / 50, np.arange(50) % 2).rows
    assert len(np.unique(Encoder.fit(scaling, 0, "tfidf", rows, "binary")[1])) == 50
