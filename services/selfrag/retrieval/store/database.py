"""Runs the store's functions off the event loop, each in a transaction of its own."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from selfrag.core.errors import UnavailableError
from selfrag.runtime.database import writing

P = ParamSpec("P")
T = TypeVar("T")

MIGRATIONS = Path(__file__).parent.parent / "migrations"


class Database:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    async def read(
        self, function: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await _run(self._engine.connect, lambda connection: function(connection, *args, **kwargs))

    async def write(
        self, function: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        begin = partial(writing, self._engine)
        return await _run(begin, lambda connection: function(connection, *args, **kwargs))


async def _run(
    begin: Callable[[], AbstractContextManager[sa.Connection]], work: Callable[[sa.Connection], T]
) -> T:
    def transaction() -> T:
        try:
            with begin() as connection:
                return work(connection)
        except (sa.exc.OperationalError, sa.exc.InterfaceError) as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise UnavailableError(f"the documents database is unavailable: {cause}") from error
        except sa.exc.TimeoutError as error:
            raise UnavailableError("the documents database has no free connection") from error

    return await asyncio.to_thread(transaction)
