"""The transactions on conversations. Each reaches only those of its scope's end user."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from google.protobuf.timestamp_pb2 import Timestamp

from selfrag import limits
from selfrag.errors import InvalidInputError, NotFoundError
from selfrag.retrieval.memory import sources
from selfrag.retrieval.memory.tables import conversations, turn_origins, turns
from selfrag.retrieval.memory.turns import cited, statements_used
from selfrag.retrieval.memory.vault import Vault
from selfrag.retrieval.records import Place, new_key
from selfrag.retrieval.store.tables import now, within
from selfrag.runtime.settings.memory import MemorySettings
from selfrag.v1.conversations_pb2 import Conversation
from selfrag.v1.events_pb2 import Target
from selfrag.v1.recall_pb2 import RememberRequest, StoredTurn
from selfrag.v1.scope_pb2 import Scope

# Of the end user's other conversations about a subject, the latest turns that a question searches.
SPANNED_TURNS = 1_000
_TITLE_CHARACTERS = 80
_EXPIRED_AT_ONCE = 200

Position = tuple[datetime, str]
"""A conversation's place in a list: when it was created, and its id."""


class ConversationStore:
    def __init__(self, vault: Vault, settings: MemorySettings) -> None:
        self._vault = vault
        self._kept = settings.kept_turns
        self._idle = timedelta(days=settings.idle_days)

    def create(self, connection: sa.Connection, scope: Scope, span_subject: bool) -> Conversation:
        fixed, time = Conversation(id=new_key(), subject=scope.subject, span_subject=span_subject), now()
        row: dict[str, Any] = _placed(scope) | {"id": fixed.id, "create_time": time, "update_time": time}
        row |= {kind: self._party(scope, kind, getattr(scope, kind)) for kind in ("end_user", "subject")}
        connection.execute(conversations.insert(), row | self._vault.seal(fixed, fixed.id, row["end_user"]))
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

    def enter(
        self, connection: sa.Connection, scope: Scope, conversation_id: str, *, lock: bool = False
    ) -> Conversation:
        """Find a conversation to take a turn in.

        With another subject, the turn's record would repeat words that the subject's erasure cannot find.
        """
        conversation = self._opened(self._find(connection, scope, conversation_id, lock=lock))
        if conversation.subject != scope.subject:
            fix = "the subject that it was created with" if conversation.subject else "no subject"
            raise InvalidInputError(f"the conversation {conversation_id} takes {fix}")
        return conversation

    def turns(self, connection: sa.Connection, conversation_id: str) -> list[StoredTurn]:
        """Oldest first, of a conversation that has been found in this transaction."""
        return self._turns(connection, _in_order(conversation_id))

    def spanned_turns(
        self, connection: sa.Connection, scope: Scope, conversation_id: str
    ) -> list[StoredTurn]:
        """Oldest first, of the end user's other conversations about the subject."""
        others = *self._owned(scope), self._about(scope), conversations.c.id != conversation_id
        query = sa.select(turns).join(conversations).where(*others).order_by(turns.c.time.desc())
        return self._turns(connection, query.limit(SPANNED_TURNS))[::-1]

    def add(self, connection: sa.Connection, request: RememberRequest, stored: StoredTurn) -> None:
        """Turns that arrive together wait for the conversation's lock, and are kept in that order."""
        scope, conversation_id, request_id = request.scope, request.conversation_id, request.request_id
        self.enter(connection, scope, conversation_id, lock=True)
        if request.retry and _changed_since(connection, conversation_id, request.answer.receipt.time):
            return
        query = _in_order(conversation_id).with_only_columns(*turns.c["request_id", "number", "told"])
        earlier, told = connection.execute(query).all(), not request.HasField("answer")
        if any(each.request_id == request_id for each in earlier):
            return
        if told and sum(each.told for each in earlier) >= limits.STATEMENTS:
            raise InvalidInputError(
                f"the conversation has {limits.STATEMENTS} statements, which is the limit; delete one first"
            )
        citations = cited(request.answer)
        sources.tie(connection, Place(scope.tenant, scope.collection), stored, citations)
        row = _placed(scope) | {"request_id": request_id}
        turn = {"conversation_id": conversation_id, "told": told, "time": stored.turn.time.ToDatetime()}
        turn["number"] = earlier[-1].number + 1 if earlier else 1
        connection.execute(turns.insert(), row | turn | self._vault.seal(stored, conversation_id, request_id))
        targets = [Target(request_id=each) for each in (request_id, *statements_used(request.answer))]
        targets += [Target(document_id=each.document_id) for each in citations]
        targets += [Target(document_id=each.document_id) for each in request.answer.abstention.nearest]
        origins = {self._origin(scope, each) for each in targets}
        connection.execute(turn_origins.insert(), [row | {"origin": each} for each in origins])
        asked = [each.request_id for each in earlier if not each.told] + [request_id] * (not told)
        connection.execute(turns.delete().where(turns.c.request_id.in_(asked[: -self._kept])))
        _touch(connection, conversation_id)

    def rewrite(self, connection: sa.Connection, changed: Sequence[StoredTurn]) -> None:
        for stored in changed:
            named = turns.c.request_id == stored.turn.request_id
            if conversation_id := connection.scalar(sa.select(turns.c.conversation_id).where(named)):
                sealed = self._vault.seal(stored, conversation_id, stored.turn.request_id)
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
        connection.execute(turns.delete().where(self._repeating(scope, Target(request_id=request_id))))
        _touch(connection, conversation_id)

    def erase(self, connection: sa.Connection, scope: Scope, target: Target, dry_run: bool) -> int:
        """Remove what any of the tenant's conversations hold of the target, and count the turns."""
        in_use = sa.select(conversations.c.key_id).filter_by(tenant=scope.tenant).distinct()
        if not (key_ids := connection.scalars(in_use).all()):
            return 0  # Without reading the keys, which such a deployment may not have.
        self._vault.require(key_ids)
        kind = target.WhichOneof("target")
        doomed: sa.ColumnElement[bool]
        if kind in ("end_user", "subject"):
            theirs = conversations.c[kind] == self._party(scope, kind, getattr(target, kind))
            doomed = turns.c.conversation_id.in_(sa.select(conversations.c.id).where(theirs))
            removal = conversations.delete().where(theirs)
        else:
            doomed = self._repeating(scope, target)
            removal = turns.delete().where(doomed)
        count = connection.scalar(sa.select(sa.func.count()).select_from(turns).where(doomed)) or 0
        if not dry_run:
            connection.execute(removal)
        return count

    def any_idle(self, connection: sa.Connection) -> bool:
        return bool(connection.scalar(sa.select(conversations.c.id).where(~self._active()).limit(1)))

    def expire(self, connection: sa.Connection) -> None:
        """Delete some of the idle conversations, which reads already leave out."""
        due = sa.select(conversations.c.id).where(~self._active()).limit(_EXPIRED_AT_ONCE)
        # Tested again on the row, which a turn may have renewed while this waited for its lock.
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
        return self._vault.open(Conversation, row, row["id"], row["end_user"])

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
        return [self._vault.open(StoredTurn, row, row["conversation_id"], row["request_id"]) for row in rows]

    def _owned(self, scope: Scope) -> tuple[sa.ColumnElement[bool], ...]:
        theirs = conversations.c.end_user == self._party(scope, "end_user", scope.end_user)
        return within(conversations, Place(scope.tenant, scope.collection)), theirs, self._active()

    def _about(self, scope: Scope) -> sa.ColumnElement[bool]:
        return conversations.c.subject == self._party(scope, "subject", scope.subject)

    def _repeating(self, scope: Scope, target: Target) -> sa.ColumnElement[bool]:
        """The turns that may hold the words of a request or a document."""
        origin = self._origin(scope, target)
        return turns.c.request_id.in_(sa.select(turn_origins.c.request_id).filter_by(origin=origin))

    def _active(self) -> sa.ColumnElement[bool]:
        return conversations.c.update_time > now() - self._idle if self._idle else sa.true()

    def _party(self, scope: Scope, kind: str, name: str) -> str:
        return self._vault.blind(scope.tenant, kind, name)

    def _origin(self, scope: Scope, target: Target) -> str:
        if target.request_id:
            return self._vault.blind(scope.tenant, "request", target.request_id)
        return self._vault.blind(scope.tenant, "document", scope.collection, target.document_id)


def _placed(scope: Scope) -> dict[str, Any]:
    return {"tenant": scope.tenant, "collection": scope.collection}


def _in_order(conversation_id: str) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(turns).where(turns.c.conversation_id == conversation_id).order_by(turns.c.number)


def _touch(connection: sa.Connection, conversation_id: str) -> None:
    connection.execute(conversations.update().filter_by(id=conversation_id).values(update_time=now()))


def _changed_since(connection: sa.Connection, conversation_id: str, moment: str) -> bool:
    since = Timestamp()
    since.FromJsonString(moment)
    later = conversations.c.id == conversation_id, conversations.c.update_time > since.ToDatetime()
    return connection.scalar(sa.select(conversations.c.id).where(*later)) is not None
