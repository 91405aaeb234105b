"""Reading a passage: its heading, its sentences, and citations of them."""

import re
from dataclasses import dataclass

from selfrag.core.sentences import split_sentences
from selfrag.core.words import stems
from selfrag.v1.passage_pb2 import Citation, Passage

_PUNCTUATED = re.compile(r"""[.!?:;,…。！？：]["'”’»)\]」』）]*\Z""")


@dataclass(frozen=True, eq=False)
class Sentence:
    passage: Passage
    start: int
    """In the passage's text."""
    text: str

    def cite(self) -> Citation:
        passage = self.passage
        return Citation(
            document_id=passage.document_id,
            version=passage.version,
            start=passage.start + self.start,
            end=passage.start + self.start + len(self.text),
            quote=self.text,
            title=passage.title,
            section=passage.section,
            page=passage.page,
            url=passage.url,
            metadata=passage.metadata,
            passage_id=passage.id,
        )


def sentences(passage: Passage) -> list[Sentence]:
    text = passage.text
    return [Sentence(passage, start, text[start:end]) for start, end in split_sentences(text)]


def closest_first(question: str, passage: Passage) -> list[Sentence]:
    """The sentences, by how many letters' worth of words they share with the question."""
    asked = stems(question)
    return sorted(sentences(passage), key=lambda each: -sum(map(len, asked & stems(each.text))))


def headed(passage: Passage, text: str | None = None) -> str:
    """The passage, or some `text` of it, under its title and headings, which say what it is about.

    Without the colon, a model that cannot see line breaks would run the title into the first words.
    """
    return ":\n".join(_parts(passage, text))


def as_paragraph(passage: Passage) -> str:
    """The passage as a Self-RAG checkpoint was trained to read it."""
    return "\n".join(_parts(passage, None))


def heading(passage: Passage) -> str:
    return " > ".join(dict.fromkeys(part[:200] for part in (passage.title, *passage.section) if part))


def body(text: str) -> str:
    return kept_apart(text.split("\n\n"), "\n\n")


def _parts(passage: Passage, text: str | None) -> list[str]:
    return list(filter(None, [heading(passage), body(passage.text if text is None else text)]))


def kept_apart(parts: list[str], separator: str) -> str:
    """Join table rows, list items and the like, with a full stop after each that has none.

    Many tokenizers drop line breaks, and a model then takes a row's value for that of the next row.
    """
    if len(parts) > 1:
        parts = [punctuated(part) for part in parts if part.strip()]
    return separator.join(parts)


def punctuated(text: str) -> str:
    text = text.rstrip()
    return text if _PUNCTUATED.search(text[-8:]) else f"{text}."
