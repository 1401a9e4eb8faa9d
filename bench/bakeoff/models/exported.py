"""The model that a run hands over: the weighted mean of its members, in a folder of its own."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from bakeoff.arrays import Array
from bakeoff.data.features import Features
from bakeoff.errors import BadInput
from bakeoff.models.member import Member
from bakeoff.models.registry import KINDS

Files = dict[str, bytes]
_ROWS_AT_ONCE = 16_384


def member_name(index: int) -> str:
    return f"member-{index}"


def holds_code(files: Iterable[str]) -> bool:
    """In any letter case, since some file systems would open it all the same."""
    return any(name.lower().endswith(".pkl") for name in files)


def describe_model(kind: str, shares: list[float], threshold: float) -> Files:
    facts = {"kind": kind, "shares": shares, "threshold": threshold}
    return {"model.json": json.dumps(facts, indent=2).encode()}


@dataclass(frozen=True)
class ExportedModel:
    members: list[Member]
    shares: list[float]
    threshold: float

    @classmethod
    def load(cls, folder: Path, trust: bool) -> Self:
        if not trust and holds_code(path.name for path in folder.iterdir()):
            raise BadInput(
                f"the model {folder.name!r} holds its author's own code, which opening it would run. "
                "If you trust the folder, give --trust (in Python: trust=True)"
            )
        facts = json.loads((folder / "model.json").read_text(encoding="utf-8"))
        stems = (folder / member_name(index) for index in range(len(facts["shares"])))
        members = [Member.load(KINDS[facts["kind"]], stem) for stem in stems]
        return cls(members, facts["shares"], facts["threshold"])

    def predict(self, features: Features) -> Array:
        starts = range(0, len(features), _ROWS_AT_ONCE)
        return np.concatenate(
            [self._mean(features.take(slice(at, at + _ROWS_AT_ONCE))) for at in starts]
        )

    def _mean(self, features: Features) -> Array:
        pairs = zip(self.members, self.shares, strict=True)
        return np.asarray(
            sum(share * one.predict(features) for one, share in pairs) / sum(self.shares)
        )
