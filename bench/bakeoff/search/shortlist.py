"""The best trials' out-of-fold predictions and pipelines, on disk so that a resumed run has them too."""

import io
import json
import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bakeoff.arrays import Array
from bakeoff.atomic import write_atomically
from bakeoff.models.ensemble import SavedPipeline
from bakeoff.models.family import Curves
from bakeoff.search.records import Trial, ranked

_BY_METRIC, _BY_LOSS = 4, 6
UNREADABLE = (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile)
"""What reading a lost or damaged .npz file raises."""
EXPORTED = "exported"
"""In place of a trial's number: the family's exported model. A bag's pipelines stay with its trials."""


@dataclass(frozen=True)
class Cutoff:
    """A trial below both of these cannot join the shortlist."""

    sign: int
    value: float
    loss: float

    def admits(self, trial: Trial) -> bool:
        return (
            self.sign * (trial.value or 0) >= self.sign * self.value
            or (trial.loss or 0) <= self.loss
        )


@dataclass(frozen=True)
class Listed:
    out_of_fold: Array
    curves: Curves = field(default_factory=dict)
    trials: list[tuple[int, float]] = field(default_factory=list)
    """Those that it consists of, with their weights."""
    weights: list[float] = field(default_factory=list)
    """Of its pipelines."""
    recipe: list[dict[str, Any]] = field(default_factory=list)


class Shortlist:
    """The best trials by the study's metric, and the best by the smooth loss."""

    def __init__(self, folder: Path, sign: int) -> None:
        self.folder, self.sign = folder, sign

    def _tops(self, trials: list[Trial]) -> tuple[list[Trial], list[Trial]]:
        by_metric = ranked(trials, self.sign)
        return by_metric, sorted(by_metric, key=lambda trial: (trial.loss, trial.number))

    def best(self, trials: list[Trial]) -> list[Trial]:
        """The best by the metric comes first."""
        by_metric, by_loss = self._tops(trials)
        kept = {trial.number for trial in by_metric[:_BY_METRIC] + by_loss[:_BY_LOSS]}
        return [trial for trial in by_metric if trial.number in kept]

    def cutoff(self, trials: list[Trial]) -> Cutoff:
        by_metric, by_loss = self._tops(trials)
        if len(by_loss) < _BY_LOSS:
            return Cutoff(self.sign, -self.sign * math.inf, math.inf)
        return Cutoff(
            self.sign, by_metric[_BY_METRIC - 1].value or 0, by_loss[_BY_LOSS - 1].loss or 0
        )

    def _path(self, number: int | str) -> Path:
        return self.folder / f"trial-{number}.npz"

    def add(self, number: int | str, listed: Listed, pipelines: list[SavedPipeline]) -> None:
        facts = vars(listed) | {
            "out_of_fold": None,
            "families": [saved.family for saved in pipelines],
        }
        files: dict[str, Any] = {
            f"{at} {ending}": np.frombuffer(content, np.uint8)
            for at, saved in enumerate(pipelines)
            for ending, content in saved.files.items()
        }
        np.savez(
            packed := io.BytesIO(), outputs=listed.out_of_fold, facts=json.dumps(facts), **files
        )
        # A resumed run checks these files, so the search need not wait for the disk.
        write_atomically(self._path(number), packed.getvalue(), durable=False)

    def keep_only(self, trials: list[Trial]) -> None:
        for path in set(self.folder.glob("trial-*.npz")) - {
            self._path(trial.number) for trial in trials
        }:
            if re.fullmatch(r"trial-\d+", path.stem):
                path.unlink()

    def is_intact(self, numbers: list[int | str]) -> bool:
        try:
            for number in numbers:
                with zipfile.ZipFile(self._path(number)) as archive:
                    if archive.testzip():
                        return False
        except UNREADABLE:
            return False
        return True

    @contextmanager
    def _opened(self, number: int | str) -> Iterator[tuple[Any, dict[str, Any]]]:
        with self._path(number).open("rb") as file, np.load(file) as stored:
            yield stored, json.loads(stored["facts"].item())

    def read(self, number: int | str) -> Listed:
        with self._opened(number) as (stored, facts):
            return Listed(
                stored["outputs"],
                facts["curves"],
                facts["trials"],
                facts["weights"],
                facts["recipe"],
            )

    def pipelines(self, number: int | str) -> list[SavedPipeline]:
        with self._opened(number) as (stored, facts):
            names = [name.split(" ", 1) for name in stored.files if " " in name]
            return [
                SavedPipeline(
                    family,
                    {
                        ending: stored[f"{owner} {ending}"].tobytes()
                        for owner, ending in names
                        if int(owner) == at
                    },
                )
                for at, family in enumerate(facts["families"])
            ]
