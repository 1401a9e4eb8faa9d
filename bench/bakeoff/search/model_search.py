"""The state of one model's search: which trial comes next, and what has come back."""

import math
import time
from dataclasses import dataclass, replace

from bakeoff.arrays import Array
from bakeoff.models.family import Params
from bakeoff.search.job_output import Failure
from bakeoff.search.mirror import Mirror
from bakeoff.search.named_model import NamedModel
from bakeoff.search.proposer import Proposer
from bakeoff.search.records import CUT_SHORT, Trial
from bakeoff.search.repeat import Repeat
from bakeoff.search.shortlist import Listed, Shortlist
from bakeoff.search.trial import TrialResult, TrialSpec, run_trial
from bakeoff.search.trial_log import TrialLog

OVERDUE = "timed out: still running past its share of the budget"
_FAILURES_TO_GIVE_UP = 10


@dataclass(frozen=True)
class SearchResult:
    model: NamedModel
    trials: list[Trial]
    shortlist: Shortlist
    """The out-of-fold predictions and pipelines of the best trials."""
    seconds: float
    startup_seconds: float = 0.0
    other_cores: float = 0.0
    error: str = ""


class ModelSearch:
    """Carries on from any trials that the run folder holds. Its jobs have the tag (model, trial)."""

    def __init__(self, model: NamedModel, repeat: Repeat, mirror: Mirror) -> None:
        self.model, self.repeat, self.budget = model, repeat, repeat.budget
        space, sign, is_grid = model.space, repeat.data.metric.sign, model.spec.search == "grid"
        log = self.log = TrialLog(repeat.folder(model.name))
        self.shortlist = Shortlist(repeat.folder(model.name), sign)
        if model.doubt() or not self.shortlist.is_intact(
            [trial.number for trial in self.shortlist.best(log.trials)]
        ):
            log.clear()
        self.study = mirror.study(repeat.title(model.name), space.distributions, log.trials)
        self.proposer = Proposer(space, model.spec.search, sign, repeat.seed)
        self.best = self.shortlist.best(log.trials)
        self.interrupted = [trial for trial in log.trials if trial.state == "running"]
        # Under a smaller budget these had no fair chance.
        tried = [trial.point for trial in log.trials if trial.error not in (CUT_SHORT, OVERDUE)]
        points = list({repr(trial.point): trial.point for trial in log.trials}.values())
        self.retries = [
            point
            for point in (points if is_grid else points[: len(space.portfolio)])
            if point not in tried
        ]
        self.repeated = len(log.trials) - len(points)
        """How many trials have a point that an earlier one had."""
        enough = None if is_grid else model.family.max_trials
        self.limit = min(self.budget.trials or enough or math.inf, space.size + self.repeated)
        self.limit *= model.spec.search != "none"
        self.running: dict[int, tuple[float, float]] = {}
        """For each running trial: when it began, and when its time is up."""
        self.first_cut_at: float | None = None
        """When the present budget first cut a trial short."""
        self._out_of_fold: dict[int, Array] = {}
        self.start_clock(log.spent)

    def start_clock(self, spent: float) -> None:
        self._began = time.monotonic() - spent

    @property
    def spent(self) -> float:
        return time.monotonic() - self._began

    @property
    def ended(self) -> int:
        return len(self.log.trials) - len(self.running) - len(self.interrupted)

    @property
    def next_number(self) -> int:
        return self.interrupted[0].number if self.interrupted else len(self.log.trials)

    @property
    def has_more(self) -> bool:
        trials = self.log.trials
        failures = (
            0
            if self.best or self.budget.trials
            else sum(trial.state == "failed" for trial in trials)
        )
        return (
            bool(self.interrupted or self.retries or len(trials) < self.limit)
            and failures < _FAILURES_TO_GIVE_UP
        )

    def out_of_fold(self) -> list[Array]:
        """Of the trials on the shortlist."""
        known = self._out_of_fold
        self._out_of_fold = {
            trial.number: known[trial.number]
            if trial.number in known
            else self.shortlist.read(trial.number).out_of_fold
            for trial in self.best
        }
        return list(self._out_of_fold.values())

    def _known(self, number: int) -> list[Trial]:
        """Unless the trials are counted, the clock steers anyway, so no worker waits for the window."""
        if self.budget.trials:
            return self.log.trials[: max(0, number - self.budget.window + 1)]
        return [trial for trial in self.log.trials if trial.state != "running"]

    def next_trial(self) -> tuple[Params, bool]:
        """Its point, and whether it may be pruned."""
        number = self.next_number
        is_prunable = self.proposer.is_prunable(number - self.repeated)
        if self.interrupted:
            return self.interrupted[0].point, is_prunable
        if self.retries:
            self.limit, self.repeated = self.limit + 1, self.repeated + 1
            return self.retries.pop(0), False
        return self.proposer.propose(
            number - self.repeated, self._known(number), self.log.trials
        ), is_prunable

    def sampled_point(self) -> Params:
        """For a driver that goes through the portfolio itself."""
        if self.interrupted or self.model.spec.search == "grid":
            return self.next_trial()[0]
        number = self.next_number
        return self.proposer.sample(number, self._known(number), self.log.trials)

    def start(self, point: Params, seconds: float, is_prunable: bool) -> None:
        model, number = self.model, self.next_number
        self.interrupted = self.interrupted[1:]
        thresholds = self.proposer.pruning_thresholds(self._known(number)) if is_prunable else None
        trial = Trial(number, point, started_on=time.time())
        self.log.record(self.spent, trial)
        is_shared = self.budget.time_limit is not None
        spec = TrialSpec(
            trial,
            model.family,
            model.space.params(point),
            seed=model.seed_of(trial, self.repeat.seed),
            seconds=seconds if math.isfinite(seconds) else None,
            pruning_thresholds=thresholds,
            is_bagged=model.is_bagged,
            keep=self.shortlist.cutoff(self.best)
            if model.is_bagged or (is_shared and model.spec.ensembles)
            else None,
            keeps_cut_fits=is_shared and not is_prunable,
            warms_up=model.name if is_shared else None,
        )
        self.running[number] = self.spent, self.spent + seconds
        self.repeat.pool.submit((model.name, number), run_trial, spec)

    def end_overdue(self, grace: float, grace_of_oldest: float) -> None:
        """Fits that cannot watch the clock themselves are ended from here."""
        timeout = self.budget.trial_timeout
        for number, (began, due) in list(self.running.items()):
            if timeout and self.spent > began + timeout:
                reason = f"timed out after {timeout:g} s"
            elif self.spent > due + (grace_of_oldest if number == min(self.running) else grace):
                reason = OVERDUE
            else:
                continue
            self.record(number, self.repeat.pool.abandon((self.model.name, number), reason))

    def record(self, number: int, result: TrialResult | Failure) -> None:
        began, _ = self.running.pop(number)
        if isinstance(result, Failure):
            started = self.log.trials[number]
            params = self.model.space.shown(started.point)
            self.repeat.keep_log(self.model.name, f"trial-{number}", f"{params}\n{result.log}")
            result = TrialResult(
                replace(started, state="failed", error=result.reason, seconds=self.spent - began)
            )
        trial = replace(result.trial, ended_at=self.spent)
        if trial.error == CUT_SHORT:
            self.first_cut_at = self.first_cut_at or trial.ended_at
        best = self.shortlist.best([*self.best, trial])
        is_listed = trial in best
        if is_listed and result.out_of_fold is not None:
            count = len(result.pipelines)
            listed = Listed(
                result.out_of_fold,
                result.curves,
                [(number, 1.0)],
                [1 / count for _ in result.pipelines],
            )
            self.shortlist.add(number, listed, result.pipelines)
        self.log.record(self.spent, trial)
        if is_listed:
            self.best = best
            self.shortlist.keep_only(best)

    def keep_house(self) -> None:
        """Notes the time, and copies trials to Optuna only while no result waits."""
        while not self.repeat.pool.has_results and self.study.catch_up(self.log.trials, most=1):
            pass
        if self.spent - self.log.spent > 1:
            self.log.record(self.spent)
            self.study.catch_up(self.log.trials, most=1)

    def finish(self) -> None:
        for trial in self.interrupted:
            self.log.record(
                self.spent, replace(trial, state="pruned", error=CUT_SHORT, ended_at=self.spent)
            )
        if self.log.trials:
            self.log.record(self.spent)
        self.study.catch_up(self.log.trials)
