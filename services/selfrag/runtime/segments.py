"""Joins an answer's segments, in the same way wherever they are shown."""

from collections.abc import Sequence
from itertools import pairwise

from selfrag.v1.gateway_pb2 import Segment


def separator(before: Segment | None, segment: Segment) -> str:
    """A quote is a paragraph of its own, and written sentences run on."""
    if before is None:
        return ""
    return "\n\n" if before.quoted or segment.quoted else " "


def joined(segments: Sequence[Segment]) -> str:
    rest = (separator(before, segment) + segment.text for before, segment in pairwise(segments))
    return "".join([*(first.text for first in segments[:1]), *rest])
