"""The out-of-fold predictions of the best trials, kept on disk so that a resumed run has them too."""

import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np

from bakeoff.arrays import Array
from bakeoff.atomic import write_atomically
from bakeoff.models.family import Curves
from bakeoff.search.records import Trial, ranked

SIZE = 8
UNREADABLE = (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile)
"""What reading a lost or damaged .npz file raises."""


class Shortlist:
    def __init__(self, folder: Path, sign: int) -> None:
        self.folder, self.sign = folder, sign

    def best(self, trials: list[Trial]) -> list[Trial]:
        return ranked(trials, self.sign)[:SIZE]

    def _path(self, trial: Trial) -> Path:
        return self.folder / f"trial-{trial.number}.npz"

    def add(self, trial: Trial, outputs: Array, curves: Curves) -> None:
        packed = io.BytesIO()
        np.savez(packed, outputs=outputs, curves=json.dumps(curves))
        write_atomically(self._path(trial), packed.getvalue())

    def keep_only(self, trials: list[Trial]) -> None:
        for path in set(self.folder.glob("trial-*.npz")) - set(map(self._path, trials)):
            if re.fullmatch(r"trial-\d+", path.stem):
                path.unlink()

    def is_intact(self, trials: list[Trial]) -> bool:
        try:
            for trial in self.best(trials):
                self.out_of_fold(trial)
        except UNREADABLE:
            return False
        return True

    def out_of_fold(self, trial: Trial) -> Array:
        return self._read(trial, "outputs")

    def curves(self, trial: Trial) -> Curves:
        return dict(json.loads(self._read(trial, "curves").item()))

    def _read(self, trial: Trial, key: str) -> Array:
        with self._path(trial).open("rb") as file, np.load(file) as stored:
            return np.asarray(stored[key])
