"""The register remembers how far each database had got, so that a lost, older or foreign one is refused.

A database's contents are described by its positions: for each tenant's chain, or each collection, a permanent
random id and a number that only rises. The register is written after the database, so a crash, or a backup of
both, leaves it behind the database and never ahead.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from selfrag.errors import PreconditionError, SelfRagError
from selfrag.runtime.database import Database, MissingDatabaseError, insert_new, open_database
from selfrag.runtime.settings import Settings

MIGRATIONS = Path(__file__).parent / "migrations"
_REFRESH_SECONDS = 10

Positions = dict[tuple[str, str], int]
"""By tenant and id."""

_stores = sa.Table(
    "stores",
    sa.MetaData(),
    sa.Column("name", sa.Text, primary_key=True),
    # Rows of [tenant, id, position]. Null until the database has been opened without a fault.
    sa.Column("positions", sa.JSON),
    # Why the database was last refused, for the processes that cannot find that out themselves.
    sa.Column("fault", sa.Text, nullable=False),
)

logger = logging.getLogger(__name__)


class LostStoreError(PreconditionError):
    def __init__(self, name: str, fault: str) -> None:
        self.fault = fault
        super().__init__(
            f"the {name} database {fault}; restore a backup of the whole deployment, "
            "or go on without what is lost by running `selfrag accept-loss --reason TEXT`"
        )


@dataclass(frozen=True)
class Store:
    """How a service's database is opened and recognised."""

    name: str
    migrations: Path
    positions: Callable[[sa.Connection], Positions]
    dependant: Callable[[], str]
    """Names something that exists and was made after the database, or returns "".

    It tells a first start from the loss of the database together with the register.
    """
    knows_dependant: Callable[[sa.Connection], bool] = lambda _connection: True


class Register:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database

    def open(self, store: Store) -> sa.Engine:
        """Open a database, or raise LostStoreError. A missing one is not made again."""
        known = self.positions(store.name)
        dependant = store.dependant() if known is None else ""
        is_new = known is None and not dependant
        try:
            engine = open_database(self._settings, store.name, store.migrations, create=is_new)
        except MissingDatabaseError:
            fault = f"is missing, although {dependant} exists" if dependant else "is missing"
            raise self._refuse(store, fault) from None
        with ExitStack() as on_error:
            on_error.callback(engine.dispose)
            with Database(engine, store.name).reading() as connection:
                found = store.positions(connection)
                is_emptied = dependant and not store.knows_dependant(connection)
            if (
                fault := f"is empty, although {dependant} exists"
                if is_emptied
                else _fault(known or {}, found)
            ):
                raise self._refuse(store, fault)
            if found != known or store.name in self.faults():
                self._save(store.name, found, fault="")
            on_error.pop_all()
        return engine

    def refresh(self, store: Store, database: Database, seen: Positions) -> Positions:
        """Note how far an open database has got, and return that. `seen` is the last call's result."""
        with database.reading() as connection:
            found = store.positions(connection)
        # A failover may lose the latest commits, so only a database with nothing in common is refused here.
        if seen and seen.keys().isdisjoint(found):
            self._save(store.name, seen, fault=_fault(seen, found))
            return seen
        if found != self.positions(store.name):
            self._save(store.name, found)
        return found

    def reset(self, store: Store, database: Database) -> None:
        """Take a database as it now is."""
        with database.reading() as connection:
            found = store.positions(connection)
        self._save(store.name, found, fault="", replace=True)

    def positions(self, name: str) -> Positions | None:
        with self._database.reading() as connection:
            return _decode(connection.scalar(sa.select(_stores.c.positions).filter_by(name=name)))

    def faults(self) -> dict[str, str]:
        with self._database.reading() as connection:
            return {
                row.name: row.fault
                for row in connection.execute(sa.select(*_stores.c["name", "fault"]))
                if row.fault
            }

    def _refuse(self, store: Store, fault: str) -> LostStoreError:
        with suppress(SelfRagError):  # A full disk must not hide the fault.
            self._save(store.name, None, fault=fault)
        return LostStoreError(store.name, fault)

    def _save(
        self, name: str, found: Positions | None, *, fault: str | None = None, replace: bool = False
    ) -> None:
        """Unless `replace` is set, no position is lowered, since another replica may have seen more."""
        row = _stores.update().filter_by(name=name)
        with self._database.writing() as connection:
            insert_new(connection, _stores, {"name": name, "fault": ""})
            stored = connection.scalar(sa.select(_stores.c.positions).filter_by(name=name).with_for_update())
            if found is not None:
                known = {} if replace else _decode(stored) or {}
                merged = known | {key: max(number, known.get(key, 0)) for key, number in found.items()}
                connection.execute(row, {"positions": [[*key, number] for key, number in merged.items()]})
            if fault is not None:
                connection.execute(row, {"fault": fault})


@contextmanager
def open_register(settings: Settings) -> Iterator[Register]:
    engine = open_database(settings, "stores", MIGRATIONS)
    try:
        yield Register(settings, Database(engine, "stores"))
    finally:
        engine.dispose()


@asynccontextmanager
async def open_registered(
    settings: Settings, store: Store, *, needs_others: bool = False
) -> AsyncIterator[Database]:
    """Open a service's database, and keep the register up to date until it is closed.

    It refuses every transaction while the register holds a fault of its own or, with `needs_others`, of any.
    """
    stack = ExitStack()
    try:
        register = await asyncio.to_thread(stack.enter_context, open_register(settings))
        engine = await asyncio.to_thread(register.open, store)
        stack.callback(engine.dispose)
        database, unrefused = Database(engine, store.name), Database(engine, store.name)
        seen: Positions = {}

        def refresh() -> None:
            nonlocal seen
            try:
                seen = register.refresh(store, unrefused, seen)
                faults = [item for item in register.faults().items() if needs_others or item[0] == store.name]
                database.refusal = str(LostStoreError(*faults[0])) if faults else ""
            except (SelfRagError, sa.exc.SQLAlchemyError) as error:
                # The service's own calls report an outage. A register that is behind does no harm.
                logger.debug("The register is not up to date: %s", type(error).__name__)

        async def refresh_until(stop: asyncio.Event) -> None:
            while not stop.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), _REFRESH_SECONDS)
                await asyncio.to_thread(refresh)

        await asyncio.to_thread(refresh)
        refreshing = asyncio.create_task(refresh_until(stop := asyncio.Event()))
        try:
            yield database
        finally:
            stop.set()
            await refreshing
    finally:
        await asyncio.to_thread(stack.close)


def _fault(known: Positions, found: Positions) -> str:
    if known and known.keys().isdisjoint(found):
        return "has none of its earlier contents, and may be another deployment's" if found else "was emptied"
    if any(found.get(key, -1) < number for key, number in known.items()):
        return "is older than the rest of the deployment"
    return ""


def _decode(rows: list[tuple[str, str, int]] | None) -> Positions | None:
    return None if rows is None else {(tenant, name): number for tenant, name, number in rows}
