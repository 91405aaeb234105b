"""Engines for tests: any backend by its settings, and one that plays back a script."""

import math
import re
from contextlib import asynccontextmanager

from selfrag.algorithm.native_format import Layout
from selfrag.algorithm.tokens import MARKERS
from selfrag.generation.backends import open_engine
from selfrag.generation.engine import Completion, Description, Token
from selfrag.runtime.settings import Settings

IDS = {marker: at for at, marker in enumerate(MARKERS, 32000)}


def remote(backend, url, **options):
    return {"backend": backend, "url": url, **options}


def embedded(folder):
    return {"model": str(folder), "precision": "float32", "device": "cpu"}


@asynccontextmanager
async def engine_for(generation):
    async with open_engine(Settings(generation=generation)) as engine:
        yield engine


def position(row):
    """A token, from its text or from the probabilities of its alternatives, of which it is the first."""
    row = {row: 1} if isinstance(row, str) else row
    tokens = tuple(Token(text, math.log(p), IDS.get(text, 7)) for text, p in row.items())
    return Token(tokens[0].text, tokens[0].logprob, tokens[0].id, tokens)


class Playback:
    """Gives each reply in turn, as a list of positions or as text, and counts a word as a token."""

    def __init__(self, *replies, native=False, window=2048, max_input=None, top_logprobs=20):
        self.replies, self.prompts = list(replies), []
        markers = {at: marker for marker, at in IDS.items()} if native else {}
        self.description = Description("played@1", window, False, top_logprobs, markers, max_input)

    async def describe(self):
        return self.description

    async def count_tokens(self, prompt):
        return len(flat(prompt).split())

    async def complete(self, prompt, max_new_tokens, until=None):
        self.prompts.append(flat(prompt))
        reply, tokens = self.replies.pop(0), []
        rows = re.findall(r"\s*\S+", reply) if isinstance(reply, str) else reply
        for token in map(position, rows):
            tokens.append(token if self.description.top_logprobs else Token(token.text))
            if stopped := len(tokens) == max_new_tokens or bool(until and until(tokens)):
                break
        first = tokens[0].alternatives if tokens else ()
        return Completion(tuple(tokens), first, not (tokens and stopped), await self.count_tokens(prompt))


def flat(prompt):
    return prompt.render(str) if isinstance(prompt, Layout) else f"{prompt.user}|{prompt.reply}"
