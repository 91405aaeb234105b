"""Joins and labels an answer's segments, so that every frontend shows them alike."""

from collections.abc import Sequence

from selfrag.v1.gateway_pb2 import GAP_KIND_CONFLICT, GAP_KIND_UNANSWERED_PART, AnswerResponse, Segment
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


def confidence_label(answer: AnswerResponse) -> str:
    """The confidence in words, if there is one.

    An answer that lacks a part has confidence 0, which a reader would take to mean that the rest is wrong.
    """
    if any(gap.kind == GAP_KIND_UNANSWERED_PART for gap in answer.gaps):
        return "incomplete"
    if any(gap.kind == GAP_KIND_CONFLICT for gap in answer.gaps):
        return "sources disagree"
    return f"confidence {answer.confidence:.2f}" if answer.HasField("confidence") else ""
