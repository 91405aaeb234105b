"""An answer as Markdown, for a client that shows text alone.

Square brackets are the platform's voice: `[1]` cites, and `[unverified]` and its kind name an outcome.
Those in documents and in the generator's words are escaped, so neither can forge a mark, a link or an image.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote

from selfrag.runtime.describe import words_for
from selfrag.v1.gateway_pb2 import AnswerResponse, Segment, StreamAnswerResponse
from selfrag.v1.passage_pb2 import Citation
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED, OUTCOME_SUPPORTED, Outcome

_SOURCES = "\n\nSources:"
# An underscore between letters is no markup, and is common in file names.
_MARKUP = re.compile(r"[\\\[<`*~]|(?<![^\W_])_|_(?![^\W_])")
_ESCAPE = re.compile(r"\\([\\\[<`*~_])")
_OUTCOMES = "|".join(filter(None, (words_for(Outcome, each) for each in Outcome.values())))
_MARKS = re.compile(rf" (?:\[(?:\d+|{_OUTCOMES})\])+")


@dataclass(frozen=True)
class Link:
    """A web address that supports the prose from code point `start` to `end`."""

    url: str
    title: str
    start: int
    end: int


class Prose:
    """Grows as the parts of an answer arrive."""

    def __init__(self) -> None:
        self.text = ""
        self.links: list[Link] = []
        self._citations: list[Citation] = []

    def write(self, part: StreamAnswerResponse) -> str:
        """Return what the part added to `text`."""
        added = self._ending(part.answer) if part.HasField("answer") else self._sentence(part.segment)
        self.text += added
        return added

    def _sentence(self, segment: Segment) -> str:
        gap, sentence = " " if self.text else "", _escaped(segment.text)
        start = len(self.text) + len(gap)
        for citation in segment.citations:
            link = Link(
                _web_url(citation), citation.title or citation.document_id, start, start + len(sentence)
            )
            if link.url and link not in self.links:
                self.links.append(link)
        parts = [sentence, self._markers(segment.citations), _mark(segment.outcome)]
        return gap + " ".join(filter(None, parts))

    def _ending(self, answer: AnswerResponse) -> str:
        if answer.outcome == OUTCOME_ABSTAINED:
            parts = [_escaped(answer.text), _escaped(answer.abstention.hint), _mark(answer.outcome)]
            return " ".join(filter(None, parts))
        sources = [
            f"\n\n[{number}] {_place(citation)}\n> “{_escaped(citation.quote)}”"
            for number, citation in enumerate(self._citations, 1)
        ]
        return _SOURCES + "".join(sources) if sources else ""

    def _markers(self, citations: Iterable[Citation]) -> str:
        markers = ""
        for citation in citations:
            if citation not in self._citations:
                self._citations.append(citation)
            markers += f"[{self._citations.index(citation) + 1}]"
        return markers


def bare(prose: str) -> str:
    """The sentences of an earlier answer, without what `Prose` added."""
    return _ESCAPE.sub(r"\1", _MARKS.sub("", prose.partition(f"{_SOURCES}\n\n[1] ")[0]))


def _mark(outcome: Outcome.ValueType) -> str:
    return "" if outcome == OUTCOME_SUPPORTED else f"[{words_for(Outcome, outcome)}]"


def _place(citation: Citation) -> str:
    url = _web_url(citation)
    parts = [
        _escaped(citation.document_id),
        f"version {citation.version}",
        _escaped(" > ".join(citation.section)),
        f"page {citation.page}" if citation.page else "",
        f"<{url}>" if url else "",
    ]
    return ", ".join(filter(None, parts))


def _web_url(citation: Citation) -> str:
    on_the_web = citation.url.lower().startswith(("http://", "https://"))
    return quote(citation.url, safe="%/:?#[]@!$&'()*+,;=") if on_the_web else ""


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
