"""The search form, read as a `RequestFilter`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlencode

from starlette.datastructures import QueryParams

from selfrag.errors import InvalidInputError
from selfrag.frontends.times import parse_time
from selfrag.record.describe import words_for
from selfrag.v1.events_pb2 import REVIEW_VERDICT_WITHDRAWN, RequestFilter, ReviewVerdict
from selfrag.v1.gateway_pb2 import RATING_HELPFUL, RATING_UNHELPFUL, RATING_UNSPECIFIED
from selfrag.v1.trace_pb2 import OUTCOME_INFERRED, OUTCOME_UNSPECIFIED, Outcome

T = TypeVar("T")

# A sentence can have the outcome `inferred`, but a whole request cannot.
_NOT_OFFERED = (OUTCOME_UNSPECIFIED, OUTCOME_INFERRED)
OUTCOMES = {words_for(Outcome, value): value for value in Outcome.values() if value not in _NOT_OFFERED}
# The default is questions only. Opening a source is recorded too, and those calls would outnumber them.
CALLS = {
    "": "Questions",
    "Verify": "Verifications",
    "Search": "Searches",
    "GetDocument": "Document reads",
    "UpsertDocuments": "Document uploads",
    "DeleteDocuments": "Document deletions",
    "Reindex": "Re-indexing",
    "all": "Every call",
}

RATINGS = {"helpful": RATING_HELPFUL, "unhelpful": RATING_UNHELPFUL}
VERDICTS = {
    words_for(ReviewVerdict, value) or "not reviewed": value
    for value in ReviewVerdict.values()
    if value != REVIEW_VERDICT_WITHDRAWN
}

# Pages show scores to two decimals, so a bound also takes in the scores that are shown as it.
_ROUNDING = 0.005
_TEXTS = {
    "user": "end_user",
    "subject": "subject",
    "model": "model",
    "collection": "collection",
    "document": "document_id",
    "request": "request_id",
}
_NAMES = {
    *_TEXTS,
    "from",
    "to",
    "label",
    "outcome",
    "min_support",
    "max_support",
    "version",
    "call",
    "rating",
    "verdict",
}


def read_filter(fields: QueryParams) -> RequestFilter:
    # A misspelt name would widen the search, and with it an export, unnoticed.
    if unknown := sorted(set(fields) - _NAMES - {"page"}):
        raise InvalidInputError(f"there is no filter {unknown[0][:40]!r}")
    given = {name: value.strip() for name, value in fields.items() if value.strip()}
    call = given.get("call", "")
    if call not in CALLS:
        raise InvalidInputError(f"there is no kind of call {call[:40]!r}")
    where = RequestFilter(
        method="" if call == "all" else call or "Answer",
        outcome=_choice(given, "outcome", OUTCOMES) or OUTCOME_UNSPECIFIED,
        rating=_choice(given, "rating", RATINGS) or RATING_UNSPECIFIED,
        review=_choice(given, "verdict", VERDICTS),
        labels=_labels(fields.getlist("label")),
        document_version=_version(given["version"]) if "version" in given else 0,
        min_support=_support(given.get("min_support"), -_ROUNDING),
        max_support=_support(given.get("max_support"), _ROUNDING),
    )
    for name, field in _TEXTS.items():
        setattr(where, field, given.get(name, ""))
    if "from" in given:
        where.from_time.FromDatetime(parse_time(given["from"]))
    if "to" in given:
        where.to_time.FromDatetime(parse_time(given["to"], end_of_day=True))
    return where


def filter_query(fields: QueryParams) -> str:
    """Encode the filter as a query string, for a link."""
    return urlencode([(name, value) for name, value in fields.multi_items() if value and name in _NAMES])


def _labels(texts: list[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for text in filter(None, map(str.strip, texts)):
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise InvalidInputError(f"a label is written KEY=VALUE, not {text[:40]!r}")
        if labels.setdefault(key, value) != value:
            raise InvalidInputError(f"the label {key[:40]!r} is given two values, and a request has one")
    return labels


def _choice(given: dict[str, str], name: str, options: Mapping[str, T]) -> T | None:
    if name in given and given[name] not in options:
        raise InvalidInputError(f"there is no {name} {given[name][:40]!r}; choose from {', '.join(options)}")
    return options.get(given.get(name, ""))


def _support(text: str | None, margin: float) -> float | None:
    if text is None:
        return None
    with suppress(ValueError):
        if 0 <= (bound := float(text)) <= 1:
            return min(1, max(0, bound + margin)) if bound == round(bound, 2) else bound
    raise InvalidInputError(f"support is a number from 0 to 1, not {text[:40]!r}")


def _version(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise InvalidInputError(f"a version is a whole number from 1, not {text[:40]!r}")
    return int(text)
