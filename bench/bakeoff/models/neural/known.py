"""The parts of Keras that the compiled loop knows well enough to take a shortcut.

Each is listed by its exact class or name, so a subclass, or anything new in Keras, is unknown.
"""

from typing import Any

import keras
from keras import layers, losses, metrics

from bakeoff.models.neural.gamma import GammaLoss

ACTIVATIONS = {
    "celu", "elu", "exponential", "gelu", "hard_sigmoid", "hard_silu", "hard_tanh", "leaky_relu",
    "linear", "log_sigmoid", "log_softmax", "mish", "relu", "relu6", "selu", "sigmoid", "silu",
    "softmax", "softplus", "softsign", "tanh",
}  # fmt: skip
_LOSSES = {
    losses.binary_crossentropy: losses.BinaryCrossentropy,
    losses.binary_focal_crossentropy: losses.BinaryFocalCrossentropy,
    losses.categorical_crossentropy: losses.CategoricalCrossentropy,
    losses.categorical_focal_crossentropy: losses.CategoricalFocalCrossentropy,
    losses.categorical_hinge: losses.CategoricalHinge,
    losses.cosine_similarity: losses.CosineSimilarity,
    losses.huber: losses.Huber,
    losses.kl_divergence: losses.KLDivergence,
    losses.log_cosh: losses.LogCosh,
    losses.mean_absolute_error: losses.MeanAbsoluteError,
    losses.mean_absolute_percentage_error: losses.MeanAbsolutePercentageError,
    losses.mean_squared_error: losses.MeanSquaredError,
    losses.mean_squared_logarithmic_error: losses.MeanSquaredLogarithmicError,
    losses.poisson: losses.Poisson,
    losses.sparse_categorical_crossentropy: losses.SparseCategoricalCrossentropy,
}
_METRIC_CLASSES = {
    metrics.AUC, metrics.BinaryAccuracy, metrics.CategoricalAccuracy, metrics.F1Score,
    metrics.FalseNegatives, metrics.FalsePositives, metrics.FBetaScore, metrics.MeanAbsoluteError,
    metrics.MeanAbsolutePercentageError, metrics.MeanSquaredError, metrics.Precision,
    metrics.R2Score, metrics.Recall, metrics.RootMeanSquaredError,
    metrics.SparseCategoricalAccuracy, metrics.SparseTopKCategoricalAccuracy,
    metrics.TopKCategoricalAccuracy, metrics.TrueNegatives, metrics.TruePositives,
}  # fmt: skip
_LAYERS = {
    layers.Activation, layers.Add, layers.AlphaDropout, layers.BatchNormalization,
    layers.Concatenate, layers.Conv1D, layers.Conv2D, layers.Dense, layers.Dropout, layers.ELU,
    layers.Embedding, layers.Flatten, layers.GaussianDropout, layers.GaussianNoise,
    layers.GlobalAveragePooling1D, layers.GlobalMaxPooling1D, layers.InputLayer,
    layers.LayerNormalization, layers.LeakyReLU, layers.MaxPooling1D, layers.MaxPooling2D,
    layers.Multiply, layers.Normalization, layers.PReLU, layers.ReLU, layers.Rescaling,
    layers.Reshape,
}  # fmt: skip
_ARITHMETIC = {"Add", "Subtract", "Multiply"}


def builtin_loss(loss: Any) -> keras.Loss | None:
    """Keras's own loss object for a name, function or object, if it is a plain mean over rows."""
    if isinstance(loss, str):
        loss = _by_name(losses, loss)
    loss = next((kind() for function, kind in _LOSSES.items() if function is loss), loss)
    if type(loss) not in (*_LOSSES.values(), GammaLoss) or loss.dtype != "float32":
        return None
    options = loss.get_config()
    by_row = options.get("axis", -1) == -1 and options.get("ignore_class") is None
    return loss if by_row and loss.reduction in ("sum_over_batch_size", "mean") else None


def _by_name(module: Any, name: str) -> Any:
    """None for the names that only `compile` resolves, such as "crossentropy"."""
    try:
        return module.get(name)
    except ValueError:
        return None


def compiled_with(model: keras.Model) -> dict[str, Any]:
    """The arguments of `compile`. `get_compile_config` fails on what it cannot serialise."""
    return dict(model._compile_config.config)


def compiled_metrics(model: keras.Model) -> list[Any]:
    options = compiled_with(model)
    given = keras.tree.flatten([options["metrics"], options["weighted_metrics"]])
    return [metric for metric in given if metric is not None]


def scores_by_row(model: keras.Model) -> bool:
    """Whether the loss and the metrics come out the same however the rows are batched."""
    return (
        builtin_loss(model.loss) is not None
        and compiled_with(model)["loss_weights"] is None
        and all(map(_is_known_metric, compiled_metrics(model)))
    )


def _is_known_metric(metric: Any) -> bool:
    if isinstance(metric, str):
        return metric in ("accuracy", "acc") or type(_by_name(metrics, metric)) in _METRIC_CLASSES
    return type(metric) in _METRIC_CLASSES


def steps_of(model: keras.Model) -> list[Any] | None:
    """The operations of a Sequential or functional model, if each is called on tensors alone."""
    functional = type(model).__name__ == "Functional" and _is_from_keras(model)
    if not (functional or type(model) is keras.Sequential) or not model.built:
        return None
    steps = list(model.operations if functional else model.layers)
    # Only the nodes record an argument such as `training=False`.
    plain = all(
        all(value is None for value in call.kwargs.values())
        and (len(call.args) <= 1 or not isinstance(step, keras.Layer))
        for step in steps
        for call in (node.arguments for node in step._inbound_nodes)
    )
    return steps if plain else None


def predicts_by_row(model: keras.Model) -> bool:
    """Whether a row's output, outside training, is the same in any batch."""
    steps = steps_of(model)
    return steps is not None and all(map(_is_known_step, steps))


def _is_known_step(step: Any) -> bool:
    if isinstance(step, keras.Model):
        return predicts_by_row(step)
    if not isinstance(step, keras.Layer):
        return type(step).__name__ in _ARITHMETIC and _is_from_keras(step)
    activation = activation_name(getattr(step, "activation", keras.activations.linear))
    return type(step) in _LAYERS and step.activity_regularizer is None and activation is not None


def activation_name(activation: Any) -> str | None:
    name = getattr(activation, "__name__", "")
    return name if name in ACTIVATIONS and getattr(keras.activations, name) is activation else None


def _is_from_keras(part: Any) -> bool:
    return type(part).__module__.startswith("keras.")
