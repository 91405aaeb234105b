"""The transactions on conversations. Each sees only the conversations of its scope's end user."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from google.protobuf.timestamp_pb2 import Timestamp

from selfrag import limits
from selfrag.errors import InvalidInputError, NotFoundError
from selfrag.retrieval.entities import Namespace, new_key
from selfrag.retrieval.memory import sources
from selfrag.retrieval.memory.encryption import ConversationCipher
from selfrag.retrieval.memory.tables import conversations, turn_origins, turns
from selfrag.retrieval.memory.turns import cited, statements_used
from selfrag.retrieval.store.tables import insert_rows, now, within
from selfrag.runtime.settings.memory import MemorySettings
from selfrag.v1.conversations_pb2 import Conversation
from selfrag.v1.events_pb2 import Target
from selfrag.v1.recall_pb2 import RememberRequest, StoredTurn
from selfrag.v1.scope_pb2 import Scope

# A question searches this many of the latest turns in the end user's other conversations about a subject.
SPANNED_TURNS = 1_000
_TITLE_CHARACTERS = 80
_EXPIRED_AT_ONCE = 200

Position = tuple[datetime, str]
"""A conversation's position in a list: when it was created, and its id."""


class ConversationStore:
    def __init__(self, cipher: ConversationCipher, settings: MemorySettings) -> None:
        self._cipher = cipher
        self._kept = settings.kept_turns
        self._idle = timedelta(days=settings.idle_days)

    def create(self, connection: sa.Connection, scope: Scope, span_subject: bool) -> Conversation:
        fixed, time = Conversation(id=new_key(), subject=scope.subject, span_subject=span_subject), now()
        row: dict[str, Any] = {"id": fixed.id, "create_time": time, "update_time": time}
        for kind in ("end_user", "subject"):
            row[kind] = self._cipher.blind(scope.tenant, kind, getattr(scope, kind))
        row |= self._cipher.seal(fixed, fixed.id, row["end_user"])
        insert_rows(connection, conversations, Namespace.of(scope), [row])
        return self.describe(connection, scope, fixed.id)

    def describe(self, connection: sa.Connection, scope: Scope, conversation_id: str) -> Conversation:
        return self._described(connection, self._find(connection, scope, conversation_id))

    def page(
        self, connection: sa.Connection, scope: Scope, before: Position | None, limit: int
    ) -> list[Conversation]:
        order = conversations.c.create_time, conversations.c.id
        query = sa.select(conversations).where(*self._owned(scope))
        if scope.subject:
            query = query.where(self._about(scope))
        if before:
            query = query.where(sa.tuple_(*order) < before)
        rows = connection.execute(query.order_by(*map(sa.desc, order)).limit(limit)).mappings().all()
        return [self._described(connection, row) for row in rows]

    def find_for_turn(
        self, connection: sa.Connection, scope: Scope, conversation_id: str, *, lock: bool = False
    ) -> Conversation:
        """Find the conversation, and check that the scope has the same subject.

        With another subject, the turn's record would repeat words that the subject's erasure cannot find.
        """
        conversation = self._opened(self._find(connection, scope, conversation_id, lock=lock))
        if conversation.subject != scope.subject:
            fix = "the subject that it was created with" if conversation.subject else "no subject"
            raise InvalidInputError(f"the conversation {conversation_id} takes {fix}")
        return conversation

    def turns(self, connection: sa.Connection, conversation_id: str) -> list[StoredTurn]:
        """Return the turns, oldest first. The caller must have found the conversation in this transaction."""
        return self._turns(connection, _in_order(conversation_id))

    def spanned_turns(
        self, connection: sa.Connection, scope: Scope, conversation_id: str
    ) -> list[StoredTurn]:
        """Return the turns, oldest first, of the end user's other conversations about the subject."""
        others = *self._owned(scope), self._about(scope), conversations.c.id != conversation_id
        query = sa.select(turns).join(conversations).where(*others).order_by(turns.c.time.desc())
        return self._turns(connection, query.limit(SPANNED_TURNS))[::-1]

    def add(self, connection: sa.Connection, request: RememberRequest, stored: StoredTurn) -> None:
        """Turns that arrive together wait for the conversation's lock, and are kept in that order."""
        scope, conversation_id, request_id = request.scope, request.conversation_id, request.request_id
        self.find_for_turn(connection, scope, conversation_id, lock=True)
        if request.retry and _changed_since(connection, conversation_id, request.answer.receipt.time):
            return
        query = _in_order(conversation_id).with_only_columns(*turns.c["request_id", "number", "told"])
        earlier, is_statement = connection.execute(query).all(), not request.HasField("answer")
        if any(prior.request_id == request_id for prior in earlier):
            return
        if is_statement and sum(prior.told for prior in earlier) >= limits.STATEMENTS:
            raise InvalidInputError(
                f"the conversation has {limits.STATEMENTS} statements, which is the limit; delete one first"
            )
        namespace, citations = Namespace.of(scope), cited(request.answer)
        sources.link(connection, namespace, stored, citations)
        row = self._cipher.seal(stored, conversation_id, request_id) | {
            "request_id": request_id,
            "conversation_id": conversation_id,
            "number": earlier[-1].number + 1 if earlier else 1,
            "told": is_statement,
            "time": stored.turn.time.ToDatetime(),
        }
        insert_rows(connection, turns, namespace, [row])
        targets = [
            Target(request_id=origin_id) for origin_id in (request_id, *statements_used(request.answer))
        ]
        targets += [Target(document_id=citation.document_id) for citation in citations]
        targets += [Target(document_id=nearest.document_id) for nearest in request.answer.abstention.nearest]
        origins = {self._origin(scope, target) for target in targets}
        rows = ({"request_id": request_id, "origin": origin} for origin in origins)
        insert_rows(connection, turn_origins, namespace, rows)
        questions = [prior.request_id for prior in earlier if not prior.told]
        if not is_statement:
            questions.append(request_id)
        connection.execute(turns.delete().where(turns.c.request_id.in_(questions[: -self._kept])))
        _touch(connection, conversation_id)

    def rewrite(self, connection: sa.Connection, changed: Sequence[StoredTurn]) -> None:
        for stored in changed:
            named = turns.c.request_id == stored.turn.request_id
            if conversation_id := connection.scalar(sa.select(turns.c.conversation_id).where(named)):
                sealed = self._cipher.seal(stored, conversation_id, stored.turn.request_id)
                connection.execute(turns.update().where(named), sealed)

    def delete(self, connection: sa.Connection, scope: Scope, conversation_id: str) -> None:
        self._find(connection, scope, conversation_id)
        connection.execute(conversations.delete().filter_by(id=conversation_id))

    def delete_turn(
        self, connection: sa.Connection, scope: Scope, conversation_id: str, request_id: str
    ) -> None:
        self._find(connection, scope, conversation_id)
        ids = connection.scalars(_in_order(conversation_id).with_only_columns(turns.c.request_id))
        if request_id not in ids.all():
            raise NotFoundError(f"the conversation {conversation_id} has no turn {request_id[:64]!r}")
        connection.execute(turns.delete().where(self._derived_from(scope, Target(request_id=request_id))))
        _touch(connection, conversation_id)

    def erase(self, connection: sa.Connection, scope: Scope, target: Target, dry_run: bool) -> int:
        """Remove what any of the tenant's conversations hold of the target, and count the turns."""
        in_use = sa.select(conversations.c.key_id).filter_by(tenant=scope.tenant).distinct()
        if not (key_ids := connection.scalars(in_use).all()):
            return 0  # A deployment with no conversations may have no key file to read.
        self._cipher.require(key_ids)
        kind = target.WhichOneof("target")
        matching: sa.ColumnElement[bool]
        if kind in ("end_user", "subject"):
            is_owner = conversations.c[kind] == self._cipher.blind(scope.tenant, kind, getattr(target, kind))
            matching = turns.c.conversation_id.in_(sa.select(conversations.c.id).where(is_owner))
            removal = conversations.delete().where(is_owner)
        else:
            matching = self._derived_from(scope, target)
            removal = turns.delete().where(matching)
        count = connection.scalar(sa.select(sa.func.count()).select_from(turns).where(matching)) or 0
        if not dry_run:
            connection.execute(removal)
        return count

    def any_idle(self, connection: sa.Connection) -> bool:
        return bool(connection.scalar(sa.select(conversations.c.id).where(~self._active()).limit(1)))

    def expire(self, connection: sa.Connection) -> None:
        """Delete some of the idle conversations, which reads already leave out."""
        due = sa.select(conversations.c.id).where(~self._active()).limit(_EXPIRED_AT_ONCE)
        # Idleness is tested again, since a turn may have arrived while this waited for the row's lock.
        connection.execute(conversations.delete().where(conversations.c.id.in_(due), ~self._active()))

    def _find(
        self, connection: sa.Connection, scope: Scope, conversation_id: str, *, lock: bool = False
    ) -> sa.RowMapping:
        query = sa.select(conversations).where(conversations.c.id == conversation_id, *self._owned(scope))
        if row := connection.execute(query.with_for_update() if lock else query).mappings().first():
            return row
        raise NotFoundError(
            f"this end user has no conversation {conversation_id} in the collection {scope.collection!r}"
        )

    def _opened(self, row: sa.RowMapping) -> Conversation:
        return self._cipher.open(Conversation, row, row["id"], row["end_user"])

    def _described(self, connection: sa.Connection, row: sa.RowMapping) -> Conversation:
        conversation = self._opened(row)
        conversation.create_time.FromDatetime(row["create_time"])
        conversation.update_time.FromDatetime(row["update_time"])
        if self._idle:
            conversation.expire_time.FromDatetime(row["update_time"] + self._idle)
        count = sa.select(sa.func.count()).where(turns.c.conversation_id == conversation.id)
        conversation.turn_count = connection.scalar(count) or 0
        for first in self._turns(connection, _in_order(conversation.id).limit(1)):
            conversation.title = " ".join(first.turn.text.split())[:_TITLE_CHARACTERS]
        return conversation

    def _turns(self, connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> list[StoredTurn]:
        rows = connection.execute(query).mappings().all()
        return [self._cipher.open(StoredTurn, row, row["conversation_id"], row["request_id"]) for row in rows]

    def _owned(self, scope: Scope) -> tuple[sa.ColumnElement[bool], ...]:
        is_owner = conversations.c.end_user == self._cipher.blind(scope.tenant, "end_user", scope.end_user)
        return within(conversations, Namespace.of(scope)), is_owner, self._active()

    def _about(self, scope: Scope) -> sa.ColumnElement[bool]:
        return conversations.c.subject == self._cipher.blind(scope.tenant, "subject", scope.subject)

    def _derived_from(self, scope: Scope, target: Target) -> sa.ColumnElement[bool]:
        """The turns that may hold the words of a request or a document."""
        origin = self._origin(scope, target)
        return turns.c.request_id.in_(sa.select(turn_origins.c.request_id).filter_by(origin=origin))

    def _active(self) -> sa.ColumnElement[bool]:
        return conversations.c.update_time > now() - self._idle if self._idle else sa.true()

    def _origin(self, scope: Scope, target: Target) -> str:
        if target.request_id:
            return self._cipher.blind(scope.tenant, "request", target.request_id)
        return self._cipher.blind(scope.tenant, "document", scope.collection, target.document_id)


def _in_order(conversation_id: str) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(turns).where(turns.c.conversation_id == conversation_id).order_by(turns.c.number)


def _touch(connection: sa.Connection, conversation_id: str) -> None:
    connection.execute(conversations.update().filter_by(id=conversation_id).values(update_time=now()))


def _changed_since(connection: sa.Connection, conversation_id: str, moment: str) -> bool:
    since = Timestamp()
    since.FromJsonString(moment)
    later = conversations.c.id == conversation_id, conversations.c.update_time > since.ToDatetime()
    return connection.scalar(sa.select(conversations.c.id).where(*later)) is not None
