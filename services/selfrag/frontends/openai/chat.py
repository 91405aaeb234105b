"""POST /v1/chat/completions."""

import asyncio
from contextlib import aclosing, suppress
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from selfrag.errors import NotFoundError
from selfrag.frontends.openai.caller import client_for
from selfrag.frontends.openai.models import no_such_model, read_model
from selfrag.frontends.openai.replies import completion, events
from selfrag.frontends.openai.request import ChatRequest, read_request
from selfrag.frontends.streams import stream_answer

# A question and a history at their limits fit, even with every character escaped.
_BODY_BYTES = 4 * 2**20
# X-Accel-Buffering stops nginx from buffering the stream.
_STREAM_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"x-accel-buffering", b"no")]


class ChatCompletions:
    """A raw ASGI app, because Starlette does not cancel a handler when its client disconnects."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            chat = read_request(await _body(request))
        except ClientDisconnect:
            return
        replying = asyncio.create_task(_reply(request, chat, send))
        # After the body, the only message left to receive is the disconnection.
        disconnect = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([replying, disconnect], return_when=asyncio.FIRST_COMPLETED)
        finally:
            disconnect.cancel()
            replying.cancel()
            with suppress(asyncio.CancelledError):
                try:
                    await replying
                except NotFoundError:
                    # Only the collection can be missing, and the caller knows it as a model.
                    raise no_such_model(chat.model) from None


async def _body(request: Request) -> bytes:
    # Starlette's own size limit would answer in plain text, not in OpenAI's error format.
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _BODY_BYTES:
            problem = f"the body has more than {_BODY_BYTES // 2**20} MiB"
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, problem)
    return bytes(body)


async def _reply(request: Request, chat: ChatRequest, send: Send) -> None:
    collection, preset = read_model(chat.model)
    question, history = chat.question_and_history()
    client = client_for(request).scoped(
        collection=collection, end_user=chat.safety_identifier or chat.user or "", labels=chat.metadata or {}
    )
    key = request.headers.get("idempotency-key", "")
    parts = stream_answer(
        client,
        question,
        history=history,
        instructions=chat.instructions(),
        policy=preset,
        idempotency_key=key,
    )
    async with aclosing(parts):
        if not chat.stream:
            await JSONResponse(await completion(chat.model, parts))(request.scope, request.receive, send)
            return
        include_usage = bool(chat.stream_options and chat.stream_options.include_usage)
        stream = events(chat.model, parts, include_usage=include_usage)
        first = await anext(stream)
        await send({"type": "http.response.start", "status": HTTPStatus.OK, "headers": _STREAM_HEADERS})
        await send({"type": "http.response.body", "body": first, "more_body": True})
        async for event in stream:
            await send({"type": "http.response.body", "body": event, "more_body": True})
        await send({"type": "http.response.body"})
