"""Each model's result, stored as soon as it is known, so that a resumed or extended run keeps it."""

import io
import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from bakeoff.atomic import write_atomically
from bakeoff.data.splits import stopping_rows
from bakeoff.diagnostics.collect import Diagnostics, ModelDetails, optional
from bakeoff.ensembling.fitting import Costs, FittedEnsemble
from bakeoff.ensembling.refitting import refit_on
from bakeoff.evaluation.result import ModelResult
from bakeoff.models.ensemble import INTERVALS, Files, ensemble_files, with_files
from bakeoff.runs.folder import ALL_ROWS, REFIT, Checksums, RunFolder
from bakeoff.search.named_model import NamedModel
from bakeoff.search.records import NO_TIME
from bakeoff.search.repeat import Repeat
from bakeoff.search.shortlist import EXPORTED, UNREADABLE, Shortlist
from bakeoff.search.trial_log import TrialLog

_FILE = "outcome.npz"


@dataclass(frozen=True)
class Checkpoint:
    result: ModelResult
    limit: float
    """The seconds or trials that it was reached under."""
    details: ModelDetails | None = None
    """Only the first repeat's models are saved and explained."""
    files: Checksums = field(default_factory=dict)

    @property
    def has_refit(self) -> bool:
        return any(ALL_ROWS in name for name in self.files)

    @property
    def is_complete(self) -> bool:
        return not (
            self.result.error not in ("", NO_TIME)
            or (self.details and REFIT in self.details.failures)
        )


class Checkpoints:
    """Those of one repeat."""

    def __init__(self, folder: RunFolder, repeat: Repeat, diagnostics: Diagnostics) -> None:
        self.folder, self.repeat, self.diagnostics = folder, repeat, diagnostics
        self.limit = repeat.budget.seconds or repeat.budget.trials or repeat.budget.time_limit or 0
        self.wants_refit = diagnostics.comparison.study.refit_all and repeat.number == 0

    def current(self, model: NamedModel) -> Checkpoint | None:
        """The stored one, if the model need not be searched or fitted again."""
        stored = self._load(model.name)
        is_current = (
            stored
            and (stored.limit, stored.has_refit) == (self.limit, self.wants_refit)
            and not (stored.result.error or model.doubt())
            and self.folder.holds(stored.files)
            and self._has_shortlist(model.name, stored.result)
        )
        return stored if is_current else None

    def _has_shortlist(self, model: str, result: ModelResult) -> bool:
        """The blend is made from it anew."""
        shortlist = Shortlist(self.repeat.folder(model), self.repeat.data.metric.sign)
        numbers: list[int | str] = [trial.number for trial in shortlist.best(result.trials)]
        return not numbers or shortlist.is_intact([*numbers, EXPORTED])

    def test_looks(self, model: str) -> int:
        stored = self._load(model)
        return stored.result.test_looks if stored else 0

    def keep(self, ensemble: FittedEnsemble, result: ModelResult, is_default: bool) -> Checkpoint:
        """Puts a scored model beside the run's other pending files, with its diagnostics and any refit."""
        model, checkpoint = ensemble.name, Checkpoint(result, self.limit)
        if self.repeat.number == 0 and not result.error:
            files = self.folder.stage_model(model, ensemble.files)
            details = self.diagnostics.of_model(ensemble, result, self.repeat, is_default)
            if self.wants_refit:
                with optional(REFIT, model, details):
                    on_all = self._refit_on_all_rows(ensemble)
                    files |= self.folder.stage_model(model + ALL_ROWS, on_all)
            checkpoint = replace(checkpoint, details=details, files=files)
        facts = asdict(replace(checkpoint, result=replace(result, outputs=None, trials=[])))
        text = json.dumps(facts | {"trials": len(result.trials)})
        arrays: dict[str, Any] = {} if result.outputs is None else {"outputs": result.outputs}
        np.savez(packed := io.BytesIO(), facts=np.frombuffer(text.encode(), np.uint8), **arrays)
        write_atomically(self.repeat.folder(model) / _FILE, packed.getvalue())
        return checkpoint

    def _refit_on_all_rows(self, ensemble: FittedEnsemble) -> Files:
        dataset = self.diagnostics.dataset
        members = refit_on(
            dataset.rows, stopping_rows(dataset, self.repeat.seed), ensemble.members, self.repeat
        )
        pipelines, weights = (
            [member.pipeline for member in members],
            [member.config.weight for member in members],
        )
        intervals = {
            name: content for name, content in ensemble.files.items() if name.startswith(INTERVALS)
        }
        return with_files(
            ensemble_files(pipelines, weights, ensemble.threshold, ensemble.temperature), intervals
        )

    def _load(self, model: str) -> Checkpoint | None:
        """None if it is missing or damaged."""
        place = self.repeat.folder(model)
        try:
            with (place / _FILE).open("rb") as file, np.load(file) as stored:
                facts, outputs = json.loads(stored["facts"].tobytes()), stored.get("outputs")
        except UNREADABLE:
            return None
        trials, result = TrialLog(place).trials, facts["result"]
        result |= {"costs": Costs(**result["costs"]), "outputs": outputs, "trials": trials}
        if len(trials) != facts["trials"] or any(trial.state == "running" for trial in trials):
            result["error"] = "its trials have changed since"
        details = facts["details"] and ModelDetails(**facts["details"])
        return Checkpoint(ModelResult(**result), facts["limit"], details, facts["files"])
