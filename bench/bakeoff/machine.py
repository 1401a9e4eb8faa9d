"""The software and hardware that a run's figures come from."""

import os
import platform
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Self

import psutil

from bakeoff.processes import usable_cores

_PACKAGES = (
    "bakeoff",
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "xgboost",
    "lightgbm",
    "catboost",
    "tensorflow",
    "keras",
    "scikeras",
    "optuna",
)


def package_versions() -> dict[str, str]:
    versions = {"python": ".".join(platform.python_version_tuple()[:2])}
    for name in _PACKAGES:
        for distribution in (name, f"{name}-cpu"):
            with suppress(PackageNotFoundError):
                versions[name] = version(distribution)
    return versions


@dataclass(frozen=True)
class Machine:
    cpu: str
    cores: int
    memory_gb: float
    system: str
    load: float
    workers: int
    window: int

    @classmethod
    def of(cls, workers: int, window: int) -> Self:
        cpu = platform.processor() or platform.machine()
        with suppress(OSError, IndexError):
            cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
        return cls(
            cpu=cpu,
            cores=usable_cores(),
            memory_gb=round(psutil.virtual_memory().total / 2**30, 1),
            system=f"{platform.system()} {platform.machine()}",
            load=round(psutil.getloadavg()[0], 2),
            workers=workers,
            window=window,
        )


def was_busy(other_cores: float, cores: int) -> bool:
    """Whether other programs used so much of the machine that timings mislead."""
    return other_cores > cores / 4


class OtherWork:
    """Measures how many of this process's cores other programs kept busy."""

    def __init__(self) -> None:
        self._began, self._before = time.monotonic(), self._others_seconds()

    @staticmethod
    def _others_seconds() -> float:
        me = psutil.Process()
        ours = 0.0
        for process in (me, *me.children(recursive=True)):
            with suppress(psutil.Error):
                ours += sum(process.cpu_times()[:4])
        cores = psutil.cpu_times(percpu=True)
        allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(cores))
        used = (core for at, core in enumerate(cores) if at in allowed)
        return float(
            sum(
                core.user + core.system + getattr(core, "nice", 0) + getattr(core, "steal", 0)
                for core in used
            )
            - ours
        )

    def cores(self) -> float:
        # The kernel counts in ticks, which is too coarse for less than a second.
        return max(0.0, self._others_seconds() - self._before) / max(
            time.monotonic() - self._began, 1.0
        )
