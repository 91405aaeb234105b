"""Checks reviewers' requests."""

from selfrag import limits
from selfrag.errors import InvalidInputError
from selfrag.v1.events_pb2 import REVIEW_VERDICT_CORRECTED, RequestFilter, Review, ReviewVerdict, Target

_TIMESTAMPS = range(-62_135_596_800, 253_402_300_800)


def check_range(what: str, value: int, maximum: int) -> None:
    if not 0 <= value <= maximum:
        raise InvalidInputError(f"{what} must be from 0 to {maximum:,}, not {value}")


def check_text(what: str, text: str, *, required: bool = False) -> None:
    if required and not text.strip():
        raise InvalidInputError(f"{what} is empty")
    if len(text) > limits.NOTE_CHARACTERS:
        raise InvalidInputError(
            f"{what} has {len(text):,} characters, and the limit is {limits.NOTE_CHARACTERS:,}"
        )


def check_filter(wanted: RequestFilter) -> None:
    if wanted.ByteSize() > limits.NOTE_CHARACTERS:
        raise InvalidInputError(f"the filter is larger than {limits.NOTE_CHARACTERS:,} bytes")
    if not all(
        time.seconds in _TIMESTAMPS and 0 <= time.nanos < 1e9 for time in (wanted.from_time, wanted.to_time)
    ):
        raise InvalidInputError("the filter's times must lie in the years 1 to 9999")
    if wanted.HasField("to_time") and wanted.to_time.ToMicroseconds() < wanted.from_time.ToMicroseconds():
        raise InvalidInputError("the time range ends before it starts")
    if not (0 <= wanted.min_support <= 1 and 0 <= wanted.max_support <= 1):
        raise InvalidInputError("support is from 0 to 1")
    if wanted.document_version and not wanted.document_id:
        raise InvalidInputError("a document version needs its document")
    if "\0" in wanted.model + wanted.collection + wanted.method + wanted.request_id:
        raise InvalidInputError("a model, collection, method or request id cannot hold a NUL")


def check_review(review: Review) -> None:
    if not review.verdict or review.verdict not in ReviewVerdict.values():
        raise InvalidInputError("a review must approve, correct or reject, or withdraw a verdict")
    corrects = review.verdict == REVIEW_VERDICT_CORRECTED
    if review.correction and not corrects:
        raise InvalidInputError("only a review that corrects can have a correction")
    check_text("the correction", review.correction, required=corrects)
    check_text("the note", review.note)


def check_target(target: Target, *, everything: bool) -> None:
    kind = target.WhichOneof("target")
    if not kind or not getattr(target, kind) or (target.everything and not everything):
        raise InvalidInputError("name a request, an end user, a subject or a document")
    check_text("the name", str(getattr(target, kind)))
