"""One contender as entered in one comparison, and the terms that all contenders share."""

from dataclasses import dataclass
from itertools import chain

from bakeoff.models.base import Contender
from bakeoff.models.user_code import UserCode
from bakeoff.search.space import Space
from bakeoff.study import ModelSpec


@dataclass(frozen=True)
class Entry:
    name: str
    spec: ModelSpec
    contender: Contender
    space: Space

    def code_digest(self) -> str:
        """Changes when the user edits their own model or activation."""
        values = [*self.space.fixed.values(), *chain(*self.space.choices.values())]
        return self.contender.identity() + "".join(
            one.digest for one in values if isinstance(one, UserCode)
        )


@dataclass(frozen=True)
class Terms:
    budget: float | None
    trials: int | None
    trial_timeout: float | None
    seed: int
    window: int
    """Under `trials`, trial n knows the results of trials up to n - window and no others."""
