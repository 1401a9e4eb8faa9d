"""Ready-made multi-layer perceptrons as scikit-learn estimators."""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import keras
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import column_or_1d

from bakeoff.arrays import Array, Matrix
from bakeoff.models.dense import Activation, Layer
from bakeoff.models.neural.batches import Rows
from bakeoff.models.neural.fused import NetworkTrainer, predict_network
from bakeoff.models.neural.known import builtin_loss
from bakeoff.models.neural.lazy_adam import LazyAdam
from bakeoff.models.neural.loop import Plan, Trainer
from bakeoff.models.neural.network import Network
from bakeoff.models.neural.optimizer import OptimizerState
from bakeoff.models.neural.wrappers import KerasClassifier, KerasRegressor, LazyModelWrapper
from bakeoff.models.outputs import as_probabilities


class _MLP(LazyModelWrapper):
    """Keeps the network as plain arrays until `model_` is asked for; from then on, Keras has it."""

    _model: Any
    _epochs_planned = 0
    _updates: OptimizerState | None
    _history: keras.callbacks.History | None = None

    def __init__(
        self,
        *,
        depth: int = 2,
        width: int = 64,
        layers: Sequence[int | Mapping[str, Any]] | None = None,
        activation: Activation = "relu",
        dropout: float = 0.0,
        output_activation: Activation | None = None,
        use_bias: bool = True,
        start_weights: Sequence[Any] | None = None,
        loss: Any = None,
        optimizer: Any = "adam",
        learning_rate: float = 1e-3,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        schedule: str = "constant",
        epochs: int = 50,
        batch_size: int = 32,
        shuffle: bool = True,
        early_stopping: bool = False,
        patience: int = 10,
        validation_fraction: float = 0.1,
        validation_split: float = 0.0,
        callbacks: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def _head(self) -> tuple[int, str, str]:
        """The units, activation and loss that suit the target."""
        raise NotImplementedError

    @property
    def initialized_(self) -> bool:
        return hasattr(self, "_network")

    @property
    def model_(self) -> keras.Model:
        """The fitted network as a compiled Keras model."""
        if not self.initialized_:
            raise AttributeError("model_ exists only after fit")
        if self._model is None:
            self._model = self._network.to_keras(self._saw_sparse)
            self._model.compile(self._keras_optimizer(), self._loss(self._smoothing()))
            if self._updates is not None:
                self._updates.store_in(self._model)
            if self._history is not None:
                super()._keep_history(self._history)
        return self._model

    @model_.setter
    def model_(self, model: keras.Model | None) -> None:
        self._model = model

    def _start_network(self) -> None:
        self._check_settings()
        units, activation, _ = self._head()
        hidden = [self.width] * self.depth if self.layers is None else self.layers
        usual = {"activation": self.activation, "use_bias": self.use_bias, "dropout": self.dropout}
        layers = [
            Layer(**usual | (dict(layer) if isinstance(layer, Mapping) else {"units": layer}))
            for layer in hidden
        ]
        layers.append(Layer(units, self.output_activation or activation, self.use_bias))
        network = Network.start(self.n_features_in_, layers, self._rng(0))
        if self.start_weights is not None:
            given = [np.asarray(weight, np.float32) for weight in self.start_weights]
            shapes = [weight.shape for weight in network.weights]
            if [weight.shape for weight in given] != shapes:
                raise ValueError(f"start_weights must have the shapes {shapes}")
            network.weights = given
        self._network, self._updates, self._history = network, None, None
        batch_size = self.X_shape_[0] if self.batch_size == -1 else self.batch_size
        self._steps = self.epochs * math.ceil(self.X_shape_[0] / batch_size)

    def _check_settings(self) -> None:
        for name, valid, expected in (
            ("depth", self.depth >= 0, "0 or more"),
            ("width", self.width >= 1, "1 or more"),
            ("epochs", self.epochs >= 1, "1 or more"),
            ("batch_size", self.batch_size >= 1 or self.batch_size == -1, "1 or more, or -1"),
            ("dropout", 0 <= self.dropout < 1, "at least 0 and below 1"),
            ("schedule", self.schedule in ("constant", "cosine"), "'constant' or 'cosine'"),
        ):
            if not valid:
                raise ValueError(f"{name} must be {expected}; got {getattr(self, name)!r}")
        for name in self.get_params(deep=False):
            if name.startswith(("model__", "optimizer__", "loss__", "compile__", "metrics__")):
                raise ValueError(f"{name} is for a model function; use {name.partition('__')[2]}")
        if isinstance(builtin_loss(self.loss), keras.losses.SparseCategoricalCrossentropy):
            raise ValueError("labels are encoded for you: use loss='categorical_crossentropy'")
        if len(self.X_shape_) != 2:
            raise ValueError(f"X must have 2 dimensions; got {len(self.X_shape_)}")

    def _smoothing(self) -> float:
        return 0.0

    def _loss(self, smoothing: float = 0.0) -> Any:
        loss = self.loss or self._head()[2]
        own = builtin_loss(loss)
        if own is None:
            return loss
        if smoothing and "label_smoothing" in own.get_config():
            return type(own).from_config(own.get_config() | {"label_smoothing": smoothing})
        return own

    def _keras_optimizer(self) -> keras.Optimizer:
        if isinstance(self.optimizer, keras.Optimizer):
            return type(self.optimizer).from_config(self.optimizer.get_config())
        kind = LazyAdam if self.optimizer == "lazy_adam" else self.optimizer
        kind = type(keras.optimizers.get(kind)) if isinstance(kind, str) else kind
        rate: Any = float(self.learning_rate)
        if self.schedule == "cosine":
            rate = keras.optimizers.schedules.CosineDecay(rate, self._steps)
        decay = self.weight_decay or (0.0 if kind is keras.optimizers.AdamW else None)
        extra = {"momentum": float(self.momentum)} if kind is keras.optimizers.SGD else {}
        return kind(learning_rate=rate, weight_decay=decay, **extra)

    def _expect(self, epochs: int, steps_an_epoch: int) -> None:
        self._epochs_planned = epochs + self._epochs_planned * (self._passes > 1)
        if self._passes == 1:
            self._steps = max(epochs, self.epochs) * steps_an_epoch
        elif self.schedule == "cosine" and self._epochs_planned > self.epochs:
            raise ValueError(
                "the cosine schedule has ended at a rate of 0; to train on, use 'constant'"
            )

    def _fused_trainer(self, rows: Rows, plan: Plan, rng: np.random.Generator) -> Trainer | None:
        loss = builtin_loss(self._loss())
        if (
            self._model is None
            and self._updates is None
            and isinstance(self.optimizer, str)
            and loss
        ):
            self._updates = OptimizerState.named(
                self.optimizer.lower(),
                self.momentum,
                learning_rate=self.learning_rate,
                weight_decay=self.weight_decay,
                cosine_steps=self._steps if self.schedule == "cosine" else 0,
            )
        if (
            self._model is not None
            or self._updates is None
            or loss is None
            or not self._updates.suits(rows.x)
        ):
            return super()._fused_trainer(rows, plan, rng)
        # Smoothing the targets instead of the loss keeps it out of the trace.
        smoothing = self._smoothing() if "label_smoothing" in loss.get_config() else 0
        even = (
            1 / rows.y.shape[1] if isinstance(loss, keras.losses.CategoricalCrossentropy) else 0.5
        )

        def smooth(part: Rows) -> Rows:
            y = part.y.reshape(len(part), -1).astype(np.float32, copy=False)
            return replace(part, y=y * np.float32(1 - smoothing) + np.float32(smoothing * even))

        validation = smooth(plan.validation) if plan.validation else None
        return NetworkTrainer(self._network, self._updates, loss, smooth(rows), validation, rng)

    def network(self) -> Network:
        """The fitted layers and weights as plain data."""
        weights = self._network.weights if self._model is None else self._model.get_weights()
        return replace(self._network, weights=weights)

    def _outputs(self, x: Matrix) -> Any:
        return predict_network(self._network, x) if self._model is None else super()._outputs(x)

    def _why_model_needs_keras(self) -> str:
        return "" if self._model is None else super()._why_model_needs_keras()

    def _keep_history(self, history: keras.callbacks.History) -> None:
        if self._model is None:
            self._history = history
        else:
            super()._keep_history(history)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = False
        return tags

    def __repr__(self) -> str:
        return str(BaseEstimator.__repr__(self))


class _LabelColumns:
    """Labels as the columns that the last layer learns: one for two classes, else one each."""

    def __init__(self, classes: Any, one_for_two: bool) -> None:
        self.classes, self.one_for_two = classes, one_for_two

    def fit(self, y: Array) -> Self:
        check_classification_targets(y)
        self.multilabel = y.ndim == 2 and y.shape[1] > 1
        if self.multilabel and type_of_target(y) != "multilabel-indicator":
            raise ValueError("several targets must each be 0 or 1")
        if self.multilabel:
            self.classes, self.dtype = np.arange(y.shape[1]), y.dtype
        else:
            self.classes = np.unique(
                column_or_1d(y, warn=True) if self.classes is None else self.classes
            )
        self.single = self.one_for_two and len(self.classes) == 2 and not self.multilabel
        return self

    def get_metadata(self) -> dict[str, Any]:
        return {"classes_": self.classes, "n_classes_": len(self.classes)}

    def transform(self, y: Array) -> Array:
        if self.multilabel:
            return y.astype(np.float32)
        columns = y.reshape(-1, 1) == self.classes
        if not columns.any(axis=1).all():
            raise ValueError(f"y holds labels that are not among the classes {self.classes}")
        return np.asarray(columns[:, 1:] if self.single else columns, np.float32)

    def inverse_transform(self, outputs: Array, return_proba: bool = False) -> Array:
        if self.multilabel:
            return outputs.clip(0, 1) if return_proba else (outputs > 0.5).astype(self.dtype)
        if not return_proba:
            chosen = (outputs[:, 0] > 0.5).astype(int) if self.single else outputs.argmax(axis=1)
            return np.asarray(self.classes[chosen])
        return as_probabilities(outputs, self.single)


class KerasMLPClassifier(_MLP, KerasClassifier):
    """A multi-layer perceptron for two classes, many classes or several labels.

    >>> search = GridSearchCV(KerasMLPClassifier(), {"depth": [1, 3], "dropout": [0.0, 0.2]})
    >>> search.fit(X, y).best_estimator_.model_.summary()

    docs/python.md describes the parameters.
    """

    def __init__(
        self, *, class_weight: Any = None, label_smoothing: float = 0.0, **network: Any
    ) -> None:
        super().__init__(**network)
        self.class_weight, self.label_smoothing = class_weight, label_smoothing

    # scikit-learn reads an estimator's parameters, and their defaults, from this signature.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            *inspect.signature(_MLP.__init__).parameters.values(),
            *list(inspect.signature(__init__).parameters.values())[1:-1],
        ]
    )

    @property
    def target_encoder(self) -> _LabelColumns:
        by_class = isinstance(
            builtin_loss(self.loss),
            keras.losses.CategoricalCrossentropy | keras.losses.KLDivergence,
        )
        return _LabelColumns(self.classes_, not by_class and self.output_activation != "softmax")

    def _head(self) -> tuple[int, str, str]:
        labels = self.target_encoder_
        if labels.single or labels.multilabel:
            return 1 if labels.single else self.n_classes_, "sigmoid", "binary_crossentropy"
        return self.n_classes_, "softmax", "categorical_crossentropy"

    def _smoothing(self) -> float:
        return float(self.label_smoothing)


class KerasMLPRegressor(_MLP, KerasRegressor):
    """A multi-layer perceptron for one or several numbers. Scale large targets first."""

    def _head(self) -> tuple[int, str, str]:
        return self.n_outputs_, "linear", "mean_squared_error"

    def predict(self, X: Any, **arguments: Any) -> Array:
        """As float64, like scikit-learn's regressors."""
        return np.asarray(super().predict(X, **arguments), np.float64)
