"""What one contender achieved in one repeat, stored as soon as it is known."""

import io
import json
import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from bakeoff.arrays import Array
from bakeoff.atomic import write_atomically
from bakeoff.search.shortlist import UNREADABLE

_FILE = "outcome.npz"


@dataclass
class Outcome:
    limit: float
    """The budget or number of trials that it was reached under."""
    outputs: Array | None = None
    """For the test rows; None if the contender failed."""
    error: str = ""
    threshold: float = 0.5
    validation_score: float = math.nan
    members: int = 0
    cut_short: bool = False
    refitted: bool = False
    """Whether a refit on all rows goes with it."""
    trials: int = 0
    files: dict[str, str] = field(default_factory=dict)
    """The checksums of its saved models."""
    test_looks: int = 0
    startup_seconds: float = 0.0
    search_seconds: float = 0.0
    fit_seconds: float = 0.0
    predict_seconds: float = 0.0
    other_cores: float = 0.0
    details: dict[str, Any] = field(default_factory=dict)
    """For the report's figures."""

    def save(self, folder: Path) -> None:
        packed = io.BytesIO()
        arrays: dict[str, Any] = {} if self.outputs is None else {"outputs": self.outputs}
        np.savez(
            packed,
            facts=np.frombuffer(json.dumps(asdict(replace(self, outputs=None))).encode(), np.uint8),
            **arrays,
        )
        write_atomically(folder / _FILE, packed.getvalue())

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None if it is missing or damaged."""
        try:
            with (folder / _FILE).open("rb") as file, np.load(file) as stored:
                facts = json.loads(stored["facts"].tobytes())
                return cls(**facts | {"outputs": stored.get("outputs")})
        except UNREADABLE:
            return None
