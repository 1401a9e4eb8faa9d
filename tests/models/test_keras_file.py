"""Networks are real .keras files, and predict without Keras what they do with it."""

import numpy as np
import pytest
from scipy import sparse

from bakeoff.models.dense import PRELU, Layer
from bakeoff.models.families.mlp import ACTIVATIONS
from bakeoff.models.keras_file import read_keras, write_keras
from bakeoff.models.neural.network import Network, keras


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_keras_and_we_open_each_others_files_and_predict_the_same(activation, tmp_path):
    rng = np.random.default_rng(0)
    layers = Layer(5, activation, dropout=0.2), Layer(4, PRELU, use_bias=False), Layer(3, "softmax")
    network = Network.start(6, layers, rng)
    network.weights = [
        rng.normal(size=weight.shape).astype(np.float32) for weight in network.weights
    ]
    X = rng.normal(size=(30, 6)).astype(np.float32)
    expected = network.to_keras()(X).numpy()

    write_keras(network, tmp_path / "ours.keras")
    network.to_keras().save(tmp_path / "theirs.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "ours.keras")(X), expected)
    for name in ("ours", "theirs"):
        opened = read_keras(tmp_path / f"{name}.keras")
        for rows in (X, sparse.csr_array(X)):
            np.testing.assert_allclose(opened.forward(rows), expected, atol=2e-5)
