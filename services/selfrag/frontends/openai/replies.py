"""An answer's parts as one chat completion, or as its chunks."""

import json
import secrets
import time
from collections.abc import AsyncIterator
from typing import Any

from selfrag.errors import SelfRagError
from selfrag.frontends.messages import to_json
from selfrag.frontends.openai.errors import error_body
from selfrag.frontends.prose import Prose
from selfrag.v1.gateway_pb2 import AnswerResponse, StreamAnswerResponse

Json = dict[str, Any]
Parts = AsyncIterator[StreamAnswerResponse]


async def completion(model: str, parts: Parts) -> Json:
    prose, answer = Prose(), AnswerResponse()
    async for part in parts:
        prose.write(part)
        answer = part.answer
    message = {"role": "assistant", "content": prose.text, "refusal": None, "annotations": _links(prose)}
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
    body = {"choices": [choice], "usage": _usage(answer), "selfrag": to_json(answer)}
    return _envelope("chat.completion", model) | body


async def events(model: str, parts: Parts, *, include_usage: bool) -> AsyncIterator[bytes]:
    """Yield server-sent events. An error before the first is raised, so that it can set the HTTP status."""
    envelope = _envelope("chat.completion.chunk", model) | ({"usage": None} if include_usage else {})

    def chunk(delta: Json, finish_reason: str | None = None, **extra: Any) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
        return _event(envelope | {"choices": [choice]} | extra)

    prose, started = Prose(), False
    try:
        async for part in parts:
            if not started:
                started = True
                yield chunk({"role": "assistant", "content": ""})
            if text := prose.write(part):
                yield chunk({"content": text})
            if part.HasField("answer"):
                delta = {"annotations": _links(prose)} if prose.links else {}
                yield chunk(delta, "stop", selfrag=to_json(part.answer))
                if include_usage:
                    yield _event(envelope | {"choices": [], "usage": _usage(part.answer)})
    except SelfRagError as error:
        if not started:
            raise
        yield _event(error_body(error))
    yield b"data: [DONE]\n\n"


def _envelope(kind: str, model: str) -> Json:
    return {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "object": kind,
        "created": int(time.time()),
        "model": model,
    }


def _links(prose: Prose) -> list[Json]:
    return [
        {
            "type": "url_citation",
            "url_citation": {
                "url": link.url,
                "title": link.title,
                "start_index": link.start,
                "end_index": link.end,
            },
        }
        for link in prose.links
    ]


def _usage(answer: AnswerResponse) -> Json:
    read, written = answer.usage.input_tokens, answer.usage.output_tokens
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _event(data: Json) -> bytes:
    # The output is ASCII, because some clients split lines on characters such as U+2028.
    return f"data: {json.dumps(data)}\n\n".encode()
