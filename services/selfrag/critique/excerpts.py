"""Widens the best sentences into an excerpt of the form that the question calls for. No model runs here.

A sentence is never quoted without its lead-ins, and a list that is asked for is quoted whole and in order.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from selfrag.algorithm.tokens import Form
from selfrag.text.passages import Sentence, sentences
from selfrag.v1.passage_pb2 import Passage

Position = tuple[str, int]
"""A sentence's document and its start there."""


@dataclass(frozen=True)
class Limits:
    words: int
    list_words: int
    least_share: float
    """A further sentence is quoted only with this share of the best one's probability."""


@dataclass(frozen=True)
class Excerpt:
    sentences: Sequence[Sentence]
    """The sentences, in the order in which they were chosen."""
    cut_short: bool


def position(sentence: Sentence) -> Position:
    return sentence.passage.document_id, sentence.start


def word_count(quoted: Iterable[Sentence]) -> int:
    return sum(len(sentence.text.split()) for sentence in quoted)


class Outline:
    """The sentences of some passages, in their documents' order."""

    def __init__(self, passages: Iterable[Passage], without: Container[Position] = ()) -> None:
        """Where two passages overlap, the sentence belongs to the first that is given."""
        found: dict[Position, Sentence] = {}
        for passage in passages:
            for sentence in sentences(passage):
                if position(sentence) not in without:
                    found.setdefault(position(sentence), sentence)
        self._documents: dict[str, list[Sentence]] = defaultdict(list)
        self._places: dict[Position, int] = {}
        for at in sorted(found):
            self._places[at] = len(self._documents[at[0]])
            self._documents[at[0]].append(found[at])

    def document(self, sentence: Sentence) -> list[Sentence]:
        return self._documents[sentence.passage.document_id]

    def block(self, sentence: Sentence) -> list[Sentence]:
        return [other for other in self.section(sentence) if other.block == sentence.block]

    def section(self, sentence: Sentence) -> list[Sentence]:
        return self._run(sentence, depth=0)

    def introduced_by(self, sentence: Sentence) -> list[Sentence]:
        """The list that follows the sentence's block, if there is one."""
        after = (other for other in self.section(sentence) if other.start >= sentence.block.end)
        return list(takewhile(lambda other: other.block.depth > sentence.block.depth, after))

    def lists(self, sentence: Sentence) -> list[list[Sentence]]:
        """The lists that hold the sentence, outermost first."""
        return [self._run(sentence, depth) for depth in range(1, sentence.block.depth + 1)]

    def _run(self, sentence: Sentence, depth: int) -> list[Sentence]:
        """Return the consecutive sentences around this one that are in its section, at least this deep."""

        def belongs(other: Sentence) -> bool:
            return other.block.depth >= depth and other.passage.section == sentence.passage.section

        document, place = self.document(sentence), self._places[position(sentence)]
        before = list(takewhile(belongs, reversed(document[:place])))
        return [*reversed(before), *takewhile(belongs, document[place:])]


def compose(ranked: Mapping[Sentence, float], outline: Outline, form: Form, limits: Limits) -> Excerpt:
    """`ranked` holds the probability that each sentence answers the question, best first."""
    best = next(iter(ranked))
    chosen: dict[Position, Sentence] = {}
    cut_short = False

    def new(unit: Iterable[Sentence]) -> dict[Position, Sentence]:
        needed = (part for sentence in unit for part in (*sentence.lead_ins, sentence))
        return {position(part): part for part in needed if position(part) not in chosen}

    if form is Form.LIST and (items := _list_at(best, outline, limits.list_words)):
        kept = _first_items(items, limits.list_words)
        chosen, cut_short = new([*kept, best] if not best.block.depth else kept), len(kept) < len(items)

    anchors = [sentence for sentence, share in ranked.items() if share >= limits.least_share * ranked[best]]
    for anchor in _key_sentences(ranked, outline) if form is Form.SUMMARY else anchors:
        room = limits.words - word_count(chosen.values())
        units = map(new, _units(anchor, outline, form, limits.words))
        # The best sentence is quoted even if it alone is over the limit.
        chosen |= next(
            (unit for unit in units if word_count(unit.values()) <= room), {} if chosen else new([anchor])
        )
    return Excerpt(list(chosen.values()), cut_short)


def _units(anchor: Sentence, outline: Outline, form: Form, words: int) -> Iterator[list[Sentence]]:
    """Yield what could be quoted for a sentence, the widest first."""
    block, items = outline.block(anchor), outline.introduced_by(anchor)
    announces = items and block[-1].start == anchor.start
    if form is Form.LIST:
        # A section without a list may describe a procedure in prose. Prose beside a list is seldom a step.
        if not any(sentence.block.depth for sentence in outline.section(anchor)):
            yield outline.section(anchor)
        yield [*block, *items]
        yield from outline.lists(anchor)
    if announces:
        yield [anchor, *items]
    if form not in (Form.FACT, Form.SUMMARY) and word_count(block) <= words / 2:
        yield block
    # A lead-in such as "You need:" says nothing without at least the start of its list.
    yield [anchor, *items[:1]] if announces else [anchor]


def _list_at(sentence: Sentence, outline: Outline, words: int) -> list[Sentence]:
    """The list that a sentence introduces, or else the outermost that holds it and fits."""
    lists = [found for found in (outline.introduced_by(sentence), *outline.lists(sentence)) if found]
    fitting = [found for found in lists if word_count(found) <= words]
    # The rows of a long table are looked up one by one, and are not read from the top.
    too_long = [found for found in reversed(lists) if found[0].block.kind != "row"]
    return next(iter([*fitting, *too_long]), [])


def _first_items(items: Sequence[Sentence], words: int) -> list[Sentence]:
    """As many whole items as fit, and at least one."""
    kept: list[Sentence] = []
    for block in dict.fromkeys(sentence.block for sentence in items):
        item = [sentence for sentence in items if sentence.block == block]
        if kept and word_count([*kept, *item]) > words:
            break
        kept += item
    return kept


def _key_sentences(ranked: Mapping[Sentence, float], outline: Outline) -> list[Sentence]:
    """For a summary: the best sentence, the opening of each block near it, and then the rest."""
    best = next(iter(ranked))
    document = outline.document(best)
    shares = {sentence.passage.id: 0.0 for sentence in document}
    for sentence, share in ranked.items():
        if sentence.passage.id in shares:
            shares[sentence.passage.id] = max(shares[sentence.passage.id], share)
    return sorted(
        document, key=lambda s: (not shares[s.passage.id], s.start != s.block.start, -shares[s.passage.id])
    )
