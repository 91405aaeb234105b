"""The cluster's `selfrag` command, with a generator that fails on request and quotes what it was given."""

import asyncio
import logging
import os
import threading
import warnings

from selfrag.errors import InvalidInputError, OverloadedError
from selfrag.frontends.cli import main
from tests.support.cluster import SCRIPT, script_the_models


async def called(_name, request, _context):
    text = str(request)
    if "please crash" in text:
        said = f"{text} {os.environ['SELFRAG_GENERATION__API_KEY']}"
        logging.getLogger("library").warning(f"Cannot handle {said}")
        warnings.warn(said, stacklevel=1)
        thread = threading.Thread(target=fail, args=(said,))
        thread.start()
        thread.join()
        asyncio.ensure_future(asyncio.to_thread(fail, said))  # noqa: RUF006
        fail(said)
    if "please refuse" in text:
        raise InvalidInputError(text)
    if "please overload" in text:
        raise OverloadedError("the queue is full")


def fail(said):
    raise KeyError(said) from ValueError(said)


if __name__ == "__main__":
    script_the_models()
    SCRIPT.called = called
    main()
