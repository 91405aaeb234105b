"""A gateway for one command: the server that holds the data folder, or else one in this process."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from typing import TypeVar

from selfrag.app import run
from selfrag.runtime.data_folder import FolderInUseError
from selfrag.runtime.settings import Settings

T = TypeVar("T")


@contextmanager
def local_gateway(settings: Settings) -> Iterator[str]:
    """Yield the address of a gateway over the settings' data folder."""
    private = settings.model_copy(update={"listen": "127.0.0.1:0"})
    with ExitStack() as stack:
        try:
            address = stack.enter_context(in_background(run(private, shared=False))).address
        except FolderInUseError as error:
            if not error.address:
                raise
            address = error.address
        yield address


@contextmanager
def in_background(manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """Hold an async context open on an event loop of its own."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="services", daemon=True)
    thread.start()
    try:
        value = asyncio.run_coroutine_threadsafe(manager.__aenter__(), loop).result()
        try:
            yield value
        finally:
            asyncio.run_coroutine_threadsafe(manager.__aexit__(None, None, None), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(loop.shutdown_default_executor(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
