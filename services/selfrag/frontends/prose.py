"""An answer as Markdown, for a client that can show only text.

Only selfrag writes square brackets: `[1]` is a citation, and marks such as `[unverified]` name an outcome.
Brackets in documents and generated text are escaped, so neither can forge a mark, a link or an image.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from selfrag.frontends.sources import Source, Sources, citation_notes, nearest
from selfrag.record.describe import words_for
from selfrag.text.answers import confidence_label, review_notice, separator
from selfrag.v1.gateway_pb2 import AnswerResponse, Segment, StreamAnswerResponse
from selfrag.v1.passage_pb2 import Citation
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED, OUTCOME_SUPPORTED, Outcome

_SOURCES, _NEAREST = "Sources:", "Nearest passages:"
# An underscore between letters is not markup, and is common in file names.
_MARKUP = re.compile(r"[\\\[<`*~]|(?<![^\W_])_|_(?![^\W_])")
_FENCED = re.compile(r"```\w*\n[^`]*\n[ \t]*```")
_DRAFT_MARKUP = re.compile(r"(?P<code>`[^`\n|]+`(?!`))|[\\\[<`~]")
_ESCAPE = re.compile(r"\\([\\\[<`*~_])")
_OUTCOMES = "|".join(filter(None, (words_for(Outcome, outcome) for outcome in Outcome.values())))
_MARKS = re.compile(rf" (?:\[(?:\d+|quoted|reviewed|{_OUTCOMES})\])+")
_ENDING = re.compile(
    rf"\n\n(?:\[(?:confidence [\d.]+|incomplete|Corrected by .+)\]|(?:{_SOURCES}|{_NEAREST})\n\n\[1\] )"
)
_BLOCK_QUOTE = re.compile(r"^> ?(.*?)(?:  )?$", re.MULTILINE)


@dataclass(frozen=True)
class Link:
    """A web address that supports the prose from code point `start` to `end`."""

    url: str
    title: str
    start: int
    end: int


class Prose:
    """Builds the Markdown as the parts of a streamed answer arrive."""

    def __init__(self) -> None:
        self.text = ""
        self.links: list[Link] = []
        self._sources = Sources()
        self._last: Segment | None = None

    def write(self, part: StreamAnswerResponse) -> str:
        """Return what the part added to `text`."""
        added = self._ending(part.answer) if part.HasField("answer") else self._segment(part.segment)
        self.text += added
        return added

    def _segment(self, segment: Segment) -> str:
        gap, self._last = separator(self._last, segment), segment
        words = _words(segment)
        start = len(self.text) + len(gap)
        for citation in segment.citations:
            link = Link(_web_url(citation), citation.title or citation.document_id, start, start + len(words))
            if link.url and link not in self.links:
                self.links.append(link)
        marks = " ".join(filter(None, [self._sources.markers(segment), _mark(segment)]))
        if not marks:
            return gap + words
        if words.startswith("|") and words.endswith("|"):
            return f"{gap}{words[:-1]}{marks} |"  # A table would hide marks after its last cell.
        return gap + words + ("\n" if "\n" in words and not segment.quoted else " ") + marks

    def _ending(self, answer: AnswerResponse) -> str:
        if answer.outcome == OUTCOME_ABSTAINED:
            text = _escaped(f"{answer.text} {answer.abstention.hint}")
            return "\n\n".join([f"{text} [abstained]", *_source_list(_NEAREST, nearest(answer.abstention))])
        paragraphs = [_escaped(gap.notice) for gap in answer.gaps]
        if words := _escaped(review_notice(answer)) or confidence_label(answer):
            paragraphs.append(f"[{words}]")
        paragraphs += _source_list(_SOURCES, self._sources.listed)
        return "".join(f"\n\n{paragraph}" for paragraph in paragraphs)


def strip_markup(prose: str) -> str:
    """The words of an earlier answer, without what `Prose` added."""
    text = _BLOCK_QUOTE.sub(r"\1", _ENDING.split(prose, maxsplit=1)[0])
    return _ESCAPE.sub(r"\1", _MARKS.sub("", text))


def _words(segment: Segment) -> str:
    if not segment.HasField("opening"):
        return _block_quote(segment.text.splitlines()) if segment.quoted else _escaped(segment.text)
    if segment.quoted:
        return f"“{_escaped(segment.text)}”"
    # A draft keeps its emphasis, and its code if the fence is closed. Links, images and HTML are escaped.
    if _FENCED.fullmatch(segment.text):
        return segment.text
    return _DRAFT_MARKUP.sub(lambda found: found[0] if found["code"] else "\\" + found[0], segment.text)


def _mark(segment: Segment) -> str:
    if segment.quoted:
        return "[quoted]"
    if segment.reviewed:
        return "[reviewed]"
    unmarked = segment.reply or segment.framing or segment.outcome == OUTCOME_SUPPORTED
    return "" if unmarked else f"[{words_for(Outcome, segment.outcome)}]"


def _source_list(heading: str, sources: Sequence[Source]) -> list[str]:
    paragraphs = [heading] if sources else []
    for number, source in enumerate(sources, 1):
        lines = [*source.lead_ins, *(f"“{source.words}”".splitlines() if source.words else [])]
        paragraphs.append(f"[{number}] {_location(source.citation)}\n{_block_quote(lines)}".rstrip())
    return paragraphs


def _block_quote(lines: Iterable[str]) -> str:
    """Prefix every line, so that none can pass for selfrag's own text. Two spaces keep a line break."""
    indented = [" " * (len(line) - len(line.lstrip(" "))) + _escaped(line) for line in lines]
    return "\n".join(
        f"> {line}".rstrip() + ("  " if line.strip() and following.strip() else "")
        for line, following in zip(indented, [*indented[1:], ""], strict=False)
    )


def _location(citation: Citation) -> str:
    url = _web_url(citation)
    parts = [
        _escaped(citation.document_id),
        f"version {citation.version}",
        _escaped(" > ".join(citation.section)),
        *citation_notes(citation),
        f"<{url}>" if url else "",
    ]
    return ", ".join(filter(None, parts))


def _web_url(citation: Citation) -> str:
    on_the_web = citation.url.lower().startswith(("http://", "https://"))
    return quote(citation.url, safe="%/:?#[]@!$&'()*+,;=") if on_the_web else ""


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
