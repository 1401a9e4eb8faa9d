"""However a Keras function gives logits, a run gets its probabilities."""

import pickle
from functools import partial

import cloudpickle
import numpy as np
import pytest
from scipy.special import expit, softmax

from bakeoff.models.family import TrainingData
from bakeoff.models.neural.own_model import fit_function, keras, replay_function
from bakeoff.models.neural.training import tf

losses = keras.losses
X = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
TARGETS = {
    "multiclass": X.argmax(axis=1),
    "binary": (X[:, 0] > 0) * 1,
    "multilabel": (X > 0) * 1,
}
SPARSE, BINARY = losses.SparseCategoricalCrossentropy, losses.BinaryCrossentropy
SOFTMAX = partial(softmax, axis=1)


def unchanged(values):
    return values


def tensorflows_loss(truth, logits):
    return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(truth[:, 0], tf.int32), logits)


def negative_log_likelihood(truth, logs):
    return -tf.gather(logs, tf.cast(truth, tf.int32), batch_dims=1)


@pytest.mark.parametrize(
    ("task", "units", "activation", "loss", "link"),
    [
        ("multiclass", 3, None, SPARSE(from_logits=True), SOFTMAX),
        ("multiclass", 3, None, [SPARSE(from_logits=True, label_smoothing=0.3)], SOFTMAX),
        (
            "multiclass",
            3,
            None,
            partial(losses.sparse_categorical_crossentropy, from_logits=True),
            SOFTMAX,
        ),
        ("multiclass", 3, None, tensorflows_loss, SOFTMAX),
        ("multiclass", 3, None, None, SOFTMAX),
        ("multiclass", 3, "log_softmax", negative_log_likelihood, np.exp),
        ("multiclass", 3, "softmax", SPARSE(from_logits=True), unchanged),
        ("multiclass", 3, "softmax", None, unchanged),
        ("binary", 2, None, SPARSE(from_logits=True), SOFTMAX),
        ("binary", 1, None, losses.BinaryFocalCrossentropy(from_logits=True), expit),
        ("binary", 1, None, lambda y, z: losses.binary_crossentropy(y, z, True), expit),
        ("binary", 1, None, None, expit),
        ("binary", 1, "sigmoid", BINARY(from_logits=True), unchanged),
        ("binary", 1, None, "mse", partial(np.clip, min=0, max=1)),
        ("binary", 1, None, BINARY(), partial(np.clip, min=0, max=1)),
        ("multilabel", 3, None, tf.nn.sigmoid_cross_entropy_with_logits, expit),
    ],
)
def test_outputs_become_probabilities(task, units, activation, loss, link):
    def build():
        model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(units, activation)])
        if loss:
            model.compile("sgd", loss)
        return model

    data = TrainingData(task, X, TARGETS[task], None, np.zeros(40, bool), max(units, 2), seed=0)
    fitted = fit_function(build, {"epochs": 1}, data)
    ((_, replayed),) = replay_function(build, {"epochs": 1}, data)
    for built in (fitted.model, replayed):
        expected = link(built.model(X).numpy())
        np.testing.assert_allclose(built.outputs(X, task)[:, -units:], expected, atol=1e-5)


def test_a_stored_model_remembers_that_it_gives_logits():
    def build():
        import keras

        model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3)])
        model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        return model

    data = TrainingData("multiclass", X, TARGETS["multiclass"], None, np.zeros(40, bool), 3, seed=0)
    built = fit_function(build, {"epochs": 1}, data).model
    opened = pickle.loads(cloudpickle.dumps(built))
    np.testing.assert_allclose(opened.outputs(X, data.task), SOFTMAX(built.model(X)), atol=1e-5)
