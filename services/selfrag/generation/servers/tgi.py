"""Text Generation Inference, through huggingface_hub's client."""

from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import httpx2
from huggingface_hub import AsyncInferenceClient, errors

from selfrag.generation.engine import Prompt, Token
from selfrag.generation.servers.completions import CompletionsEngine
from selfrag.generation.servers.connection import Connection
from selfrag.generation.servers.remote import Chunk, ServedModel
from selfrag.runtime.settings import GenerationSettings

# The statuses that these errors have outside a stream.
_STATUSES = {errors.ValidationError: 422, errors.GenerationError: 424, errors.OverloadedError: 429}


class TgiEngine(CompletionsEngine):
    def __init__(self, connection: Connection, settings: GenerationSettings) -> None:
        super().__init__(connection, settings)
        connection.http.event_hooks["response"].append(_split_at_line_feeds)

    async def _inspect(self) -> ServedModel:
        info = await self._connection.fetch("/info")
        return ServedModel(
            info["model_id"], info["max_total_tokens"], info.get("model_sha"), info["max_input_tokens"]
        )

    async def _tokenize(self, text: str) -> list[int]:
        return [token["id"] for token in await self._connection.fetch("/tokenize", {"inputs": text})]

    async def _apply_template(self, user: str) -> str:
        body = {"messages": [{"role": "user", "content": user}]}
        reply = await self._connection.fetch("/chat_tokenize", body)
        text, first = str(reply["templated_text"]), reply["tokenize_response"][0]
        # The server adds its start token to every prompt, so the template's own must go.
        return text.removeprefix(first["text"]) if first["id"] == (await self._tokenize("a"))[0] else text

    async def _stream(self, prompt: Prompt, max_new_tokens: int, top: int) -> AsyncGenerator[Chunk]:
        try:
            # A client holds every stream that it opened until it closes, so each call gets its own.
            async with _Client(self._connection) as client:
                # Any sampling parameter would turn greedy decoding off, and distort the probabilities.
                events = await client.text_generation(
                    self._render(prompt),
                    stream=True,
                    details=True,
                    max_new_tokens=max_new_tokens,
                    top_n_tokens=top or None,
                    return_full_text=False,
                )
                async for event in events:
                    token = self._token(event.token, tuple(map(self._token, event.top_tokens or ())))
                    if details := event.details:
                        yield Chunk([token], details.finish_reason == "eos_token", details.input_length)
                    else:
                        yield Chunk([token])
        except errors.TextGenerationError as error:
            raise self._connection.failure(_STATUSES.get(type(error), 500), str(error)) from None

    def _token(self, entry: Any, alternatives: tuple[Token, ...] = ()) -> Token:
        text = self._markers.get(entry.id) or ("" if entry.special else entry.text)
        return Token(text, entry.logprob, entry.id, alternatives)


class _Client(AsyncInferenceClient):
    """Uses our HTTP client. The default one follows redirects, and refuses to work under HF_HUB_OFFLINE."""

    def __init__(self, connection: Connection) -> None:
        # Without a token it would look up the user's hub token. The connection replaces this one.
        super().__init__(f"{connection.url}/generate_stream", token="unused")
        self._http = connection.http

    async def _get_async_client(self) -> httpx2.AsyncClient:
        return self._http


async def _split_at_line_feeds(response: httpx2.Response) -> None:
    """The client reads events by `aiter_lines`, which would also cut one at a token such as U+2028."""

    async def lines() -> AsyncIterator[str]:
        async for event in httpx2.EventSource(response):
            yield f"data: {event.data}"

    response.aiter_lines = lines  # type: ignore[assignment, method-assign]
