"""Opens the engine that the settings name."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from selfrag.generation.embedded import EmbeddedEngine
from selfrag.generation.engine import Engine
from selfrag.runtime.settings import Settings


@asynccontextmanager
async def open_engine(settings: Settings) -> AsyncIterator[Engine]:
    generation = settings.generation
    if generation.backend == "embedded":
        yield EmbeddedEngine(generation, settings.models)
        return

    # Imported late, so that an embedded command does not wait for HTTP clients to load.
    from selfrag.generation.servers import connection, llamacpp, openai, tgi, vllm

    kinds: dict[str, Callable[..., Engine]] = {
        "tgi": tgi.TgiEngine,
        "vllm": vllm.VllmEngine,
        "llamacpp": llamacpp.LlamaCppEngine,
        "openai": openai.OpenAiEngine,
    }
    server = connection.Connection(generation)
    async with server.http:
        yield kinds[generation.backend](server, generation)
