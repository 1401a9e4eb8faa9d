"""Copies ended trials to Optuna studies, which the dashboard shows. The trial log is the original."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from itertools import takewhile
from pathlib import Path

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from bakeoff.errors import RunFailed
from bakeoff.metrics.metric import Metric
from bakeoff.search.records import Trial
from bakeoff.search.storage import STORAGE_ERRORS, open_storage, reason_of

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
_ATTRIBUTES = ("seconds", "error")


@contextmanager
def optuna_silenced() -> Iterator[None]:
    """Only for the time of our own calls, since the user's program may use Optuna too."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


@contextmanager
def _storing() -> Iterator[None]:
    try:
        yield
    except (*STORAGE_ERRORS, KeyError) as error:
        raise RunFailed(
            f"the trials cannot be stored: {reason_of(error)}. Earlier results are whole; "
            "once there is room or a connection again, the same command carries on"
        ) from None


class Mirror:
    def __init__(self, place: str | Path, prefix: str, metric: Metric) -> None:
        """The names of the run's studies start with `prefix`."""
        self.storage, self.prefix, self.metric = open_storage(place), prefix, metric

    def close(self) -> None:
        self.storage.remove_session()
        self.storage.engine.dispose()

    def study(
        self, name: str, distributions: Mapping[str, BaseDistribution], trials: Sequence[Trial]
    ) -> "MirroredStudy":
        """Holds the ended ones of `trials`, whatever it held before."""
        with _storing(), optuna_silenced():
            name, ended = self.prefix + name, len(_ended(trials))
            with suppress(KeyError):
                if self.storage.get_n_trials(self.storage.get_study_id_from_name(name)) > ended:
                    optuna.delete_study(study_name=name, storage=self.storage)
            study = optuna.create_study(
                storage=self.storage,
                study_name=name,
                direction="maximize" if self.metric.higher_is_better else "minimize",
                load_if_exists=True,
            )
            study.set_metric_names([self.metric.name])
            mirrored = MirroredStudy(self.storage, name, dict(distributions))
        mirrored.catch_up(trials)
        return mirrored


class MirroredStudy:
    def __init__(
        self,
        storage: optuna.storages.RDBStorage,
        name: str,
        distributions: dict[str, BaseDistribution],
    ) -> None:
        self.storage, self.distributions = storage, distributions
        self.id = storage.get_study_id_from_name(name)
        self.count = storage.get_n_trials(self.id)

    def catch_up(self, trials: Sequence[Trial], most: int | None = None) -> bool:
        """In their order, so that Optuna gives each trial its own number. Gives whether it added any."""
        new = _ended(trials[self.count :])[:most]
        with _storing():
            for trial in new:
                self.storage.create_new_trial(self.id, self._frozen(trial))
                self.count += 1
        return bool(new)

    def _frozen(self, trial: Trial) -> FrozenTrial:
        frozen = optuna.create_trial(
            state=_STATES[trial.state],
            value=trial.value,
            params=trial.point,
            distributions=self.distributions,
            user_attrs={
                key: getattr(trial, key) for key in _ATTRIBUTES if getattr(trial, key) != ""
            },
            intermediate_values=trial.steps,
        )
        frozen.datetime_start = datetime.fromtimestamp(trial.started_on)
        frozen.datetime_complete = frozen.datetime_start + timedelta(seconds=trial.seconds)
        return frozen


def _ended(trials: Sequence[Trial]) -> list[Trial]:
    """Up to the first that is still running."""
    return list(takewhile(lambda trial: trial.state != "running", trials))
