"""Worker processes on this machine. Light to import, so that they start while the data loads."""

import gc
import importlib
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import loky
import psutil

_BYTES_A_WORKER = 2**30
_KEEP_SECONDS = 120
_ENVIRONMENT = {
    **dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), "1"
    ),
    # Otherwise loky takes a worker's data for a leak, and replaces the worker without a word.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",
    "CUDA_VISIBLE_DEVICES": "",
    "KERAS_BACKEND": "tensorflow",
}


def usable_cores() -> int:
    """Within CPU affinity and any container's quota."""
    return int(loky.cpu_count())


def default_workers() -> int:
    """One a core, as far as the memory allows."""
    memory = psutil.virtual_memory().total
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path("/sys/fs/cgroup", limit).read_text()))
    return max(1, min(usable_cores(), memory // _BYTES_A_WORKER))


def _start(parent: int, preload: str) -> None:
    # Ctrl-C is for the coordinator, and so is the terminal: a failure comes back as a result.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    silence = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(silence, stream)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    gc.disable()
    importlib.import_module(preload)
    gc.enable()


def _end_with(parent: int) -> None:
    with suppress(psutil.Error):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    os._exit(1)


class LocalWorker:
    """An executor of its own, so that one worker can crash or be ended without the others."""

    def __init__(self, preload: str) -> None:
        self.stopped = False
        self._executor = loky.ProcessPoolExecutor(
            1, initializer=_start, initargs=(os.getpid(), preload), env=_ENVIRONMENT
        )
        self.submit(os.getpid)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        try:
            return self._executor.submit(function, *arguments)  # type: ignore[no-any-return]
        except BrokenExecutor as error:
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed

    submit_large = submit

    def stop(self) -> None:
        self.stopped = True
        self._executor.shutdown(wait=False, kill_workers=True)


class LocalCluster:
    """Workers are kept for a while after a run, since TensorFlow takes seconds to import."""

    _spare: list[LocalWorker] = []  # noqa: RUF012 - shared by all runs of this process
    _lock = threading.Lock()
    _timer: threading.Timer | None = None

    def __init__(self, size: int | None, preload: str) -> None:
        """New workers import the module `preload` while this process goes on."""
        self.size, self._preload = size or default_workers(), preload
        with self._lock:
            self._workers, self._spare[:] = self._spare[: self.size], self._spare[self.size :]
        self.workers()

    def workers(self) -> list[Any]:
        self._workers = [worker for worker in self._workers if not worker.stopped]
        self._workers += [LocalWorker(self._preload) for _ in range(self.size - len(self._workers))]
        return self._workers

    def close(self) -> None:
        with self._lock:
            self._spare.extend(worker for worker in self._workers if not worker.stopped)
            self._workers = []
            if LocalCluster._timer:
                LocalCluster._timer.cancel()
            timer = LocalCluster._timer = threading.Timer(_KEEP_SECONDS, self.stop_spare)
            timer.daemon = True
            timer.start()

    @classmethod
    def stop_spare(cls) -> None:
        with cls._lock:
            while cls._spare:
                cls._spare.pop().stop()
