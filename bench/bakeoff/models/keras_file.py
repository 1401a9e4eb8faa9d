"""A chain of dense layers as a .keras file, written and read without Keras.

Keras takes longer to build and save a small model than to train it, and a bag has dozens of them.
Tests open these files with Keras, and Keras's files with this.
"""

import io
import json
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py

from bakeoff.arrays import Array
from bakeoff.errors import BadInput
from bakeoff.models.dense import FUNCTIONS, PRELU, DenseChain, Layer, group_by_layer

_WEIGHTS = "model.weights.h5"
_GROUPS = {"Dense": "dense", "PReLU": "p_re_lu", "Dropout": "dropout"}
_KERAS_VERSION = "3.16.0"


def _group(kind: str, seen: Counter[str]) -> str:
    """Keras numbers the layers of each class, from the second on."""
    seen[kind] += 1
    return _GROUPS[kind] + f"_{seen[kind] - 1}" * (seen[kind] > 1)


def _keras_layers(chain: DenseChain) -> Iterator[tuple[str, dict[str, Any], list[Array]]]:
    for layer, weights in zip(
        chain.layers, group_by_layer(chain.layers, chain.weights), strict=True
    ):
        activation = "linear" if layer.activation == PRELU else layer.activation
        slope = weights.pop("slope", None)
        config = {"units": layer.units, "activation": activation, "use_bias": layer.use_bias}
        yield "Dense", config, list(weights.values())
        if slope is not None:
            yield "PReLU", {}, [slope]
        if layer.dropout:
            yield "Dropout", {"rate": layer.dropout}, []


def write_keras(chain: DenseChain, path: Path) -> None:
    def part(kind: str, config: dict[str, Any]) -> dict[str, Any]:
        return {
            "module": "keras.layers",
            "class_name": kind,
            "config": config,
            "registered_name": None,
        }

    shape = [None, len(chain.weights[0])]
    layers = [part("InputLayer", {"batch_shape": shape, "dtype": "float32"})]
    seen: Counter[str] = Counter()
    with h5py.File(weights_file := io.BytesIO(), "w") as stored:
        stored.create_group("vars")
        for kind, config, weights in _keras_layers(chain):
            name = _group(kind, seen)
            layers.append(part(kind, {"name": name, "dtype": "float32"} | config))
            stored.create_group(f"layers/{name}/vars").update(
                {str(at): weight for at, weight in enumerate(weights)}
            )
    model = part("Sequential", {"name": "mlp", "layers": layers, "build_input_shape": shape})
    model |= {"module": "keras", "build_config": {"input_shape": shape}}
    contents = {
        "metadata.json": json.dumps({"keras_version": _KERAS_VERSION}).encode(),
        "config.json": json.dumps(model).encode(),
        _WEIGHTS: weights_file.getvalue(),
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in contents.items():
            archive.writestr(zipfile.ZipInfo(name), content)


def read_keras(path: Path) -> DenseChain:
    """Runs nothing that the file names."""
    with zipfile.ZipFile(path) as archive:
        model, weights_file = (
            json.loads(archive.read("config.json")),
            io.BytesIO(archive.read(_WEIGHTS)),
        )
    layers: list[Layer] = []
    weights: list[Array] = []
    seen: Counter[str] = Counter()
    with h5py.File(weights_file) as stored:
        for part in model["config"]["layers"][1:]:
            kind, config = part["class_name"], part["config"]
            if kind not in _GROUPS or str(config.get("activation", "linear")) not in FUNCTIONS:
                raise BadInput(f"{path} holds a {kind} that bakeoff did not write")
            if kind == "Dense":
                layers.append(Layer(config["units"], config["activation"], config["use_bias"]))
            elif kind == "PReLU":
                layers[-1] = replace(layers[-1], activation=PRELU)
            else:
                layers[-1] = replace(layers[-1], dropout=config["rate"])
            group = stored.get(f"layers/{_group(kind, seen)}/vars", {})
            weights += [group[str(at)][()] for at in range(len(group))]
    return DenseChain(tuple(layers), weights)
