"""One repeat of a comparison: the folds, seed, budget and workers that every model gets."""

from dataclasses import dataclass
from pathlib import Path

from bakeoff.atomic import write_atomically
from bakeoff.listener import Listener
from bakeoff.search.budget import Budget, Clock
from bakeoff.search.pool import Pool
from bakeoff.search.worker import SearchData


@dataclass(frozen=True)
class Repeat:
    number: int
    is_only: bool
    seed: int
    data: SearchData
    budget: Budget
    clock: Clock
    pool: Pool
    listener: Listener
    searches: Path
    """The part of the run folder that lets a run be carried on."""

    def title(self, model: str) -> str:
        return model if self.is_only else f"{model} (repeat {self.number})"

    def folder(self, model: str) -> Path:
        return self.searches / model / str(self.number)

    def keep_log(self, model: str, job: str, text: str) -> None:
        """What a failed job printed, and its traceback."""
        write_atomically(self.folder(model) / f"{job}.log", text)
