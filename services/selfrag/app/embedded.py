"""A gateway for one command: the server that holds the data folder, or else one in this process."""

import asyncio
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from typing import TypeVar

from selfrag.app.wiring import run, with_candidate
from selfrag.runtime.data_folder import DataFolder, FolderInUseError
from selfrag.runtime.settings import Addresses, Settings, ShadowSettings

T = TypeVar("T")

# A server locks the folder a moment before it writes its address there.
_LOCK_WAIT_SECONDS = 5
_POLL_SECONDS = 0.1


@contextmanager
def local_gateway(
    settings: Settings, wait_seconds: float = _LOCK_WAIT_SECONDS, *, shared: bool = False
) -> Iterator[str]:
    """Yield the address of a gateway over the settings' data folder. Other commands use a `shared` one."""
    private = _private(settings)
    deadline, address = time.monotonic() + wait_seconds, ""
    with ExitStack() as stack:
        while not address:
            try:
                address = stack.enter_context(in_background(run(private, shared=shared))).address
            except FolderInUseError as error:
                if not (address := error.address):
                    if time.monotonic() >= deadline:
                        raise
                    time.sleep(_POLL_SECONDS)
        yield address


@contextmanager
def trial_gateway(settings: Settings, model: str) -> Iterator[str]:
    """Yield the address of a second gateway, which has its own generator and shares the other services."""
    shared = DataFolder(settings.data_dir).services_address()
    addresses = {name: address or shared for name, address in settings.addresses.model_dump().items()}
    trial = with_candidate(_private(settings), model).model_copy(update={"addresses": Addresses(**addresses)})
    with in_background(run(trial, ("gateway", "generation"))) as running:
        yield running.address


def _private(settings: Settings) -> Settings:
    # A command may end with its answer, which leaves a shadow request no time.
    return settings.model_copy(
        update={"listen": "127.0.0.1:0", "health_listen": None, "shadow": ShadowSettings()}
    )


@contextmanager
def in_background(manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """Hold an async context open on an event loop of its own.

    One task enters and leaves it, so Ctrl-C while it opens still closes what it had opened.
    """
    entered: Future[T] = Future()
    leave: Future[None] = Future()
    left: Future[None] = Future()

    async def hold() -> None:
        async with manager as value:
            entered.set_result(value)
            await asyncio.wrap_future(leave)

    def work() -> None:
        try:
            asyncio.run(hold())
            left.set_result(None)
        except BaseException as error:
            (left if entered.done() else entered).set_exception(error)

    thread = threading.Thread(target=work, name="services", daemon=True)
    thread.start()
    try:
        yield entered.result()
    finally:
        leave.set_result(None)
        thread.join()
    left.result()
