"""vLLM, through /v1/completions."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from selfrag.algorithm.native_format import Layout
from selfrag.generation.engine import Prompt, Token
from selfrag.generation.servers.completions import CompletionsEngine
from selfrag.generation.servers.remote import Chunk, ServedModel, align_text


class VllmEngine(CompletionsEngine):
    _model: str

    async def _inspect(self) -> ServedModel:
        listed = await self._listed_model()
        self._model = listed["id"]
        # /v1/models gives no window for a LoRA adapter.
        window = listed.get("max_model_len") or (await self._fetch_tokens("a"))["max_model_len"]
        return ServedModel(self._model, window)

    async def _tokenize(self, text: str) -> list[int]:
        return list((await self._fetch_tokens(text))["tokens"])

    async def _fetch_tokens(self, text: str) -> Any:
        return await self._connection.fetch("/tokenize", {"model": self._model, "prompt": text})

    async def _apply_template(self, user: str) -> str:
        body = {
            "model": self._model,
            "messages": [{"role": "user", "content": user}],
            "chat_template_kwargs": {"enable_thinking": False},
        }
        ids = (await self._connection.fetch("/tokenize", body))["tokens"]
        # The server adds its start token to every prompt, so the template's own must go.
        if ids[0] == (await self._tokenize("a"))[0]:
            del ids[0]
        reply = await self._connection.fetch("/detokenize", {"model": self._model, "tokens": ids})
        return str(reply["prompt"])

    async def _stream(self, prompt: Prompt, max_new_tokens: int, top: int) -> AsyncGenerator[Chunk]:
        by_id = isinstance(prompt, Layout)
        body: dict[str, Any] = {
            "model": self._model,
            "prompt": self._render(prompt),
            "max_tokens": max_new_tokens,
            "temperature": 0,
            "repetition_penalty": 1,  # Else the checkpoint's generation_config.json decides.
            "logprobs": top,
            "return_tokens_as_token_ids": by_id,
            "skip_special_tokens": not by_id,
            "stream": True,
            "stream_options": {"include_usage": True, "continuous_usage_stats": True},
        }
        if by_id and top >= len(self._markers):
            # A release that lacks this field ignores it, and gives its likeliest tokens instead.
            body |= {"logprob_token_ids": list(self._markers), "logprobs": len(self._markers)}
        async with aclosing(self._connection.events("/v1/completions", body)) as events:
            async for event in events:
                input_tokens = (event.get("usage") or {}).get("prompt_tokens")
                for choice in event["choices"]:
                    tokens = align_text(_tokens(choice["logprobs"], by_id), choice["text"], self._markers)
                    reason = choice.get("finish_reason")
                    if reason not in (None, "stop", "length"):
                        raise self._connection.broke_off()
                    yield Chunk(tokens, reason and reason == "stop", input_tokens)


def _tokens(logprobs: Any, by_id: bool) -> list[Token]:
    def token(key: str, logprob: float, alternatives: tuple[Token, ...] = ()) -> Token:
        return Token(key, logprob, int(key.removeprefix("token_id:")) if by_id else None, alternatives)

    if not logprobs:
        return []
    rows = zip(logprobs["tokens"], logprobs["token_logprobs"], logprobs["top_logprobs"], strict=True)
    return [token(key, logprob, tuple(token(*entry) for entry in top.items())) for key, logprob, top in rows]
