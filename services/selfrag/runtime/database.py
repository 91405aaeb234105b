"""Opens a service's tables: SQLite in the data folder, or the database that the settings name."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic.config import Config
from alembic.runtime.environment import EnvironmentContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from selfrag.core.errors import InvalidInputError, PreconditionError, UnavailableError
from selfrag.runtime.settings import Settings

_MIGRATION_LOCK = 0x5E1F4A6


def open_database(settings: Settings, name: str, migrations: Path) -> sa.Engine:
    """Connect, and bring the service's tables up to date with the Alembic revisions in a folder.

    Use `engine.connect()` to read and `writing(engine)` to write.
    """
    if settings.database_url is None:
        settings.data_dir.mkdir(parents=True, exist_ok=True)
        engine = _sqlite(sa.URL.create("sqlite", database=str(settings.data_dir / f"{name}.db")))
    else:
        engine = _connect(settings.database_url.get_secret_value())
    try:
        _migrate(engine, name, migrations)
    except sa.exc.DatabaseError as error:
        cause = str(error.orig).strip().splitlines()[0]
        raise UnavailableError(f"cannot open the {name} database: {cause}") from None
    return engine


def writing(engine: sa.Engine) -> AbstractContextManager[sa.Connection]:
    """A transaction that will write. On SQLite it takes the write lock first, so it cannot deadlock."""
    return engine.execution_options(writes=True).begin()


def _connect(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidInputError("SELFRAG_DATABASE_URL is not a database URL") from None
    if url.get_backend_name() == "sqlite":
        return _sqlite(url)
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise InvalidInputError("SELFRAG_DATABASE_URL must start with postgresql:// or sqlite://")
    return sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args={"connect_timeout": 5},
    )


def _sqlite(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(
        url, hide_parameters=True, connect_args={"timeout": 30, "isolation_level": None}
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        # secure_delete overwrites what is erased; without it the bytes would linger in free pages.
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def _migrate(engine: sa.Engine, name: str, migrations: Path) -> None:
    script = ScriptDirectory(migrations, version_locations=[migrations])

    def steps(revision: Any, _context: Any) -> Any:
        return script._upgrade_revs("head", revision)

    with writing(engine) as connection, EnvironmentContext(Config(), script, fn=steps) as environment:
        if engine.dialect.name == "postgresql":
            # Replicas that start together take turns.
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        environment.configure(connection, version_table=f"{name}_format", transactional_ddl=True)
        try:
            environment.run_migrations()
        except CommandError:
            raise PreconditionError(
                f"the {name} database was written by a newer selfrag; upgrade this one"
            ) from None
