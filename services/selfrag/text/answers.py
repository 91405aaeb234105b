"""Joins and labels an answer's segments, so that every frontend shows them alike."""

from collections.abc import Sequence

from selfrag.text.words import words
from selfrag.v1.gateway_pb2 import GAP_KIND_CONFLICT, GAP_KIND_UNANSWERED_PART, AnswerResponse, Segment
from selfrag.v1.passage_pb2 import Citation
from selfrag.v1.reflection_pb2 import GROUP_IS_SUP


def separator(before: Segment | None, segment: Segment) -> str:
    """Return what goes before a segment: a draft's own spacing, a blank line beside a quote, or a space."""
    if segment.HasField("opening"):
        return segment.opening
    if before is None:
        return ""
    return "\n\n" if before.quoted or segment.quoted else " "


def join_segments(segments: Sequence[Segment]) -> str:
    return "".join(separator(*pair) + pair[1].text for pair in zip([None, *segments], segments, strict=False))


def is_quoted(segment: Segment) -> bool:
    """Loop version 1 did not record `quoted`. In its records, a quote has support 1 and no IsSup token."""
    judged = any(reflection.group == GROUP_IS_SUP for reflection in segment.reflections)
    return segment.quoted or (segment.support == 1 and not judged)


def is_all_quoted(answer: AnswerResponse) -> bool:
    return bool(answer.segments) and all(map(is_quoted, answer.segments))


def is_reply(answer: AnswerResponse) -> bool:
    return any(segment.reply for segment in answer.segments)


def citations_of(answer: AnswerResponse) -> list[Citation]:
    cited = (citation for segment in answer.segments for citation in segment.citations)
    return list({(c.document_id, c.version, c.start, c.end): c for c in cited}.values())


def repeats(text: str, answer: AnswerResponse) -> bool:
    """Whether the text holds a segment of the answer word for word, or is a part of one.

    A short fact and the quote that states it are thus the same answer.
    """
    ours = _spaced(text)
    theirs = (_spaced(segment.text) for segment in answer.segments if not segment.framing)
    return any(ours in said or said in ours for said in theirs)


def _spaced(text: str) -> str:
    return f" {' '.join(words(text))} "


def review_notice(answer: AnswerResponse) -> str:
    """Who corrected the answer and when, or "" if it is no correction."""
    if not answer.HasField("reviewed"):
        return ""
    review = answer.reviewed
    return f"Corrected by {review.reviewer or 'a reviewer'} on {review.time.ToDatetime():%Y-%m-%d}."


def confidence_label(answer: AnswerResponse) -> str:
    """The confidence in words, if there is one.

    An answer that lacks a part has confidence 0, which a reader would take to mean that the rest is wrong.
    """
    if any(gap.kind == GAP_KIND_UNANSWERED_PART for gap in answer.gaps):
        return "incomplete"
    if any(gap.kind == GAP_KIND_CONFLICT for gap in answer.gaps):
        return "sources disagree"
    return f"confidence {answer.confidence:.2f}" if answer.HasField("confidence") else ""
