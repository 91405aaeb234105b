"""Recognises an earlier answer in the text that a caller sends, such as a chat's history.

The later request then holds the words of that answer's documents, so it takes on their audiences and is
erased with them. A fingerprint is a keyed hash of some words and of the end user who was shown them. If it
matched across users, a reviewer could test a guess at another's answer by seeing their own request disappear.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise

import sqlalchemy as sa

from selfrag.audit.store import audiences, tags
from selfrag.audit.store.tables import fingerprints, records
from selfrag.audit.store.tables import tags as tags_table
from selfrag.audit.store.writer import Writer
from selfrag.runtime.database import in_batches, insert_new
from selfrag.text.words import words
from selfrag.v1.events_pb2 import Event, Request, Result

# Front-ends add labels, citation marks and Markdown around an answer's clauses, but seldom inside one.
_CLAUSE_END = re.compile(r"""[.,:;!?](?!\w)|[\n|\[\]<>"“”。，：；！？]|\\n""")
# A shorter clause, such as "20 days", is also found in text that owes nothing to the answer.
_CLAUSE_WORDS = 4
# An application's key may have been given the same answer a million times.
_LATEST_MATCHES = 20

_PLACE = sa.func.row_number().over(
    partition_by=fingerprints.c.digest, order_by=fingerprints.c.sequence.desc()
)
_RANKED = (
    sa.select(fingerprints.c.request_id, _PLACE.label("place"))
    .where(fingerprints.c.tenant == sa.bindparam("tenant"))
    .where(fingerprints.c.digest.in_(sa.bindparam("digests", expanding=True)))
    .subquery()
)
_MATCHES = sa.select(_RANKED.c.request_id).where(_RANKED.c.place <= _LATEST_MATCHES)


def save(writer: Writer, opening: Event, event: Event, sequence: int) -> None:
    """Keep the fingerprints of the result in `event`, until that event's text is removed."""
    phrases = {*_clauses(_shown(event.result)), _question(opening.request.answer.question)} - {""}
    row = {"tenant": writer.tenant, "sequence": sequence, "request_id": event.request_id}
    if rows := [row | {"digest": digest} for digest in _digests(writer, opening.scope.end_user, phrases)]:
        writer.connection.execute(fingerprints.insert(), rows)


def inherit(writer: Writer, event: Event, sequence: int) -> None:
    """Give the request that `event` opens the documents and audiences of the answers that it repeats."""
    sources = _matches(writer, _digests(writer, event.scope.end_user, _sent(event.request)))
    row = {"tenant": writer.tenant, "sequence": sequence, "request_id": event.request_id}
    for part in in_batches(sources):
        audiences.inherit(writer, event.request_id, part)
        its_events = (
            sa.select(records.c.sequence)
            .filter_by(tenant=writer.tenant)
            .where(records.c.request_id.in_(part))
        )
        used = sa.select(tags_table.c.name_id, tags_table.c.role).filter_by(tenant=writer.tenant)
        found = writer.connection.execute(used.where(tags_table.c.sequence.in_(its_events)))
        if documents := {name_id for name_id, role in found if role in (tags.USED, tags.CITED)}:
            rows = [row | {"name_id": name_id, "role": tags.USED, "version": 0} for name_id in documents]
            insert_new(writer.connection, tags_table, rows)


def _matches(writer: Writer, digests: Collection[str]) -> set[str]:
    parts = ({"tenant": writer.tenant, "digests": part} for part in in_batches(digests))
    return {request_id for part in parts for request_id in writer.connection.scalars(_MATCHES, part)}


def _shown(result: Result) -> Iterator[str]:
    """The text of a result that may come from stored documents."""
    answer = result.answer
    yield from (segment.text for segment in (*answer.segments, *answer.rationale))
    yield from (passage.text for passage in answer.abstention.nearest)
    for segment in (*answer.segments, *answer.rationale, *result.verification.segments):
        yield from (citation.quote for citation in segment.citations if citation.version)


def _sent(request: Request) -> set[str]:
    """The phrases of a request. An answer that is short or was altered is known by the question before it."""
    asked, verify = request.answer, request.verify
    texts = [asked.question, asked.instructions, *asked.choices, *(turn.text for turn in asked.history)]
    texts += [verify.question, verify.text, *verify.evidence.texts, *request.search.queries]
    answered = [turn.text for turn, reply in pairwise(asked.history) if reply.role == "assistant"]
    return {*_clauses(texts), *map(_question, [*answered, verify.question])} - {""}


def _clauses(texts: Iterable[str]) -> Iterator[str]:
    split = (words(clause) for text in texts for clause in _CLAUSE_END.split(text))
    return (" ".join(clause) for clause in split if len(clause) >= _CLAUSE_WORDS)


def _question(text: str) -> str:
    """The mark keeps it apart from a clause, so that asking the same again inherits nothing."""
    return " ".join([*found, "?"]) if (found := words(text)) else ""


def _digests(writer: Writer, end_user: str, phrases: Iterable[str]) -> list[str]:
    return [writer.keys.blind(writer.tenant, "fingerprint", end_user, phrase) for phrase in phrases]
