"""How a run tells of its progress. This one says nothing; the terminal has its own."""

from bakeoff.data.schema import Schema
from bakeoff.metrics.metric import Metric


class Listener:
    def data(self, schema: Schema, notes: list[str]) -> None:
        """The data is read and split."""

    def note(self, text: str) -> None:
        """Something worth a line."""

    def begin(self, name: str, metric: Metric) -> None:
        """A model's search or final fit begins."""

    def progress(self, share: float, trials: int, best: float | None) -> None:
        """Its search has moved on."""

    def stage(self, text: str) -> None:
        """It has gone on to something else."""

    def end(self, text: str) -> None:
        """It is over. An empty text has nothing to report."""

    def close(self) -> None:
        """The run has ended, in whatever way."""
