"""Reading a passage: its heading, its sentences, and citations of them."""

from dataclasses import dataclass

from selfrag.core.sentences import split_sentences
from selfrag.v1.passage_pb2 import Citation, Passage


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


def headed(passage: Passage, text: str | None = None) -> str:
    """The passage, or some `text` of it, under its title and headings, which say what it is about."""
    heading = " > ".join(dict.fromkeys(part[:200] for part in (passage.title, *passage.section) if part))
    return "\n".join(filter(None, [heading, passage.text if text is None else text]))
