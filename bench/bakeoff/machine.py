"""The software and hardware that a run's figures come from."""

import os
import platform
import re
import time
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import psutil

from bakeoff.processes import usable_cores

_PACKAGES = (
    "bakeoff",
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "xgboost",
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


def hardware() -> dict[str, Any]:
    cpu = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    return {
        "cpu": cpu,
        "cores": usable_cores(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30, 1),
        "system": f"{platform.system()} {platform.machine()}",
        "load": round(psutil.getloadavg()[0], 2),
    }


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
        used = (one for at, one in enumerate(cores) if at in allowed)
        return float(
            sum(
                one.user + one.system + getattr(one, "nice", 0) + getattr(one, "steal", 0)
                for one in used
            )
            - ours
        )

    def cores(self) -> float:
        # The kernel counts in ticks, which is too coarse for less than a second.
        return max(0.0, self._others_seconds() - self._before) / max(
            time.monotonic() - self._began, 1.0
        )
