"""Joins an answer's segments, in the same way wherever they are shown."""

from collections.abc import Sequence

from selfrag.v1.gateway_pb2 import Segment


def separator(before: Segment | None, segment: Segment) -> str:
    """A draft keeps its layout. Otherwise a quote is a paragraph of its own, and sentences run on."""
    if segment.HasField("opening"):
        return segment.opening
    if before is None:
        return ""
    return "\n\n" if before.quoted or segment.quoted else " "


def joined(segments: Sequence[Segment]) -> str:
    return "".join(separator(*pair) + pair[1].text for pair in zip([None, *segments], segments, strict=False))
