"""The gamma deviance, which Keras lacks."""

from typing import Any

import keras
from keras import ops


@keras.saving.register_keras_serializable("bakeoff")
class GammaLoss(keras.Loss):
    """Up to terms that do not depend on the prediction."""

    def call(self, y_true: Any, y_pred: Any) -> Any:
        mean = y_pred + keras.config.epsilon()
        return ops.mean(ops.log(mean) + y_true / mean, axis=-1)
