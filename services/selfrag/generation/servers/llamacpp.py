"""llama.cpp's llama-server, through its own /completion route."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from selfrag.generation.engine import Prompt, Token
from selfrag.generation.servers.completions import CompletionsEngine
from selfrag.generation.servers.remote import Chunk, ServedModel, align_text


class LlamaCppEngine(CompletionsEngine):
    async def _inspect(self) -> ServedModel:
        properties = await self._connection.fetch("/props")
        name = properties.get("model_alias") or properties["model_path"]
        return ServedModel(name, properties["default_generation_settings"]["n_ctx"])

    async def _tokenize(self, text: str) -> list[int]:
        reply = await self._connection.fetch("/tokenize", {"content": text, "add_special": True})
        return list(reply["tokens"])

    async def _apply_template(self, user: str) -> str:
        body = {"messages": [{"role": "user", "content": user}]}
        options = {"chat_template_kwargs": {"enable_thinking": False}}
        return str((await self._connection.fetch("/apply-template", body | options))["prompt"])

    async def _stream(self, prompt: Prompt, max_new_tokens: int, top: int) -> AsyncGenerator[Chunk]:
        # No stop string: matching one would cost the last tokens their probabilities.
        body = {
            "prompt": self._render(prompt),
            "n_predict": max_new_tokens,
            "temperature": 0,
            "n_probs": top,
            "stream": True,
        }
        # Only the next event tells whether a token ended the reply, and under --special that one has text.
        held: list[Token] = []
        async with aclosing(self._connection.events("/completion", body)) as events:
            async for event in events:
                ended = event["stop_type"] == "eos" if event["stop"] else None
                if held or event["stop"]:
                    yield Chunk(align_text(held, "", {}) if ended else held, ended, event["tokens_evaluated"])
                listed = event.get("completion_probabilities")
                tokens = list(map(_token, listed)) if listed else [Token("", id=n) for n in event["tokens"]]
                held = align_text(tokens, event["content"], self._markers)


def _token(entry: Any) -> Token:
    alternatives = tuple(map(_token, entry.get("top_logprobs", ())))
    return Token(entry["token"], entry["logprob"], entry["id"], alternatives)
