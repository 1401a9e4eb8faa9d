"""Opens the SQLite file or PostgreSQL database in which Optuna keeps a run's studies."""

from pathlib import Path

import optuna
import sqlalchemy as sql

from bakeoff.errors import BadInput, RunFailed

STORAGE_ERRORS = (sql.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError)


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


def reason_of(error: BaseException) -> str:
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
                    raise RunFailed(
                        f"{place} is damaged; delete it, and the run's command writes it again"
                    )
        return optuna.storages.RDBStorage(url.render_as_string(hide_password=False), options)
    except ImportError:
        raise BadInput("--storage needs the extra `postgres`: install bakeoff[postgres]") from None
    except STORAGE_ERRORS as error:
        if local:
            is_damaged = type(error) is sql.exc.DatabaseError
            advice = "; delete it, and the run's command writes it again" * is_damaged
            raise RunFailed(f"{place} cannot be opened: {reason_of(error)}{advice}") from None
        raise BadInput(
            f"cannot use the storage {without_password(str(place))}: {reason_of(error)}"
        ) from None


def check_storage(url: str | None) -> None:
    if url:
        open_storage(url).engine.dispose()
