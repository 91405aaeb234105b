"""The numbered sources under an answer that is shown as text."""

from collections.abc import Hashable
from dataclasses import dataclass

from selfrag.text.passages import cite
from selfrag.v1.gateway_pb2 import Abstention, Segment
from selfrag.v1.passage_pb2 import Citation, Passage

_NEAREST_CHARACTERS = 600


@dataclass(frozen=True)
class Source:
    citation: Citation
    words: str
    """The text to show. It is empty if the answer already quotes it, or if it was erased."""
    lead_ins: tuple[str, ...]
    in_answer: bool = False


class Sources:
    """Numbers sources in order of first use. A quote's citations in one section and page share a number."""

    def __init__(self) -> None:
        self._sources: dict[Hashable, Source] = {}

    @property
    def listed(self) -> list[Source]:
        return list(self._sources.values())

    def markers(self, segment: Segment) -> str:
        """Add a segment's sources, and return their numbers as in "[1][2]"."""
        keys = dict.fromkeys(self._add(segment, citation) for citation in segment.citations)
        return "".join(f"[{list(self._sources).index(key) + 1}]" for key in keys)

    def _add(self, segment: Segment, citation: Citation) -> Hashable:
        key: Hashable
        if segment.quoted:
            key = citation.document_id, citation.version, tuple(citation.section), citation.page
            unseen = tuple(lead_in for lead_in in citation.lead_ins if lead_in not in segment.text)
            source = Source(citation, "", unseen, in_answer=True)
        else:
            key = citation.document_id, citation.version, citation.start, citation.end
            source = Source(citation, _compact(citation.quote), tuple(citation.lead_ins))
        self._sources.setdefault(key, source)
        return key


def citation_notes(source: Citation | Passage) -> list[str]:
    """What a reader needs to find a source and to weigh it."""
    notes = {
        f"page {source.page}": source.page,
        "read by OCR": source.ocr,
        f"effective {source.effective_from}": source.effective_from,
        f"until {source.effective_until}": source.effective_until,
    }
    return [note for note, applies in notes.items() if applies]


def nearest(abstention: Abstention) -> list[Source]:
    citations = map(as_citation, abstention.nearest)
    return [
        Source(citation, _opening(_compact(citation.quote)), tuple(citation.lead_ins))
        for citation in citations
    ]


def as_citation(passage: Passage) -> Citation:
    return cite(passage, passage.start, passage.text, [lead_in.text for lead_in in passage.lead_ins])


def _compact(text: str) -> str:
    return "\n".join(line.strip() for line in text.splitlines() if line.strip())


def _opening(text: str) -> str:
    if len(text) <= _NEAREST_CHARACTERS:
        return text
    return text[:_NEAREST_CHARACTERS].rsplit(maxsplit=1)[0] + " …"
