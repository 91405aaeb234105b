"""Cutting a parsed document into passages that fit the embedder's window."""

import math
import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, partial
from itertools import zip_longest

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats import Parsed
from selfrag.text.sentences import split_sentences
from selfrag.text.structure import Block, lead_in, parents

# Bounds in UTF-8 bytes hold for any tokenizer, since a token covers at least a byte.
_HEADING_BYTES = 180
_HEADING_PART_BYTES = 80
# WordPiece counts an endless word as one unknown token, so tokens alone do not bound a chunk.
_MAX_CHARACTERS_PER_TOKEN = 32

_Span = tuple[int, int]


@dataclass(frozen=True)
class Chunk:
    """A span of the stored text, in code points, within one section and one page."""

    start: int
    end: int
    section: tuple[str, ...]
    page: int | None
    blocks: tuple[Block, ...] = ()
    """Cut to the chunk's span."""
    lead_ins: tuple[Block, ...] = ()
    """The sentences before the chunk that introduce the list in which it starts, outermost first."""


def heading(title: str, section: Sequence[str]) -> str:
    """Join the title and the section path. A long path loses its outermost headings first."""
    parts = [_clip(part) for part in (title, *section) if part.strip()]
    if len(parts) > 1 and parts[0].casefold() == parts[1].casefold():
        del parts[1]
    while len(" > ".join(parts).encode()) > _HEADING_BYTES:
        del parts[1]
    return " > ".join(parts)


def embedding_text(title: str, text: str, piece: Chunk) -> str:
    """What is embedded for a chunk of `text`: its headings and lead-ins, if it has any, above its words."""
    lead_ins = (text[block.start : block.end] for block in piece.lead_ins)
    prefix, words = heading(title, [*piece.section, *lead_ins]), text[piece.start : piece.end]
    return f"{prefix}\n{words}" if prefix else words


def chunk(parsed: Parsed, title: str, count_tokens: Callable[[str], int], max_tokens: int) -> list[Chunk]:
    """Cut a document so that each chunk's `embedding_text` has at most `max_tokens` tokens.

    Raises InvalidInputError if the window cannot hold a heading and one character, which takes
    a window of under about 190 tokens and a heading that fills it.
    """
    text, starts, above = parsed.text, [block.start for block in parsed.blocks], list(parents(parsed.blocks))
    lead_in_of = cache(partial(lead_in, text))

    def piece(start: int, end: int) -> Chunk:
        first, last = bisect_right(starts, start) - 1, bisect_left(starts, end)
        inside = (
            replace(b, start=max(b.start, start), end=min(b.end, end)) for b in parsed.blocks[first:last]
        )
        lead_ins = (
            Block(*lead_in_of(parent), kind=parent.kind, depth=parent.depth) for parent in above[first]
        )
        opening = parsed.blocks[first]
        return Chunk(start, end, opening.section, opening.page, tuple(inside), tuple(lead_ins))

    def tokens(start: int, end: int) -> int:
        return count_tokens(embedding_text(title, text, piece(start, end)))

    return [
        piece(start, end)
        for run in _runs(parsed.blocks)
        for start, end in _Packer(text, run, tokens, max_tokens).pack(run[0].start, run[-1].end, _Unit.GROUP)
    ]


def _clip(part: str) -> str:
    encoded = " ".join(part[: 4 * _HEADING_PART_BYTES].split()).encode(errors="replace")
    return encoded[:_HEADING_PART_BYTES].decode(errors="ignore").rstrip()


def _runs(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """The stretches of blocks that may share a chunk."""
    run: list[Block] = []
    for block, following in zip_longest(blocks, blocks[1:]):
        if run and (block.kind == "heading" or (block.section, block.page) != (run[0].section, run[0].page)):
            yield run
            run = []
        if block.kind != "heading":
            run.append(block)
        elif not _is_under(following, block):
            # No chunk's section would carry these words, so they could never be found.
            yield [block]
    if run:
        yield run


def _is_under(block: Block | None, head: Block) -> bool:
    if block is None:
        return False
    path = block.section[:-1] if block.kind == "heading" else block.section
    return path[: len(head.section)] == head.section


class _Unit(IntEnum):
    """The units that a chunk may end between, in order of preference."""

    GROUP = 0  # A paragraph with the list or table that it introduces.
    BLOCK = 1
    SENTENCE = 2
    WORD = 3
    CHARACTER = 4


@dataclass(frozen=True)
class _Packer:
    """Packs one run. Token counts do not add up across joins, so each chunk is counted whole."""

    text: str
    blocks: Sequence[Block]
    count_tokens: Callable[[int, int], int]
    """Counts the tokens that would be embedded for a span."""
    max_tokens: int

    def pack(self, start: int, end: int, unit: _Unit) -> Iterator[_Span]:
        starts, ends = self._units(start, end, unit)
        first = fresh = 0  # They differ when a chunk repeats the sentence before it.
        while fresh < len(starts):
            last = self._last_that_fits(starts[first], ends, fresh)
            if last is not None:
                if unit is not _Unit.GROUP:
                    last = self._balance(starts, ends, first, fresh, last, unit)
                yield starts[first], ends[last]
                fresh = last + 1
                first = last if unit is _Unit.SENTENCE and last > first else fresh
            elif first < fresh:
                first = fresh
            elif unit is _Unit.CHARACTER:
                raise InvalidInputError(
                    f"the title and headings fill the embedder's window of {self.max_tokens} tokens; "
                    "shorten them or use an embedder with a longer window"
                )
            else:
                yield from self.pack(starts[fresh], ends[fresh], _Unit(unit + 1))
                first = fresh = fresh + 1

    def _fits(self, start: int, end: int) -> bool:
        return (
            end - start <= self.max_tokens * _MAX_CHARACTERS_PER_TOKEN
            and self.count_tokens(start, end) <= self.max_tokens
        )

    def _last_that_fits(self, start: int, ends: Sequence[int], index: int) -> int | None:
        """The last unit, from `index` on, at which a chunk that begins at `start` can end."""
        # Starting at a typical chunk's length saves most of the counting.
        probe = bisect_left(ends, start + 4 * self.max_tokens, index, len(ends) - 1)
        good, bad, step = index - 1, len(ends), max(1, (probe - index) // 4)
        while bad - good > 1:
            if self._fits(start, ends[probe]):
                good = probe
            else:
                bad = probe
            probe = min(good + step, bad - 1) if bad == len(ends) else (good + bad) // 2
            step *= 2
        return good if good >= index else None

    def _balance(
        self, starts: Sequence[int], ends: Sequence[int], first: int, fresh: int, last: int, unit: _Unit
    ) -> int:
        """Move the end of a full chunk back, so that the remaining chunks are about equally long."""
        if last in (fresh, len(ends) - 1) or not self._fits(starts[last + 1], ends[last + 1]):
            return last
        start = starts[first]
        room, left = ends[last] - start, ends[-1] - start
        overlap = room // (last - first + 1) if unit is _Unit.SENTENCE else 0
        pieces = math.ceil((left - overlap) / (room - overlap))
        target = start + overlap + (left - overlap) / pieces
        after = bisect_left(ends, target, fresh, last)
        best = min(after, max(fresh, after - 1), key=lambda index: abs(ends[index] - target))
        return best if best == last or self._fits(start, ends[best]) else last

    def _units(self, start: int, end: int, unit: _Unit) -> tuple[Sequence[int], Sequence[int]]:
        spans: Iterable[_Span]
        match unit:
            case _Unit.GROUP:
                spans = _groups(self.blocks)
            case _Unit.BLOCK:
                low, high = (bisect_left(self.blocks, at, key=lambda b: b.start) for at in (start, end))
                spans = ((block.start, block.end) for block in self.blocks[low:high])
            case _Unit.SENTENCE:
                spans = ((start + a, start + b) for a, b in split_sentences(self.text[start:end]))
            case _Unit.WORD:
                spans = (word.span() for word in re.compile(r"\S+").finditer(self.text, start, end))
            case _Unit.CHARACTER:
                return range(start, end), range(start + 1, end + 1)
        edges = array("q", (edge for span in spans for edge in span))
        return edges[::2], edges[1::2]


def _groups(blocks: Sequence[Block]) -> Iterator[_Span]:
    start, end = blocks[0].start, blocks[0].end
    for block in blocks[1:]:
        if not block.depth:
            yield start, end
            start = block.start
        end = block.end
    yield start, end
