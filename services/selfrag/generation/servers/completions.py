"""Servers that complete raw text and expose their tokenizer, which native reflection needs."""

import uuid
from abc import abstractmethod
from collections.abc import Mapping

from selfrag.algorithm.native_format import Layout
from selfrag.algorithm.tokens import MARKERS
from selfrag.generation.chat_template import NO_TEMPLATE, with_reply
from selfrag.generation.engine import Prompt
from selfrag.generation.servers.connection import RefusedError
from selfrag.generation.servers.remote import RemoteEngine
from selfrag.text.control_tokens import escape_by_shape


class CompletionsEngine(RemoteEngine):
    _markers: Mapping[int, str]
    _frame: tuple[str, str]
    """What the chat template puts before and after a user's message."""

    @abstractmethod
    async def _tokenize(self, text: str) -> list[int]:
        """The ids that the model would read, with any that the server adds."""

    @abstractmethod
    async def _apply_template(self, user: str) -> str: ...

    async def _detect_prompt_format(self) -> Mapping[int, str]:
        placeholder = uuid.uuid4().hex
        try:
            before, _, after = (await self._apply_template(placeholder)).partition(placeholder)
        except RefusedError:
            before, after = "", NO_TEMPLATE
        # A template that opens a block of reasoning gets it closed, so that the reply comes at once.
        if after.rstrip().endswith("<think>"):
            after += "</think>\n\n"
        self._frame, self._markers = (before, after), await self._find_markers()
        return self._markers

    async def _find_markers(self) -> Mapping[int, str]:
        encoded, self._encoder_decoder = [await self._tokenize(marker) for marker in MARKERS], False
        # A tokenizer may put a start token or a space around any text.
        framing = set(encoded[0]).intersection(*encoded)
        own = [[token_id for token_id in ids if token_id not in framing] for ids in encoded]
        markers = {ids[0]: marker for ids, marker in zip(own, MARKERS, strict=True) if len(ids) == 1}
        if len(markers) < len(MARKERS):
            return {}
        # No server names the architecture, but only an encoder's input is closed with an end token.
        self._encoder_decoder = encoded[0][-1] in framing
        return markers

    async def _count(self, prompt: Prompt) -> int:
        return len(await self._tokenize(self._render(prompt)))

    def _render(self, prompt: Prompt) -> str:
        if isinstance(prompt, Layout):
            return prompt.render(escape_by_shape)
        before, after = self._frame
        return with_reply(before + escape_by_shape(prompt.user) + after, escape_by_shape(prompt.reply))
