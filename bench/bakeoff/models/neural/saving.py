"""A network with an activation of the user's own, which only Keras can save and open."""

import pickle
from pathlib import Path

import cloudpickle
import keras

from bakeoff.errors import BadInput
from bakeoff.models.neural.network import Network
from bakeoff.models.neural.settings import default_settings


@default_settings()
def save_network(network: Network, path: Path) -> None:
    network.to_keras().save(path)
    activations = (layer.activation for layer in network.layers)
    own = {activation.__name__: activation for activation in activations if callable(activation)}
    path.with_suffix(".pkl").write_bytes(cloudpickle.dumps(own))


@default_settings()
def load_network(path: Path) -> Network:
    """The caller has made sure of the user's trust."""
    own = pickle.loads(path.with_suffix(".pkl").read_bytes())
    network = Network.from_keras(keras.saving.load_model(path, own, compile=False))
    if network is None:
        raise BadInput(f"{path} is not a network that bakeoff wrote")
    return network
