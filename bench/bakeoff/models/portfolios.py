"""Which of the built-in families' configurations to try first on a table. bench/portfolios.py chose them."""

import json
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from bakeoff.models.family import LOSSES, DataSummary, ModelFamily, Params

_SMALL_ROWS = 3_000


class Pick(NamedTuple):
    family: str
    configuration: str
    cost: float
    """Its usual time, relative to the others."""


def size_class(data: DataSummary) -> str:
    return "small" if data.all_rows < _SMALL_ROWS else "large"


@cache
def _stored() -> dict[str, dict[str, list[list[object]]]]:
    return dict(
        json.loads(files(__package__).joinpath("portfolios.json").read_text(encoding="utf-8"))
    )


def picks(data: DataSummary, who: str) -> list[Pick]:
    """In their order, for one family that searches alone, or for "all" under one time limit."""
    return [Pick._make(pick) for pick in _stored()[size_class(data)][who]]


class RecordedFamily(ModelFamily):
    """A built-in family, whose portfolio for tables is chosen from recorded results."""

    losses = LOSSES

    def configurations(self, data: DataSummary) -> dict[str, Params]:
        """Candidates by name, each as its changes to the first. For sparse data, the portfolio itself."""
        raise NotImplementedError

    def is_thread_safe(self, model: Any) -> bool:
        return self.code is None

    def named_portfolio(self, data: DataSummary) -> dict[str, Params]:
        candidates = self.configurations(data)
        first = next(iter(candidates.values()))
        chosen = [
            pick.configuration
            for pick in picks(data, self.name) + picks(data, "all")
            if pick.family == self.name
        ]
        names = list(candidates) if data.is_sparse else chosen
        return {name: first | candidates[name] for name in names if name in candidates}

    def portfolio(self, data: DataSummary) -> list[Params]:
        return list(self.named_portfolio(data).values())
