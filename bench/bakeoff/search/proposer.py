"""What trial n is offered, as a pure function of the seed and the trials that it may know of."""

import statistics
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from bakeoff.models.family import Params
from bakeoff.search.mirror import optuna_silenced
from bakeoff.search.records import Trial, ranked
from bakeoff.search.space import MAX_GRID, Space

# TPE sees the best and the latest trials only, so the 1,000th proposal costs what the 100th does.
_BEST, _LATEST = 15, 100
_RANDOM_BELOW = 4
_TRIALS_TO_PRUNE = 3


class _View(optuna.storages.InMemoryStorage):
    """Shows a sampler exactly the given trials, without the cost of copying them into a study."""

    trials: Sequence[FrozenTrial] = ()

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        return list(self.trials)


class Proposer:
    def __init__(self, space: Space, strategy: str, sign: int, seed: int) -> None:
        self.space, self.strategy, self.sign, self.seed = space, strategy, sign, seed
        self._view = _View()
        with optuna_silenced():
            self._name = optuna.create_study(storage=self._view, direction="maximize").study_name
        self._frozen: dict[int, FrozenTrial] = {}
        self._is_small = space.size <= MAX_GRID

    def propose(self, number: int, known: Sequence[Trial], earlier: Sequence[Trial]) -> Params:
        """`known` trials count with their results; of the `earlier` ones only the points do."""
        if self.strategy == "grid":
            return self.space.grid_point(number)
        if number < len(self.space.portfolio):
            return self.space.portfolio[number]
        return self.sample(number, known, earlier)

    def sample(self, number: int, known: Sequence[Trial], earlier: Sequence[Trial]) -> Params:
        """A point beyond the portfolio."""
        rng = np.random.default_rng([self.seed, number])
        with optuna_silenced():
            point = self._sample(int(rng.integers(2**31)), known)
        tried = {repr(trial.point) for trial in earlier} if self._is_small else set()
        if repr(point) in tried:
            untried = map(self.space.grid_point, rng.permutation(int(self.space.size)))
            return next((other for other in untried if repr(other) not in tried), point)
        return point

    def _sample(self, seed: int, known: Sequence[Trial]) -> Params:
        distributions = self.space.distributions
        blank = optuna.create_trial(state=TrialState.RUNNING)
        # A study object remembers the trials that it first saw, so each proposal gets a new one.
        study = optuna.load_study(study_name=self._name, storage=self._view)
        point: dict[str, Any] = {}
        if self.strategy == "tpe" and len(known) >= _RANDOM_BELOW:
            by_loss = sorted(ranked(known, self.sign), key=lambda trial: trial.loss or 0)
            shown = {trial.number: trial for trial in (*by_loss[:_BEST], *known[-_LATEST:])}
            self._view.trials = [self._freeze(shown[number]) for number in sorted(shown)]
            sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=0, constant_liar=False)
            varying = {key: axis for key, axis in distributions.items() if not axis.single()}
            point = sampler.sample_relative(study, blank, varying)
        random = optuna.samplers.RandomSampler(seed)
        values = {
            key: point[key] if key in point else random.sample_independent(study, blank, key, axis)
            for key, axis in distributions.items()
        }
        # Steps leave values such as 0.15000000000000002.
        return {
            key: float(round(value, 12))
            if getattr(distributions[key], "step", None) and isinstance(value, float)
            else value
            for key, value in values.items()
        }

    def _freeze(self, trial: Trial) -> FrozenTrial:
        """By its smooth loss. One that failed or ran out of time ranks last, so that its region is avoided."""
        if trial.number not in self._frozen:
            is_complete = trial.state == "complete"
            frozen = optuna.create_trial(
                state=TrialState.COMPLETE if is_complete else TrialState.PRUNED,
                value=-trial.loss if is_complete and trial.loss is not None else None,
                params=trial.point,
                distributions=self.space.distributions,
                intermediate_values={}
                if trial.error
                else {step: self.sign * score for step, score in trial.steps.items()},
            )
            frozen.number = trial.number
            self._frozen[trial.number] = frozen
        return self._frozen[trial.number]

    def is_prunable(self, number: int) -> bool:
        """The portfolio is trusted, and a grid is meant to be tried whole."""
        return self.strategy != "grid" and number >= len(self.space.portfolio)

    def pruning_thresholds(self, known: Sequence[Trial]) -> dict[int, float]:
        """For each step the score that a trial must reach to go on: the median of complete trials."""
        reached: dict[int, list[float]] = {}
        for trial in known:
            for step, value in trial.steps.items():
                # Few screened trials are completed, so the sample's threshold comes from all of them.
                if trial.state == "complete" or step == 0:
                    reached.setdefault(step, []).append(value)
        return {
            step: statistics.median(values)
            for step, values in reached.items()
            if len(values) >= _TRIALS_TO_PRUNE
        }
