"""Reading a passage: its heading, its sentences, and citations of them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from selfrag.text.sentences import split_sentences
from selfrag.text.structure import Block, Kind, parents, plain_blocks
from selfrag.text.words import stems
from selfrag.v1 import passage_pb2
from selfrag.v1.passage_pb2 import Citation, Passage

_PUNCTUATED = re.compile(r"""[.!?:;,…。！？：]["'”’»)\]」』）]*\Z""")
_KINDS: dict[str, Kind] = {"heading": "heading", "item": "item", "row": "row"}


@dataclass(frozen=True, eq=False)
class Sentence:
    passage: Passage
    start: int
    """The offset in the document's text."""
    text: str
    block: Block
    lead_ins: tuple["Sentence", ...] = ()
    """For a sentence of a list or table: those that introduce it, outermost first."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def introduced(self) -> str:
        """Return the sentence with its lead-ins in front. Without them, a list item may mean the opposite."""
        return " ".join([*(punctuated(lead_in.text, ":") for lead_in in self.lead_ins), self.text])

    def is_within(self, citations: Iterable[Citation]) -> bool:
        document_id = self.passage.document_id
        return any(c.document_id == document_id and c.start <= self.start < c.end for c in citations)

    def cite(self) -> Citation:
        return cite(self.passage, self.start, self.text, [lead_in.text for lead_in in self.lead_ins])


def cite(passage: Passage, start: int, quote: str, lead_ins: Iterable[str] = ()) -> Citation:
    return Citation(
        document_id=passage.document_id,
        version=passage.version,
        start=start,
        end=start + len(quote),
        quote=quote,
        title=passage.title,
        section=passage.section,
        page=passage.page,
        url=passage.url,
        metadata=passage.metadata,
        passage_id=passage.id,
        lead_ins=lead_ins,
        effective_from=passage.effective_from,
        effective_until=passage.effective_until,
        ocr=passage.ocr,
    )


def sentences(passage: Passage) -> list[Sentence]:
    """Return the passage's own sentences, each with its lead-ins. A table row counts as one sentence."""
    outside = list(_lead_ins(passage))
    blocks = [*(lead_in.block for lead_in in outside), *_blocks(passage)]
    last_of = {lead_in.block: lead_in for lead_in in outside}
    found = []
    for block, above in list(zip(blocks, parents(blocks), strict=True))[len(outside) :]:
        text = passage.text[block.start - passage.start : block.end - passage.start]
        lead_ins = tuple(last_of[parent] for parent in above if parent in last_of)
        for start, end in [(0, len(text))] if block.kind == "row" and text.strip() else split_sentences(text):
            found.append(Sentence(passage, block.start + start, text[start:end], block, lead_ins))
            last_of[block] = found[-1]
    return found


def _lead_ins(passage: Passage) -> Iterator[Sentence]:
    outer: tuple[Sentence, ...] = ()
    for lead_in in passage.lead_ins:
        outer += (Sentence(passage, lead_in.start, lead_in.text, _block(lead_in), outer),)
        yield outer[-1]


def _blocks(passage: Passage) -> list[Block]:
    if passage.blocks:
        return list(map(_block, passage.blocks))
    shift = passage.start
    return [replace(b, start=b.start + shift, end=b.end + shift) for b in plain_blocks(passage.text)]


def _block(block: passage_pb2.Block) -> Block:
    return Block(block.start, block.end, kind=_KINDS.get(block.kind, "paragraph"), depth=block.depth)


def sentences_by_overlap(question: str, passage: Passage) -> list[Sentence]:
    """Sort the sentences by the total length of the word stems that they share with the question."""
    question_stems = stems(question)
    return sorted(
        sentences(passage), key=lambda sentence: -sum(map(len, question_stems & stems(sentence.text)))
    )


def with_heading(passage: Passage, text: str | None = None) -> str:
    """The passage, or some `text` of it, under its title and headings, which say what it is about.

    Without the colon, a model that cannot see line breaks would run the title into the first words.
    """
    return ":\n".join(_parts(passage, text))


def as_paragraph(passage: Passage) -> str:
    """The passage as a Self-RAG checkpoint was trained to read it."""
    return "\n".join(_parts(passage, None))


def heading(passage: Passage) -> str:
    return " > ".join(
        dict.fromkeys(part[:200] for part in (passage.folder, passage.title, *passage.section) if part)
    )


def body(text: str) -> str:
    return join_punctuated(text.split("\n\n"), "\n\n")


def _parts(passage: Passage, text: str | None) -> list[str]:
    if text is None:
        text = "\n\n".join([*(punctuated(lead_in.text, ":") for lead_in in passage.lead_ins), passage.text])
    return list(filter(None, [heading(passage), body(text)]))


def join_punctuated(parts: list[str], separator: str) -> str:
    """Join table rows, list items and the like, with a full stop after each that has none.

    Many tokenizers drop line breaks, and a model then takes a row's value for that of the next row.
    """
    if len(parts) > 1:
        parts = [punctuated(part) for part in parts if part.strip()]
    return separator.join(parts)


def punctuated(text: str, mark: str = ".") -> str:
    text = text.rstrip()
    return text if _PUNCTUATED.search(text[-8:]) else text + mark
