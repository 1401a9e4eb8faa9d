"""One model's trials, as a file that grows by a line for each change. A resumed run reads it back."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bakeoff.search.records import Trial

FILE = "trials.jsonl"


class TrialLog:
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        self.trials: list[Trial] = []
        self.spent = 0.0
        """Seconds of search so far."""
        self._length = 0
        # A crash or a full disk may have torn the last line.
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            for line in self.path.read_bytes().split(b"\n")[:-1]:
                self._apply(json.loads(line))
                self._length += len(line) + 1

    def clear(self) -> None:
        self.trials, self.spent, self._length = [], 0.0, 0

    def record(self, spent: float, trial: Trial | None = None) -> None:
        """A trial that has started or ended, or only the time."""
        change = {"spent": spent, "trial": trial and asdict(trial)}
        line = json.dumps(change).encode() + b"\n"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.truncate(self._length)
            file.write(line)
        self._length += len(line)
        self._apply(json.loads(line))

    def _apply(self, change: dict[str, Any]) -> None:
        if fields := change["trial"]:
            steps = {int(step): score for step, score in fields["steps"].items()}
            trial = Trial(**fields | {"steps": steps})
            self.trials[trial.number : trial.number + 1] = [trial]
        self.spent = float(change["spent"])
