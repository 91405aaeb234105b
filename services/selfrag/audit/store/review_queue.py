"""Which answers wait for a reviewer."""

import sqlalchemy as sa

from selfrag.audit.store.tables import requests
from selfrag.runtime.settings import AuditSettings
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.events_pb2 import REVIEW_VERDICT_APPROVED
from selfrag.v1.gateway_pb2 import RATING_UNHELPFUL

_column = requests.c
_PREFIX_DIGITS = 6


def needs_review(settings: AuditSettings) -> sa.ColumnElement[bool]:
    unhelpful = _column.rating == RATING_UNHELPFUL
    doubtful = sa.or_(
        _column.confidence < settings.review_below_confidence,
        _column.support < settings.review_below,
        # An answer whose documents disagree is partially supported.
        _column.outcome == trace.OUTCOME_PARTIALLY_SUPPORTED,
        (_column.outcome == trace.OUTCOME_UNVERIFIED) & ~_column.prewritten,
        unhelpful,
    )
    disputed = (
        unhelpful
        & (_column.review == REVIEW_VERDICT_APPROVED)
        & (_column.complaint_sequence > _column.review_sequence)
    )
    return ~_column.erased & (disputed | ((_column.review == 0) & (doubtful | in_sample(settings))))


def in_sample(settings: AuditSettings) -> sa.ColumnElement[bool]:
    """Request ids are random hexadecimal, so those below a bound are a fair sample that needs no storing."""
    answered = _column.outcome.not_in((trace.OUTCOME_UNSPECIFIED, trace.OUTCOME_ABSTAINED))
    bound = round(settings.review_sample * 16**_PREFIX_DIGITS)
    if bound == 16**_PREFIX_DIGITS:
        return answered
    return answered & (sa.func.substr(_column.id, 1, _PREFIX_DIGITS) < f"{bound:0{_PREFIX_DIGITS}x}")
