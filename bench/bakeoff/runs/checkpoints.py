"""Each model's result, stored as soon as it is known, so that a resumed or extended run keeps it."""

import io
import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from bakeoff.atomic import write_atomically
from bakeoff.data.splits import stopping_rows
from bakeoff.diagnostics.collect import Diagnostics, ModelDetails, optional
from bakeoff.ensembling.fitting import FittedEnsemble, refit
from bakeoff.evaluation.result import Costs, ModelResult
from bakeoff.runs.folder import ALL_ROWS, REFIT, Checksums, RunFolder
from bakeoff.search.named_model import NamedModel
from bakeoff.search.repeat import Repeat
from bakeoff.search.shortlist import UNREADABLE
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
        return not (self.result.error or (self.details and REFIT in self.details.failures))


class Checkpoints:
    """Those of one repeat."""

    def __init__(self, folder: RunFolder, repeat: Repeat, diagnostics: Diagnostics) -> None:
        self.folder, self.repeat, self.diagnostics = folder, repeat, diagnostics
        self.limit = repeat.budget.seconds or repeat.budget.trials or 0
        self.wants_refit = diagnostics.comparison.study.refit_all and repeat.number == 0

    def current(self, model: NamedModel) -> Checkpoint | None:
        """The stored one, if the model need not be searched or fitted again."""
        stored = self._load(model)
        is_current = (
            stored
            and (stored.limit, stored.has_refit) == (self.limit, self.wants_refit)
            and not (stored.result.error or model.doubt())
            and self.folder.holds(stored.files)
        )
        return stored if is_current else None

    def test_looks(self, model: NamedModel) -> int:
        stored = self._load(model)
        return stored.result.test_looks if stored else 0

    def keep(self, ensemble: FittedEnsemble, result: ModelResult) -> Checkpoint:
        """Puts a scored model beside the run's other pending files, with its diagnostics and any refit."""
        model, checkpoint = ensemble.search.model, Checkpoint(result, self.limit)
        if self.repeat.number == 0 and not result.error:
            files = self.folder.stage_model(model.name, ensemble.files)
            details = self.diagnostics.of_model(ensemble, result, self.repeat)
            if self.wants_refit:
                dataset = self.diagnostics.dataset
                with optional(REFIT, model.name, details):
                    on_all = refit(
                        ensemble,
                        dataset.rows,
                        stopping_rows(dataset, self.repeat.seed),
                        self.repeat,
                    )
                    files |= self.folder.stage_model(model.name + ALL_ROWS, on_all)
            checkpoint = replace(checkpoint, details=details, files=files)
        facts = asdict(replace(checkpoint, result=replace(result, outputs=None, trials=[])))
        text = json.dumps(facts | {"trials": len(result.trials)})
        arrays: dict[str, Any] = {} if result.outputs is None else {"outputs": result.outputs}
        np.savez(packed := io.BytesIO(), facts=np.frombuffer(text.encode(), np.uint8), **arrays)
        write_atomically(self.repeat.folder(model) / _FILE, packed.getvalue())
        return checkpoint

    def _load(self, model: NamedModel) -> Checkpoint | None:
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
