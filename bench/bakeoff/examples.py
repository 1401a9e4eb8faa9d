"""Examples of what a study can name as `module:name`. Write yours in a file beside the study."""

from typing import Any


def extra_trees() -> Any:
    """For `estimator`: a class, an estimator, or a function like this that returns one."""
    from sklearn.ensemble import ExtraTreesClassifier

    return ExtraTreesClassifier(n_estimators=200)


def residual_network(meta: dict[str, Any], units: int = 64, blocks: int = 2) -> Any:
    """For `keras`: SciKeras fills `meta`, and the study's parameters fill the other arguments."""
    import keras

    inputs = keras.Input((meta["n_features_in_"],))
    hidden = keras.layers.Dense(units)(inputs)
    for _ in range(blocks):
        hidden = hidden + keras.layers.Dense(units, activation="relu")(hidden)
    return keras.Model(inputs, keras.layers.Dense(meta["n_classes_"], activation="softmax")(hidden))


def sin4(x: Any) -> Any:
    """For `activation`: any function of a tensor."""
    import keras

    return keras.ops.sin(x) ** 4
