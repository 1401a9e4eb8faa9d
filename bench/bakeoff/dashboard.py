"""Serves Optuna's own dashboard for a run, on loopback only: it has no login, and can delete studies."""

import os
from collections.abc import Callable
from pathlib import Path
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

import optuna_dashboard

from bakeoff.errors import BadInput
from bakeoff.runs.folder import DATABASE, read_state
from bakeoff.search.storage import open_storage


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        """The page polls all the time."""


def serve(folder: Path, port: int, storage: str | None, announce: Callable[[str], None]) -> None:
    """`storage` is needed only for a database's password, which the folder does not hold."""
    state = read_state(folder)
    place = storage or (state and state.identity.storage) or folder / DATABASE
    if isinstance(place, Path) and not (place.is_file() and place.stat().st_size):
        raise BadInput(
            f"{place} is missing or empty: the run has not started yet, or its trials are lost"
            if state
            else f"{folder} is not a run folder"
        )
    application: Any = optuna_dashboard.wsgi(open_storage(place))
    try:
        server = make_server("127.0.0.1", port, application, _Server, _QuietHandler)
    except (OSError, OverflowError) as error:
        raise BadInput(
            f"cannot listen on port {port}: {error}. Choose another with --port"
        ) from None
    # However hard it is polled, a run on the same machine comes first.
    if hasattr(os, "nice"):
        os.nice(19)
    with server:
        announce(
            f"The dashboard is at http://127.0.0.1:{server.server_port}/ until you press Ctrl-C."
        )
        server.serve_forever()
