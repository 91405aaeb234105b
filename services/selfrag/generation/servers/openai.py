"""Any chat-completions server. It shows no tokenizer, so it gives prompted reflection at most."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import Any

from selfrag.errors import PreconditionError
from selfrag.generation import prompts
from selfrag.generation.engine import Chat, Prompt, Token
from selfrag.generation.servers.connection import RefusedError
from selfrag.generation.servers.remote import Chunk, RemoteEngine, ServedModel, align_text
from selfrag.text.control_tokens import escape_by_shape

_ASSUMED_WINDOW = 4096
# English takes about four bytes a token. An overestimate only drops a passage, but an underestimate fails.
_BYTES_PER_TOKEN = 3
_TEMPLATE_TOKENS = 40
# The name of the token limit and the other options, in the order in which they are tried. Ollama thinks
# unless it is told not to, and OpenAI's reasoning models refuse both `max_tokens` and a temperature.
_DIALECTS: tuple[tuple[str, dict[str, object]], ...] = (
    ("max_tokens", {"temperature": 0, "reasoning_effort": "none"}),
    ("max_tokens", {"temperature": 0}),
    ("max_completion_tokens", {"reasoning_effort": "none"}),
    ("max_completion_tokens", {}),
)
_TRIAL_TOKENS = 16


class OpenAiEngine(RemoteEngine):
    _model: str
    _dialect = _DIALECTS[0]

    async def _inspect(self) -> ServedModel:
        try:
            listed = await self._listed_model()
        except PreconditionError:
            if not self._settings.model:
                raise
            listed = {"id": self._settings.model}  # Not every server lists its models.
        self._model = listed["id"]
        window = listed.get("max_model_len") or (listed.get("meta") or {}).get("n_ctx")
        return ServedModel(self._model, window or self._settings.window or _ASSUMED_WINDOW)

    async def _detect_prompt_format(self) -> Mapping[int, str]:
        for dialect in _DIALECTS:
            self._dialect = dialect
            with suppress(RefusedError):
                await self._read(Chat("Hello"), _TRIAL_TOKENS, 0, None)
                break
        return {}

    async def _count(self, prompt: Prompt) -> int:
        size = sum(len(message["content"].encode()) for message in _messages(prompt))
        return _TEMPLATE_TOKENS + size // _BYTES_PER_TOKEN

    async def _stream(self, prompt: Prompt, max_new_tokens: int, top: int) -> AsyncGenerator[Chunk]:
        limit, options = self._dialect
        body = {
            "model": self._model,
            "messages": _messages(prompt),
            limit: max_new_tokens,
            **options,
            "stream": True,
            "stream_options": {"include_usage": True},
        } | ({"logprobs": True, "top_logprobs": top} if top else {})
        async with aclosing(self._connection.events("/v1/chat/completions", body)) as events:
            async for event in events:
                yield Chunk(input_tokens=(event.get("usage") or {}).get("prompt_tokens"))
                for choice in event["choices"]:
                    tokens = list(map(_token, (choice.get("logprobs") or {}).get("content") or ()))
                    text, reason = choice["delta"].get("content") or "", choice.get("finish_reason") or None
                    if reason not in (None, "stop", "length"):
                        raise self._connection.broke_off()
                    yield Chunk(
                        align_text(tokens, text, {}),
                        reason and reason == "stop",
                        thinking=any(
                            choice["delta"].get(field) for field in ("reasoning", "reasoning_content")
                        ),
                    )


def _messages(prompt: Prompt) -> list[dict[str, str]]:
    assert isinstance(prompt, Chat), "only an engine that reports markers is sent a layout"
    # The protocol has no way to continue a reply, so the rest is asked for in a further turn.
    further = [("assistant", prompt.reply), ("user", prompts.GO_ON)] if prompt.reply else []
    return [
        {"role": role, "content": escape_by_shape(text)} for role, text in [("user", prompt.user), *further]
    ]


def _token(entry: Any) -> Token:
    alternatives = tuple(map(_token, entry.get("top_logprobs") or ()))
    return Token(entry["token"], entry["logprob"], alternatives=alternatives)
