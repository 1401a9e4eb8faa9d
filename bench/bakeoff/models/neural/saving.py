"""A network as a .keras file, opened without running anything that the file names."""

import json
import pickle
import zipfile
from pathlib import Path
from typing import Any

import cloudpickle
import keras

from bakeoff.errors import BadInput
from bakeoff.models.neural.network import Network
from bakeoff.models.neural.settings import default_settings

_HARMLESS = {
    "Sequential",
    "InputLayer",
    "Dense",
    "Dropout",
    "PReLU",
    "DTypePolicy",
    "Zeros",
    "__tuple__",
}


@default_settings()
def save_network(network: Network, path: Path) -> None:
    network.to_keras().save(path)
    own = {
        layer.activation.__name__: layer.activation
        for layer in network.layers
        if callable(layer.activation)
    }
    if own:
        path.with_suffix(".pkl").write_bytes(cloudpickle.dumps(own))


@default_settings()
def load_network(path: Path) -> Network:
    """The caller has made sure of the user's trust, if a pickle lies beside the file."""
    code = path.with_suffix(".pkl")
    own = pickle.loads(code.read_bytes()) if code.exists() else {}

    def check(part: dict[str, Any]) -> dict[str, Any]:
        foreign = part.get("module") and part["module"].partition(".")[0] != "keras"
        if not own and (foreign or part.get("class_name", "Dense") not in _HARMLESS):
            raise BadInput(f"{path} holds a {part.get('class_name')}, which bakeoff did not write")
        return part

    with zipfile.ZipFile(path) as archive:
        json.loads(archive.read("config.json"), object_hook=check)
    network = Network.from_keras(keras.saving.load_model(path, own, compile=False))
    if network is None:
        raise BadInput(f"{path} is not a network that bakeoff wrote")
    return network
