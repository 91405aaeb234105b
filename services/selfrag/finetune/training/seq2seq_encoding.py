"""Turns examples into an encoder-decoder's prompts, and the replies that it learns for each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from selfrag.algorithm import seq2seq_format, tokens
from selfrag.finetune.training.encoding import MARKER, Encoder, Text

_REQUESTS = Path(__file__).with_name("retrieve_requests.txt")
# T5 cannot see a line break, so a heading ends with a colon, as it does in serving.
_HEADING = re.compile(r"\A([^\n]*)\n(?!\n)")


@dataclass(frozen=True)
class Reply:
    prompt: tuple[int, ...]
    ids: tuple[int, ...]
    learnt: tuple[bool, ...]


class Seq2SeqEncoder(Encoder):
    def replies(self, example: Text) -> Iterator[Reply]:
        """Yield one reply for each paragraph. A segment with no paragraph is prompted, and not learnt."""
        pieces, earlier = list(self._pieces(example)), list[str]()
        texts = [piece for piece, _ in pieces]
        starts = [at for at, text in enumerate(texts) if text in (tokens.RETRIEVAL, tokens.NO_RETRIEVAL)]
        for start, end in pairwise([*starts, len(pieces)]):
            opened = start + 1
            if texts[opened : opened + 1] == [tokens.PARAGRAPH]:
                opened = texts.index(tokens.END_PARAGRAPH, start) + 1
                paragraph = _HEADING.sub(r"\1:\n", "".join(texts[start + 2 : opened - 1]))
                prompt = seq2seq_format.prompt(
                    self._escape(example.instruction), paragraph, " ".join(earlier)
                )
                # A reply ends with the token that opens the next one, or else with the end token.
                written = [*pieces, (self._tokenizer.eos_token, True)][opened : end + 1]
                yield self._reply(prompt, [piece for piece in written if piece[0] != tokens.RELEVANT])
            earlier += [text.strip() for text in texts[opened:end] if not MARKER.fullmatch(text)]

    def retrieve_replies(self) -> Iterator[Reply]:
        """A deployment's data has hardly any request that needs no search, so Retrieve learns from a list."""
        token = ""
        for line in _REQUESTS.read_text(encoding="utf-8").splitlines():
            if line in tokens.MARKERS:
                token = line
            elif token and line:
                yield self._reply(seq2seq_format.retrieve(line), [(token, True)])

    def _reply(self, prompt: str, pieces: list[tuple[str, bool]]) -> Reply:
        marked = [
            (token, learnt)
            for piece, learnt in pieces
            for token in self._tokenizer.encode(piece, add_special_tokens=False, verbose=False)
        ]
        ids, learnt = zip(*marked, strict=True)
        return Reply(tuple(self._tokenizer.encode(prompt, verbose=False)), ids, learnt)
