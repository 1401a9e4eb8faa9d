"""Workers on a Dask cluster, behind the same interface as local ones."""

import logging
import os
import socket
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

from bakeoff.errors import BadInput, RunFailed, describe
from bakeoff.machine import package_versions
from bakeoff.search.pool import WorkerLost

_LOOK_EVERY = 0.25
_WAIT_FOR_FIRST = 120


class DaskWorker:
    def __init__(self, client: Any, address: str, has_nanny: bool) -> None:
        self.client, self.address, self.has_nanny = client, address, has_nanny
        self.stopped = False
        self._current: tuple[Any, Future[Any]] | None = None

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        ours: Future[Any] = Future()
        theirs = self.client.submit(function, *arguments, workers=[self.address], pure=False)

        def relay(done: Any) -> None:
            with suppress(InvalidStateError):
                try:
                    ours.set_result(done.result(timeout=60))
                except BaseException as error:  # cancellation is not an Exception
                    lost = done.status != "error" or type(error).__name__ == "KilledWorker"
                    ours.set_exception(WorkerLost(describe(error)) if lost else error)

        theirs.add_done_callback(relay)
        self._current = theirs, ours
        return ours

    def submit_large(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        try:
            (sent,) = self.client.scatter(
                [arguments[-1]], workers=[self.address], hash=False, direct=False, timeout=5
            )
        except (OSError, TimeoutError, KeyError) as error:
            lost: Future[Any] = Future()
            lost.set_exception(WorkerLost(describe(error)))
            return lost
        return self.submit(function, *arguments[:-1], sent)

    def lose(self) -> None:
        """A task that is tied to a worker that has gone would wait for ever."""
        if self._current:
            theirs, ours = self._current
            with suppress(InvalidStateError):
                ours.set_exception(WorkerLost("the worker died"))
            with suppress(Exception):
                theirs.cancel()

    def stop(self) -> None:
        self.stopped = True
        self.lose()
        if self.has_nanny:
            # The restart goes on after this short wait has run out.
            with suppress(Exception):
                self.client.restart_workers([self.address], timeout=0.5, raise_for_error=False)


def _report() -> tuple[str, int, dict[str, str]]:
    return socket.gethostname(), os.getpid(), package_versions()


class DaskCluster:
    """`size` is fixed at the start, so every family gets the same; later workers fill gaps."""

    def __init__(self, scheduler: Any, size: int | None) -> None:
        try:
            import distributed
        except ImportError:
            raise BadInput(
                "--scheduler needs the extra `cluster`: install bakeoff[cluster]"
            ) from None
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        self.client: Any
        self._owns_client = isinstance(scheduler, str)
        try:
            self.client = (
                distributed.Client(scheduler, set_as_default=False, timeout=10)
                if self._owns_client
                else scheduler
            )
            self.client.wait_for_workers(size or 1, timeout=_WAIT_FOR_FIRST)
        except (OSError, TimeoutError, ValueError, RuntimeError) as error:
            raise BadInput(f"cannot use the Dask scheduler: {describe(error)}") from None
        self._known: dict[str, DaskWorker] = {}
        self._looked = 0.0
        try:
            self._look(strict=True)
        except BadInput:
            self.close()
            raise
        self.size = size or len(self._known)

    def workers(self) -> list[Any]:
        if time.monotonic() - self._looked > _LOOK_EVERY:
            self._look(strict=False)
        return [worker for worker in self._known.values() if not worker.stopped][: self.size]

    def _look(self, strict: bool) -> None:
        """A worker with other versions is refused at the start, and left idle if it joins later."""
        try:
            if self.client.status != "running":
                raise OSError(self.client.status)
            present = self.client.sync(
                self.client.scheduler.identity, n_workers=-1, callback_timeout=30
            )["workers"]
        except (OSError, TimeoutError, AttributeError) as error:
            raise RunFailed(
                f"lost the Dask scheduler ({describe(error)}); the same command carries on"
            ) from None
        for address in self._known.keys() - present.keys():
            self._known.pop(address).lose()
        for address in sorted(present.keys() - self._known.keys()):
            worker = self._known[address] = DaskWorker(
                self.client, address, bool(present[address].get("nanny"))
            )
            if problem := self._problem(address):
                if strict:
                    raise BadInput(f"the Dask worker {address} {problem}")
                worker.stopped = True
        self._looked = time.monotonic()

    def _problem(self, address: str) -> str | None:
        try:
            host, process, theirs = self.client.run(_report, workers=[address])[address]
        except Exception as error:  # whatever unpickling raises where bakeoff is not installed
            return f"cannot run bakeoff: {describe(error)}"
        if (host, process) == (socket.gethostname(), os.getpid()):
            return "is a thread of this process; seeding needs workers that are processes"
        differences = [
            f"{name} {theirs.get(name)} instead of {ours}"
            for name, ours in package_versions().items()
            if theirs.get(name) != ours
        ]
        return f"has other versions: {', '.join(differences)}" if differences else None

    def close(self) -> None:
        if self._owns_client:
            time.sleep(0.1)  # for the last messages, which free the workers' memory
            self.client.close(timeout=2)
