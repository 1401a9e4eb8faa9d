"""Adam for wide sparse inputs, as a Keras optimizer. optimizer.py has its fused form."""

from typing import Any

import keras
from keras import ops


@keras.saving.register_keras_serializable("bakeoff")
class LazyAdam(keras.optimizers.Adam):
    """Adam that leaves alone the rows of the model's first weight which a batch does not touch.

    Those rows keep their values and their moments, and do not decay. The first weight is the kernel
    of a first `Dense` layer, or the table of an `Embedding`. All other weights get plain Adam.
    """

    def build(self, var_list: list[keras.Variable]) -> None:
        if self.amsgrad:
            raise ValueError("LazyAdam has no amsgrad")
        super().build(var_list)

    def _use_weight_decay(self, variable: Any) -> bool:
        return self._get_variable_index(variable) > 0 and bool(super()._use_weight_decay(variable))

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if self._get_variable_index(variable) > 0:
            super().update_step(gradient, variable, learning_rate)
            return
        gradient = ops.convert_to_tensor(gradient, sparse=False)
        touched = ops.any(ops.not_equal(gradient, 0), axis=-1, keepdims=True)
        parts = variable, self._momentums[0], self._velocities[0]
        before = [ops.copy(ops.convert_to_tensor(part)) for part in parts]
        if self.weight_decay and super()._use_weight_decay(variable):
            self.assign(variable, before[0] * (1 - learning_rate * self.weight_decay))
        super().update_step(gradient, variable, learning_rate)
        for part, old in zip(parts, before, strict=True):
            self.assign(part, ops.where(touched, part, old))
