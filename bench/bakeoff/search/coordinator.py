"""The search for one model: offers trials to the workers and records what comes back."""

import math
import time
from dataclasses import dataclass, replace

from bakeoff.errors import ModelFailed
from bakeoff.machine import OtherWork
from bakeoff.search.budget import seconds_to_reserve
from bakeoff.search.job_output import Failure
from bakeoff.search.mirror import Mirror, MirroredStudy
from bakeoff.search.named_model import NamedModel
from bakeoff.search.proposer import Proposer
from bakeoff.search.records import CUT_SHORT, Trial
from bakeoff.search.repeat import Repeat
from bakeoff.search.shortlist import Shortlist
from bakeoff.search.trial import TrialResult, TrialSpec, run_trial
from bakeoff.search.trial_log import TrialLog
from bakeoff.text import counted

_OVERDUE = "timed out: still running past its share of the budget"
_GRACE_SECONDS = 1.0
_FIRST_FIT_SECONDS = 10.0
_FAILURES_TO_GIVE_UP = 10


@dataclass(frozen=True)
class SearchResult:
    model: NamedModel
    trials: list[Trial]
    shortlist: Shortlist
    """The out-of-fold predictions of the best trials."""
    seconds: float
    startup_seconds: float = 0.0
    other_cores: float = 0.0
    error: str = ""


def search(model: NamedModel, repeat: Repeat, mirror: Mirror) -> SearchResult:
    """Carries on from any trials that the run folder holds."""
    folder, metric = repeat.folder(model), repeat.data.metric
    log, shortlist = TrialLog(folder), Shortlist(folder, metric.sign)
    if model.doubt() or not shortlist.is_intact(log.trials):
        log.clear()
    study = mirror.study(repeat.title(model), model.space.distributions, log.trials)
    repeat.listener.begin(repeat.title(model), metric)
    began = time.monotonic()
    try:
        repeat.pool.prepare(repeat.data, model.family)
        startup_seconds, others = time.monotonic() - began, OtherWork()
        if model.spec.search != "none":
            _Coordinator(model, repeat, log, shortlist, study).run()
    except ModelFailed as error:
        repeat.keep_log(model, "start", error.log)
        repeat.listener.end(str(error))
        return SearchResult(model, log.trials, shortlist, log.spent, error=str(error))
    repeat.listener.end(
        f"{counted(len(log.trials), 'trial')} in {log.spent:.1f} s" * bool(log.trials)
    )
    return SearchResult(model, log.trials, shortlist, log.spent, startup_seconds, others.cores())


class _Coordinator:
    def __init__(
        self,
        model: NamedModel,
        repeat: Repeat,
        log: TrialLog,
        shortlist: Shortlist,
        study: MirroredStudy,
    ) -> None:
        self.model, self.repeat, self.budget, self.pool = model, repeat, repeat.budget, repeat.pool
        self.log, self.shortlist, self.study = log, shortlist, study
        space, is_grid = model.space, model.spec.search == "grid"
        self.proposer = Proposer(space, model.spec.search, repeat.data.metric.sign, repeat.seed)
        self.best = shortlist.best(log.trials)
        self.interrupted = [trial for trial in log.trials if trial.state == "running"]
        # Under a smaller budget these had no fair chance.
        tried = [trial.point for trial in log.trials if trial.error not in (CUT_SHORT, _OVERDUE)]
        points = list({repr(trial.point): trial.point for trial in log.trials}.values())
        owed = points if is_grid else points[: len(space.portfolio)]
        self.retries = [point for point in owed if point not in tried]
        self.repeated = len(log.trials) - len(points)
        """How many trials have a point that an earlier one had."""
        enough = None if is_grid else model.family.max_trials
        self.limit = min(self.budget.trials or enough or math.inf, space.size + self.repeated)
        self.running: dict[int, tuple[float, float]] = {}
        """For each running trial: when it began, and when its time is up."""
        self._began = time.monotonic() - log.spent

    @property
    def spent(self) -> float:
        return time.monotonic() - self._began

    def run(self) -> None:
        while True:
            while self.pool.free > 0 and self._may_start():
                self._start()
            if not self.running and not self._may_start():
                break
            # One at a time and only while no result waits, so that the copy holds no worker up.
            while not self.pool.has_results and self.study.catch_up(self.log.trials, most=1):
                pass
            for number, result in self.pool.collect():
                self._record(number, result)
            self._end_overdue()
            if self.spent - self.log.spent > 1:
                self.log.record(self.spent)
                self.study.catch_up(self.log.trials, most=1)
            done = len(self.log.trials) - len(self.running) - len(self.interrupted)
            share = max(done / self.limit, self.spent / (self.budget.seconds or math.inf))
            self.repeat.listener.progress(share, done, self.best[0].value if self.best else None)
        for trial in self.interrupted:
            self.log.record(
                self.spent, replace(trial, state="pruned", error=CUT_SHORT, ended_at=self.spent)
            )
        self.log.record(self.spent)
        self.study.catch_up(self.log.trials)

    def _seconds_left(self) -> float:
        if self.budget.seconds is None:
            return math.inf
        members = self.budget.most_members if self.model.spec.ensembles else 1
        reserve = seconds_to_reserve(
            next(iter(self.best), None),
            self.repeat.data,
            self.budget.seconds,
            math.ceil(members / self.pool.size),
        )
        return self.budget.seconds - reserve - self.spent

    def _may_start(self) -> bool:
        trials = self.log.trials
        if not (self.interrupted or self.retries or len(trials) < self.limit):
            return False
        if self.budget.seconds is None:
            number = self.interrupted[0].number if self.interrupted else len(trials)
            return min(self.running, default=number) > number - self.budget.window
        if len(trials) == len(self.interrupted):
            return True
        if (
            not self.best
            and sum(trial.state == "failed" for trial in trials) >= _FAILURES_TO_GIVE_UP
        ):
            return False
        quickest = min((trial.seconds for trial in self.best), default=0.0)
        return self._seconds_left() > max(quickest / 2, 0.05)

    def _known(self, number: int) -> list[Trial]:
        """Under a budget the clock steers anyway, so no worker waits for the window."""
        if self.budget.seconds is None:
            return self.log.trials[: max(0, number - self.budget.window + 1)]
        return [trial for trial in self.log.trials if trial.state != "running"]

    def _start(self) -> None:
        number = self.interrupted[0].number if self.interrupted else len(self.log.trials)
        known, is_prunable = self._known(number), self.proposer.is_prunable(number - self.repeated)
        if self.interrupted:
            point = self.interrupted.pop(0).point
        elif self.retries:
            point, is_prunable = self.retries.pop(0), False
            self.limit, self.repeated = self.limit + 1, self.repeated + 1
        else:
            point = self.proposer.propose(number - self.repeated, known, self.log.trials)
        trial = Trial(number, point, started_on=time.time())
        self.log.record(self.spent, trial)
        seconds = max(self._seconds_left(), _GRACE_SECONDS / 2 if not self.best else 0)
        if self.best and is_prunable and self.budget.seconds:
            # One slow guess must not take the time of many.
            slowest = max(trial.seconds for trial in self.best)
            seconds = min(seconds, max(self.budget.seconds / 4, 3 * slowest))
        spec = TrialSpec(
            trial,
            self.model.family,
            self.model.space.params(point),
            # Points of a grid differ in their parameters alone, as in GridSearchCV.
            seed=self.repeat.seed + number * (self.model.spec.search != "grid"),
            seconds=seconds if math.isfinite(seconds) else None,
            pruning_thresholds=self.proposer.pruning_thresholds(known) if is_prunable else None,
        )
        self.running[number] = self.spent, self.spent + seconds
        self.pool.submit(number, run_trial, spec)

    def _end_overdue(self) -> None:
        """Fits that cannot watch the clock themselves are ended from here."""
        timeout, seconds = self.budget.trial_timeout, self.budget.seconds
        for number, (began, due) in list(self.running.items()):
            # While there is no model at all, the oldest trial may overrun.
            only_hope = seconds and not self.best and number == min(self.running)
            grace = max(seconds or 0, _FIRST_FIT_SECONDS) if only_hope else _GRACE_SECONDS
            if timeout and self.spent > began + timeout:
                self._record(number, self.pool.abandon(number, f"timed out after {timeout:g} s"))
            elif self.spent > due + grace:
                self._record(number, self.pool.abandon(number, _OVERDUE))

    def _record(self, number: int, result: TrialResult | Failure) -> None:
        began, _ = self.running.pop(number)
        if isinstance(result, Failure):
            started = self.log.trials[number]
            params = self.model.space.shown(started.point)
            self.repeat.keep_log(self.model, f"trial-{number}", f"{params}\n{result.log}")
            result = TrialResult(
                replace(started, state="failed", error=result.reason, seconds=self.spent - began)
            )
        trial = replace(result.trial, ended_at=self.spent)
        best = self.shortlist.best([*self.best, trial])
        is_listed = trial in best
        if is_listed and result.out_of_fold is not None:
            self.shortlist.add(trial, result.out_of_fold, result.curves)
        self.log.record(self.spent, trial)
        if is_listed:
            self.best = best
            self.shortlist.keep_only(best)
