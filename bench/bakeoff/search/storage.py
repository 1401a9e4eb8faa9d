"""The trials of a run, kept as Optuna studies in SQLite or PostgreSQL.

Optuna makes the schema and reads it. Trials are written here, each change in one transaction:
through Optuna's own calls a trial takes ten of them, and longer than many trials do.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy as sql
from optuna.distributions import BaseDistribution, distribution_to_json
from optuna.trial import TrialState

from bakeoff.errors import BadInput, RunFailed
from bakeoff.metrics.metric import Metric
from bakeoff.search.records import Trial

optuna.logging.set_verbosity(optuna.logging.ERROR)
_STATES = {"running": "RUNNING", "complete": "COMPLETE", "pruned": "PRUNED", "failed": "FAIL"}
_ATTRIBUTES = ("seconds", "error", "loss", "fit_seconds", "length", "threshold", "ended_at")


def _parse(url: str) -> sql.URL:
    try:
        parsed = sql.make_url(url)
    except (sql.exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise BadInput("--storage should look like postgresql://user@host/database")
    if "@" in f"{parsed.host}{parsed.database}":
        # The rest of the password would pass for the host, and be shown as such.
        raise BadInput("--storage: write an @ in a password as %40")
    return parsed.set(drivername="postgresql+psycopg")


def without_password(url: str) -> str:
    parsed = _parse(url)
    query = {key: value for key, value in parsed.query.items() if "password" not in key.lower()}
    bare = sql.URL.create(
        "postgresql", parsed.username, None, parsed.host, parsed.port, parsed.database, query
    )
    return bare.render_as_string()


def _reason(error: BaseException) -> str:
    """The driver's own words, which hold no password, unlike a URL that a wrapper may quote."""
    while error.__cause__ is not None:
        error = error.__cause__
    return " ".join(str(error).split())[:300]


def open_storage(place: str | Path) -> optuna.storages.RDBStorage:
    """A path is a SQLite file; a string is a PostgreSQL URL."""
    local = isinstance(place, Path)
    url = (
        sql.URL.create("sqlite", database=str(place)) if isinstance(place, Path) else _parse(place)
    )
    options = {
        "connect_args": {"timeout": 30} if local else {"connect_timeout": 10},
        "pool_pre_ping": not local,
    }
    try:
        if local:
            # With a write-ahead log, a reader never blocks the writer. The file remembers the mode.
            with sql.create_engine(url, poolclass=sql.NullPool).connect() as connection:
                connection.exec_driver_sql("pragma journal_mode=wal")
                if connection.exec_driver_sql("pragma quick_check(1)").scalar() != "ok":
                    raise RunFailed(f"{place} is damaged; --fresh starts the run again")
        return optuna.storages.RDBStorage(url.render_as_string(hide_password=False), options)
    except ImportError:
        raise BadInput("--storage needs the extra `postgres`: install bakeoff[postgres]") from None
    except (sql.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        if local:
            is_damaged = type(error) is sql.exc.DatabaseError
            advice = "; --fresh starts the run again" * is_damaged
            raise RunFailed(f"{place} cannot be opened: {_reason(error)}{advice}") from None
        raise BadInput(
            f"cannot use the storage {without_password(str(place))}: {_reason(error)}"
        ) from None


def check_storage(url: str | None) -> None:
    if url:
        open_storage(url).engine.dispose()


class Storage:
    def __init__(self, place: str | Path, prefix: str) -> None:
        """The names of the run's studies start with `prefix`."""
        self.optuna, self.prefix = open_storage(place), prefix
        self._schema = sql.MetaData()
        with self.guarded():
            self._schema.reflect(self.optuna.engine)

    def close(self) -> None:
        self.optuna.remove_session()
        self.optuna.engine.dispose()

    def forget(self, name: str) -> None:
        """Deletes a contender's study, so that its search starts again."""
        with self.guarded():
            optuna.delete_study(study_name=self.prefix + name, storage=self.optuna)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except (sql.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
            raise RunFailed(
                f"the trials cannot be stored: {_reason(error)}. Earlier results are whole; "
                "once there is room or a connection again, the same command carries on"
            ) from None

    @contextmanager
    def transaction(self) -> Iterator[tuple[sql.Connection, Mapping[str, sql.Table]]]:
        with self.guarded(), self.optuna.engine.begin() as connection:
            yield connection, self._schema.tables


class TrialLog:
    """One contender's study."""

    def __init__(
        self,
        storage: Storage,
        name: str,
        metric: Metric,
        distributions: Mapping[str, BaseDistribution],
    ) -> None:
        self.storage, self.distributions, name = storage, distributions, storage.prefix + name
        self._described = {key: distribution_to_json(one) for key, one in distributions.items()}
        with storage.guarded():
            direction: Any = "maximize" if metric.higher_is_better else "minimize"
            self._study = optuna.create_study(
                storage=storage.optuna, study_name=name, direction=direction, load_if_exists=True
            )
            self._id = storage.optuna.get_study_id_from_name(name)
            storage.optuna.set_study_system_attr(self._id, "study:metric_names", [metric.name])
            stored = storage.optuna.get_all_trials(self._id, deepcopy=False)
            self.spent = float(self._study.user_attrs.get("search_seconds", 0.0))
        self._trial_ids = {
            one.number: storage.optuna.get_trial_id_from_study_id_trial_number(self._id, one.number)
            for one in stored
            if one.state == TrialState.RUNNING
        }
        states = {TrialState[theirs]: ours for ours, theirs in _STATES.items()}
        self.trials = [
            Trial(
                one.number, {key: one.params[key] for key in distributions}, states[one.state],  # type: ignore[arg-type]
                one.value, dict(sorted(one.intermediate_values.items())),
                **{key: one.user_attrs[key] for key in _ATTRIBUTES if key in one.user_attrs},
            )
            for one in stored
        ]  # fmt: skip
        self.spent = max([self.spent, *(trial.ended_at for trial in self.trials)])

    def note_spent(self, seconds: float) -> None:
        self.spent = seconds
        with self.storage.guarded():
            self._study.set_user_attr("search_seconds", seconds)

    def start(self, trial: Trial) -> None:
        with self.storage.transaction() as (connection, tables):
            row = {
                "number": trial.number,
                "study_id": self._id,
                "state": "RUNNING",
                "datetime_start": _now(),
            }
            trial_id = connection.execute(tables["trials"].insert(), row).inserted_primary_key[0]  # type: ignore[index]
            params = [
                {"trial_id": trial_id, "param_name": key, "distribution_json": self._described[key],
                 "param_value": self.distributions[key].to_internal_repr(value)}
                for key, value in trial.point.items()
            ]  # fmt: skip
            if params:
                connection.execute(tables["trial_params"].insert(), params)
        self._trial_ids[trial.number] = trial_id
        self.trials.append(trial)

    def finish(self, trial: Trial) -> None:
        trial_id = self._trial_ids.pop(trial.number)
        rows: dict[str, list[dict[str, Any]]] = {
            "trial_values": [{"objective": 0, "value": trial.value, "value_type": "FINITE"}]
            * (trial.value is not None),
            "trial_intermediate_values": [
                {"step": step, "intermediate_value": value, "intermediate_value_type": "FINITE"}
                for step, value in trial.steps.items()
            ],
            "trial_user_attributes": [
                {"key": key, "value_json": json.dumps(getattr(trial, key))}
                for key in _ATTRIBUTES
                if getattr(trial, key) not in (None, "")
            ],
        }
        with self.storage.transaction() as (connection, tables):
            for name, values in rows.items():
                if values:
                    connection.execute(
                        tables[name].insert(), [one | {"trial_id": trial_id} for one in values]
                    )
            ended = {"state": _STATES[trial.state], "datetime_complete": _now()}
            connection.execute(
                tables["trials"].update().where(tables["trials"].c.trial_id == trial_id), ended
            )
        self.trials[trial.number] = trial


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
