"""Hands jobs to workers, one each at a time, and keeps them supplied with the data."""

import time
import traceback
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from typing import Any, Protocol

from bakeoff.errors import ModelFailed, RunFailed, describe
from bakeoff.models.family import ModelFamily
from bakeoff.search.job_output import Failure, run_captured, take_output
from bakeoff.search.worker import SearchData, install, warm_up

_POLL_SECONDS = 0.1
_TRIES = 3
_WAIT_FOR_WORKERS = 120


class WorkerLost(Exception):
    """A machine went away, which says nothing about the job that it had."""


_CRASHES = (WorkerLost, futures.BrokenExecutor)


def _failure(error: BaseException, job: str) -> Failure:
    reason = (
        "the worker crashed or ran out of memory"
        if isinstance(error, _CRASHES)
        else describe(error)
    )
    return Failure(reason, take_output(job))


class Worker(Protocol):
    def submit(self, function: Callable[..., Any], *arguments: Any) -> futures.Future[Any]: ...

    def submit_large(
        self, function: Callable[..., Any], *arguments: Any
    ) -> futures.Future[Any]: ...

    def stop(self) -> None:
        """Ends the process, whatever it is doing. Another may take its place."""


class Cluster(Protocol):
    size: int

    def workers(self) -> list[Worker]: ...

    def close(self) -> None: ...


@dataclass
class _Job:
    tag: Hashable
    """None for a job that prepares its worker."""
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    future: "futures.Future[Any] | None" = None
    tries: int = 0
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class Pool:
    """A job is called as `function(run, *arguments)`, where `run` names the installed data."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.size, self._run = cluster, cluster.size, uuid.uuid4().hex
        self._needs: list[tuple[Callable[..., Any], Any]] = []
        self._has: dict[Worker, list[Any]] = {}
        self._served: dict[Worker, set[Hashable]] = defaultdict(set)
        self._busy: dict[Worker, _Job] = {}
        self._waiting: deque[_Job] = deque()
        self._failed_starts, self._last_seen = 0, time.monotonic()

    def expect(self, family: ModelFamily) -> None:
        """Lets the workers import its libraries while this process reads the data."""
        self._needs = [(warm_up, family)]
        self._dispatch()

    def prepare(self, data: SearchData, family: ModelFamily | None = None) -> None:
        """Returns once every worker has the data and any family's libraries."""
        needs: list[tuple[Callable[..., Any], Any]] = [(install, data), (warm_up, family)]
        self._needs, self._failed_starts = needs[: 2 if family else 1], 0
        self._dispatch()
        while self._busy or not self._idle():
            self.collect()

    @property
    def free(self) -> int:
        return len(self._idle()) - len(self._waiting)

    def next_has_served(self, model: str) -> bool:
        """Whether the worker that gets the next job has had one with the tag (model, ...)."""
        return any(model in self._served[worker] for worker in self._idle()[:1])

    def submit(self, tag: Hashable, function: Callable[..., Any], *arguments: Any) -> None:
        self._waiting.append(_Job(tag, function, arguments))
        self._dispatch()

    @property
    def has_results(self) -> bool:
        return any(job.future and job.future.done() for job in self._busy.values())

    def abandon(self, tag: Hashable, reason: str) -> Failure:
        self._waiting = deque(job for job in self._waiting if job.tag != tag)
        for worker, job in list(self._busy.items()):
            if job.tag == tag:
                return Failure(reason, self._drop(worker))
        return Failure(reason, "")

    def collect(self) -> list[tuple[Any, Any]]:
        """Waits briefly; then the tag of each ended job with its result, or a `Failure`."""
        self._dispatch()
        pending = [job.future for job in self._busy.values() if job.future]
        if pending:
            futures.wait(pending, _POLL_SECONDS, futures.FIRST_COMPLETED)
        else:
            time.sleep(_POLL_SECONDS)
        ended = []
        for worker, job in list(self._busy.items()):
            if job.future is None or not job.future.done():
                continue
            error = job.future.exception()
            result = _failure(error, job.id) if error else job.future.result()
            if isinstance(error, _CRASHES) or (error and job.tag is None):
                self._drop(worker)
            else:
                del self._busy[worker]
            if job.tag is None:
                self._failed_starts += error is not None
                if error and self._failed_starts >= _TRIES * self.size:
                    details = "".join(traceback.format_exception(error))
                    raise ModelFailed(f"the workers cannot start: {describe(error)}", details)
            elif isinstance(error, WorkerLost) and job.tries < _TRIES:
                self._waiting.append(job)
            else:
                ended.append((job.tag, result))
        self._dispatch()
        return ended

    def call(self, seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
        """One job's result. Raises ModelFailed if it fails or takes longer than `seconds`."""
        (result,) = self.map(seconds, function, [arguments])
        if isinstance(result, Failure):
            raise ModelFailed(result.reason, result.output)
        return result

    def map(
        self, seconds: float, function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]
    ) -> list[Any]:
        """For jobs that take any worker as it is: each one's result or `Failure`."""
        due = time.monotonic() + seconds
        ended: dict[int, Any] = {}
        for at, arguments in enumerate(jobs):
            self.submit(at, function, *arguments)
        while len(ended) < len(jobs) and time.monotonic() < due:
            ended.update(self.collect())
        late = f"timed out after {seconds:g} s"
        return [ended[at] if at in ended else self.abandon(at, late) for at in range(len(jobs))]

    def close(self) -> None:
        for worker, job in list(self._busy.items()):
            if not (job.future and job.future.done() and job.future.exception() is None):
                self._drop(worker)
        for worker in self._has:
            worker.submit(install, self._run, None)

    def _drop(self, worker: Worker) -> str:
        """Ends the worker, and gives what its job has printed."""
        job = self._busy.pop(worker)
        self._has.pop(worker, None)
        worker.stop()
        return take_output(job.id)

    def _lacks(self, worker: Worker) -> list[tuple[Callable[..., Any], Any]]:
        has = self._has[worker]
        return [need for need in self._needs if not any(need[1] is thing for thing in has)]

    def _idle(self) -> list[Worker]:
        ready = [
            worker for worker in self._has if worker not in self._busy and not self._lacks(worker)
        ]
        return ready[: self.size - sum(job.tag is not None for job in self._busy.values())]

    def _dispatch(self) -> None:
        present = self.cluster.workers()
        self._has = {worker: self._has.get(worker, []) for worker in present}
        self._last_seen = time.monotonic() if present else self._last_seen
        if time.monotonic() - self._last_seen > _WAIT_FOR_WORKERS:
            raise RunFailed(
                f"no worker for {_WAIT_FOR_WORKERS} seconds; with workers back, the same command carries on"
            )
        for worker in present:
            if worker not in self._busy and (lacking := self._lacks(worker)):
                function, thing = lacking[0]
                self._has[worker] = [
                    had for had in self._has[worker] if any(had is need for _, need in self._needs)
                ] + [thing]
                self._busy[worker] = _Job(
                    None, function, (), worker.submit_large(function, self._run, thing)
                )
        for worker in self._idle()[: len(self._waiting)]:
            job = self._busy[worker] = self._waiting.popleft()
            job.future = worker.submit(
                run_captured, job.id, job.function, self._run, *job.arguments
            )
            job.tries += 1
            if isinstance(job.tag, tuple):
                self._served[worker].add(job.tag[0])
