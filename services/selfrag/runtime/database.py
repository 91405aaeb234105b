"""Opens a service's tables: SQLite in the data folder, or the database that the settings name."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from alembic.config import Config
from alembic.runtime.environment import EnvironmentContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy.dialects import postgresql, sqlite

from selfrag.errors import InvalidInputError, PreconditionError, UnavailableError
from selfrag.runtime.settings import Settings

P = ParamSpec("P")
T = TypeVar("T")

_MIGRATION_LOCK = 0x5E1F4A6
_VALUES_AT_ONCE = 1_000
# Indexes on random ids dirty the same pages again and again, so fewer checkpoints write far less.
_CACHE_PRAGMAS = ("wal_autocheckpoint=8000", "cache_size=-16000")
# A server that vanishes does not close its connections. These settings drop one after about 30 seconds.
_CONNECTION_DEFAULTS: dict[str, str | tuple[str, ...]] = {
    "connect_timeout": "5",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
IDLE_WRITE_TIMEOUT = "30s"
_READ_ONLY_TRANSACTION = "25006"


class MissingDatabaseError(PreconditionError):
    def __init__(self, name: str) -> None:
        super().__init__(f"there is no {name} database")


def open_database(settings: Settings, name: str, migrations: Path, *, create: bool = True) -> sa.Engine:
    """Connect, and bring the service's tables up to date with the Alembic revisions in a folder.

    Without `create`, raise MissingDatabaseError if it has no tables yet.
    """
    if settings.database_url is None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = settings.data_dir / f"{name}.db"
        # Connecting would make an empty file, and discard the write-ahead log of one that was moved away.
        if not create and not (path.exists() and path.stat().st_size):
            raise MissingDatabaseError(name)
        engine = _sqlite(sa.URL.create("sqlite", database=str(path)))
    else:
        engine = _connect(settings.database_url.get_secret_value())
    try:
        if not create and not sa.inspect(engine).has_table(f"{name}_format"):
            engine.dispose()
            raise MissingDatabaseError(name)
        _migrate(engine, name, migrations)
    except sa.exc.DBAPIError as error:
        engine.dispose()
        # A server may come back. Waiting would not mend a damaged file or a missing privilege.
        temporary = engine.dialect.name != "sqlite" and _is_outage(error)
        kind = UnavailableError if temporary else PreconditionError
        raise kind(f"cannot open the {name} database: {_cause(error)}") from None
    return engine


class Database:
    """Runs transactions, and raises UnavailableError in an outage. `read` and `write` use a thread."""

    def __init__(self, engine: sa.Engine, name: str) -> None:
        self._engine = engine
        self._name = name
        self._sqlite = engine.dialect.name == "sqlite"
        # A read sees one snapshot. SQLite's always do.
        self._reader = engine if self._sqlite else engine.execution_options(isolation_level="REPEATABLE READ")
        self._writer = engine.execution_options(writes=True)
        self.refusal = ""
        """While this is set, it is the error of every transaction."""

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction(self._reader.connect)

    def writing(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction(self._writer.begin)

    async def read(
        self, function: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await _run(self.reading, lambda connection: function(connection, *args, **kwargs))

    async def write(
        self, function: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await _run(self.writing, lambda connection: function(connection, *args, **kwargs))

    def purge_now(self) -> None:
        """Leave no copy of deleted rows in SQLite's write-ahead log."""
        if self._sqlite:
            with self.reading() as connection:
                connection.connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")

    async def purge(self) -> None:
        await asyncio.to_thread(self.purge_now)

    @contextmanager
    def _transaction(
        self, begin: Callable[[], AbstractContextManager[sa.Connection]]
    ) -> Iterator[sa.Connection]:
        if self.refusal:
            raise PreconditionError(self.refusal)
        try:
            with begin() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            if not _is_outage(error):
                raise
            raise UnavailableError(f"the {self._name} database is unavailable: {_cause(error)}") from error
        except sa.exc.TimeoutError as error:
            raise UnavailableError(f"the {self._name} database has no free connection") from error


def _is_outage(error: sa.exc.DBAPIError) -> bool:
    return isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError) or error.connection_invalidated


def _cause(error: sa.exc.DBAPIError) -> str:
    return str(error.orig).strip().partition("\n")[0]


async def _run(
    begin: Callable[[], AbstractContextManager[sa.Connection]], work: Callable[[sa.Connection], T]
) -> T:
    def transaction() -> T:
        with begin() as connection:
            return work(connection)

    return await asyncio.to_thread(transaction)


def insert_new(
    connection: sa.Connection, table: sa.Table, rows: dict[str, Any] | list[dict[str, Any]]
) -> None:
    """Insert each row unless one with its key exists."""
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    connection.execute(dialect.insert(table).on_conflict_do_nothing(), rows)


def in_batches(values: Iterable[T]) -> Iterator[list[T]]:
    """Cut values into lists that are short enough for an IN clause."""
    rest = iter(values)
    while part := list(islice(rest, _VALUES_AT_ONCE)):
        yield part


def _connect(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidInputError("SELFRAG_DATABASE_URL is not a database URL") from None
    if url.get_backend_name() == "sqlite":
        return _sqlite(url)
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise InvalidInputError("SELFRAG_DATABASE_URL must start with postgresql:// or sqlite://")
    # The rest of the password would be taken for the host, which errors name.
    if "@" in f"{url.host}{url.database}":
        raise InvalidInputError("SELFRAG_DATABASE_URL has a stray @; in a password, write it as %40")
    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg", query=_CONNECTION_DEFAULTS | dict(url.query)),
        pool_pre_ping=True,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A replica that vanishes in mid-write would keep its locks, a chain's among them, for hours.
        if connection.get_execution_options().get("writes"):
            connection.exec_driver_sql(
                f"SET LOCAL idle_in_transaction_session_timeout = '{IDLE_WRITE_TIMEOUT}'"
            )

    @sa.event.listens_for(engine, "handle_error")
    def disconnect_from_standby(context: sa.engine.ExceptionContext) -> None:
        # After a failover, only new connections reach the new primary.
        if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY_TRANSACTION:
            context.is_disconnect = True

    return engine


def _sqlite(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(
        url, hide_parameters=True, connect_args={"timeout": 30, "isolation_level": None}
    )

    path, opened = Path(url.database or ":memory:"), None

    @sa.event.listens_for(engine, "do_connect")
    def require_same_file(*_arguments: object) -> None:
        # An open connection would go on committing to a file that no longer has a name.
        if opened is not None and _inode(path) != opened:
            raise PreconditionError(
                f"{path.name} was deleted or replaced while in use; stop selfrag, and restore the data folder"
            )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        nonlocal opened
        opened = opened or _inode(path)
        # secure_delete overwrites what is erased; without it the bytes would linger in free pages.
        for pragma in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=ON",
            *_CACHE_PRAGMAS,
        ):
            connection.execute(f"PRAGMA {pragma}")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        require_same_file()
        # A writer takes the lock first, since upgrading to it later could deadlock.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _migrate(engine: sa.Engine, name: str, migrations: Path) -> None:
    script = ScriptDirectory(migrations, version_locations=[migrations])

    def steps(revision: Any, _context: Any) -> Any:
        return script._upgrade_revs("head", revision)

    writer = engine.execution_options(writes=True)
    with writer.begin() as connection, EnvironmentContext(Config(), script, fn=steps) as environment:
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
