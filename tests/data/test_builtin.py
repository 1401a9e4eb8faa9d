import hashlib
import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest

from bakeoff.data import builtin
from bakeoff.errors import DataUnavailable
from helpers import cli, needs


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A server on loopback in place of the publisher, and an empty cache."""
    (tmp_path / "served").mkdir()
    server = HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("BAKEOFF_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("BAKEOFF_DATA", raising=False)
    yield tmp_path / "served"
    server.shutdown()


def test_a_file_is_downloaded_once_and_only_with_the_right_hash(mirror, monkeypatch):
    monkeypatch.setitem(builtin.FILES, "file", ("", hashlib.sha256(b"right").hexdigest()))
    (mirror / "file").write_bytes(b"wrong")
    with pytest.raises(DataUnavailable):
        builtin.fetch("file")
    (mirror / "file").write_bytes(b"right")
    builtin.fetch("file")
    (mirror / "file").unlink()
    assert builtin.fetch("file").read_bytes() == b"right"


@pytest.mark.slow
def test_nothing_stands_in_for_reuters(mirror):
    optional = cli("run", "reuters", "--if-available")
    assert (
        optional.returncode,
        "NOT RUN" in optional.stdout,
        "BAKEOFF_DATA" in optional.stdout,
    ) == (0, True, True)
    Path("reuters.npz").write_bytes(b"something else")
    required = cli("run", "reuters", env=os.environ | {"BAKEOFF_DATA": "."})
    assert (required.returncode, "SHA-256" in required.stderr) == (2, True)
    assert not Path("results").exists()


def test_reuters_is_what_keras_loads(monkeypatch):
    needs("reuters.npz")
    from bakeoff.models.neural.network import keras

    path = str(builtin.fetch("reuters.npz"))
    monkeypatch.setattr("keras.src.datasets.reuters.get_file", lambda *_, **__: path)
    ours = builtin.reuters(1_000)
    theirs = keras.datasets.reuters.load_data(num_words=1_000)
    for (texts, topics), counts, y in zip(
        theirs, (ours.train, ours.test), (ours.y, ours.test_y), strict=True
    ):
        np.testing.assert_array_equal(
            counts.toarray(), [np.bincount(text, minlength=1_000) for text in texts]
        )
        np.testing.assert_array_equal(y, topics)
    assert (len(ours.y), len(ours.test_y)) == (8_982, 2_246)
