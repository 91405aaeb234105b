"""Who may read a conversation, how it is stored, and how it is deleted."""

import asyncio
from datetime import timedelta

import pytest
import sqlalchemy as sa

from selfrag import InvalidInputError, NotFoundError, PreconditionError, limits
from selfrag.retrieval.memory import ranking, tables
from selfrag.retrieval.service import MIGRATIONS
from selfrag.retrieval.store.tables import now
from selfrag.runtime.database import open_database
from selfrag.runtime.key_file import KeyFile
from selfrag.runtime.settings import Settings, load_settings
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.memory_pb2 import MEMORY_KIND_STATEMENT, Recalled
from tests.retrieval.harness import SharedQdrant, WordEmbedder
from tests.retrieval.memory.harness import ABSTENTION, answer, both_databases, segment, serving


@pytest.fixture
def sql(base):
    """Runs a statement on the service's database, and returns any rows."""
    engine = open_database(Settings(**base), "documents", MIGRATIONS)

    def run(statement):
        with engine.execution_options(writes=True).begin() as connection:
            result = connection.execute(statement)
            return result.all() if result.returns_rows else None

    yield run
    engine.dispose()


@both_databases
async def test_no_call_finds_a_conversation_across_end_users_tenants_or_collections(ana):
    chat = await ana.create()
    statement_id = await ana.say(chat, "My card ends in 4471.")
    for scope in ({"end_user": "ben"}, {"end_user": ""}, {"tenant": "other"}, {"collection": "other"}):
        other = ana.scoped(**scope)
        assert await other.ids() == []
        for call in (
            other.get(chat),
            other.history(chat),
            other.recall(chat, "card"),
            other.say(chat, "Mine."),
            other.call("DeleteTurn", conversation_id=chat, request_id=statement_id),
            other.call("DeleteConversation", id=chat),
        ):
            with pytest.raises(NotFoundError, match="has no conversation"):
                await call
        with pytest.raises(NotFoundError, match="has no turn"):
            await other.call("DeleteTurn", conversation_id=await other.create(), request_id=statement_id)
    assert await ana.history(chat) == [("user", "My card ends in 4471.")]


async def test_a_turn_must_name_its_conversations_subject(ana):
    about, plain = await ana.scoped(subject="c-1").create(), await ana.create()
    for user, chat in ((ana, about), (ana.scoped(subject="c-2"), about), (ana.scoped(subject="c-1"), plain)):
        with pytest.raises(InvalidInputError, match="subject"):
            await user.history(chat)
    assert (await ana.get(about)).conversation.subject == "c-1"
    with pytest.raises(InvalidInputError, match="needs a subject"):
        await ana.create(span_subject=True)


@both_databases
async def test_conversations_are_listed_in_pages_and_by_subject(ana):
    made = [await ana.scoped(subject=subject).create() for subject in ("a", "", "a")]
    await ana.say(made[1], "Zoë\x00 said\n😀.")
    first = await ana.call("ListConversations", page_size=2)
    rest = await ana.call("ListConversations", page_size=2, page_token=first.next_page_token)
    assert [conversation.id for conversation in (*first.conversations, *rest.conversations)] == made[::-1]
    listed = first.conversations[1]
    assert (listed.title, listed.turn_count, rest.next_page_token) == ("Zoë\x00 said 😀.", 1, "")
    assert await ana.scoped(subject="a").ids() == [made[2], made[0]]
    with pytest.raises(InvalidInputError, match="page token"):
        await ana.call("ListConversations", page_token="1.x")


@both_databases
async def test_turns_sent_at_once_and_sent_again_to_two_replicas_are_each_kept_once(serve):
    async with serve() as one, serve() as two:
        chat = await one.create()
        await asyncio.gather(
            *(user.say(chat, f"Q{n}?", ABSTENTION, f"r{n}") for n in range(8) for user in (one, two))
        )
        assert sorted(turn.text for turn in (await two.get(chat)).turns) == [f"Q{n}?" for n in range(8)]


async def test_a_statement_past_the_limit_is_refused_and_none_is_lost(ana, monkeypatch):
    monkeypatch.setattr(limits, "STATEMENTS", 2)
    chat = await ana.create()
    first, _ = await ana.say(chat, "One."), await ana.say(chat, "Two.")
    with pytest.raises(InvalidInputError, match="2 statements"):
        await ana.say(chat, "Three.")
    await ana.call("DeleteTurn", conversation_id=chat, request_id=first)
    await ana.say(chat, "Three.")
    assert [turn.text for turn in (await ana.get(chat)).turns] == ["Two.", "Three."]


async def test_the_database_files_hold_no_text_name_or_vector(ana, tmp_path):
    user, secret = ana.scoped(end_user="zoe@example.org", subject="customer-1042"), "My card ends in 4471."
    await user.say(await user.create(), secret)
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("documents.db*"))
    vector = ranking._packed(WordEmbedder(width=512).embed_document(secret))
    assert b"The transfer limit" in stored
    for plain in (secret.encode(), b"zoe@example.org", b"customer-1042", vector):
        assert plain not in stored


async def test_a_turn_that_is_moved_to_another_users_conversation_does_not_open(ana, sql):
    ben = ana.scoped(end_user="ben")
    hers, his = await ana.create(), await ben.create()
    await ana.say(hers, "My card ends in 4471.")
    sql(tables.turns.update().values(conversation_id=his))
    with pytest.raises(PreconditionError, match="changed in the database"):
        await ben.get(his)
    await ben.call("DeleteConversation", id=his)
    assert sql(tables.turns.select()) == []


async def test_turns_stay_readable_across_a_rotation_of_their_own_key_file(serve, sql, tmp_path):
    key_file = KeyFile(tmp_path / "memory.json")
    key_file.create()
    async with serve(keys_file=key_file.path) as ana:
        chat = await ana.create()
        await ana.say(chat, "Before.")
        key_file.rotate()
        await ana.say(chat, "After.")
        assert await ana.history(chat) == [("user", "Before."), ("user", "After.")]
    assert {key for (key,) in sql(sa.select(tables.turns.c.key_id))} == set(key_file.keys().public)


async def test_erasure_with_another_key_file_fails_rather_than_finds_nothing(ana, serve, tmp_path):
    await ana.say(await ana.create(), "A fact.")
    KeyFile(tmp_path / "other.json").create()
    async with serve(keys_file=tmp_path / "other.json") as replica:
        with pytest.raises(PreconditionError, match="restore the key file"):
            await replica.erase(end_user="ana")


async def test_a_shared_database_without_keys_refuses_only_conversations(tmp_path):
    base = {"database_url": f"sqlite:///{tmp_path}/shared.db", "retrieval": {"qdrant_url": "unused"}}
    async with serving(base, SharedQdrant()) as ana:
        assert (await ana.documents.put("a", "Text.")).version == 1
        assert await ana.erase(end_user="ana") == 0
        with pytest.raises(PreconditionError, match="SELFRAG_MEMORY__KEYS_FILE"):
            await ana.create()


@both_databases
async def test_erasure_takes_the_target_in_every_collection_of_its_tenant_and_nothing_else(ana, sql):
    scopes = [
        {},
        {"collection": "b"},
        {"end_user": "ben", "subject": "c-1"},
        {"end_user": "cy"},
        {"tenant": "b"},
    ]
    users = [ana.scoped(**scope) for scope in scopes]
    for user in users:
        await user.say(await user.create(), "A fact.")

    async def left():
        return [len(await user.ids()) for user in users]

    assert (await ana.erase(end_user="ana", dry_run=True), await left()) == (2, [1, 1, 1, 1, 1])
    assert (await ana.erase(end_user="ana"), await left()) == (2, [0, 0, 1, 1, 1])
    assert (await ana.erase(subject="c-1"), await left()) == (1, [0, 0, 0, 1, 1])
    assert len(sql(tables.turns.select())) == len(sql(tables.turn_origins.select())) == 2


@both_databases
async def test_erasing_a_request_or_document_takes_the_turns_that_repeat_its_words(ana):
    chat = await ana.create()
    statement_id = await ana.say(chat, "My card ends in 4471.")
    used = [Recalled(kind=MEMORY_KIND_STATEMENT, request_id=statement_id)]
    repeated = answer(segment("4471.", outcome=trace.OUTCOME_UNVERIFIED), memories=used, retrieved=True)
    await ana.say(chat, "Which card?", repeated)
    await ana.ask(chat, "What is the limit?", "500 euros.", "fees")
    await ana.say(chat, "Anything else?", ABSTENTION)
    assert ("assistant", "4471.") in await ana.history(chat)

    assert await ana.scoped(tenant="other").erase(request_id=statement_id) == 0
    assert await ana.scoped(collection="other").erase(document_id="fees") == 0
    assert (await ana.erase(request_id=statement_id), await ana.erase(document_id="fees")) == (2, 1)
    assert [turn.text for turn in (await ana.get(chat)).turns] == ["Anything else?"]


@both_databases
async def test_an_idle_conversation_is_gone_at_once_and_deleted_by_the_next_sweep(serve, sql):
    def age(days):
        sql(tables.conversations.update().values(update_time=now() - timedelta(days=days)))

    async with serve(idle_days=2) as ana:
        idle, busy = await ana.create(), await ana.create()
        await ana.say(idle, "A fact.")
        age(1)
        await ana.say(busy, "A fact.")
        renewed = (await ana.get(busy)).conversation
        assert renewed.expire_time.ToDatetime() > now() + timedelta(days=1.5)
        age(3)
        with pytest.raises(NotFoundError):
            await ana.history(idle)
        fresh = await ana.create()
    async with serve(idle_days=0) as ana:
        assert len(await ana.ids()) == 3
    async with serve(idle_days=2):
        pass
    assert (sql(sa.select(tables.conversations.c.id)), sql(tables.turns.select())) == ([(fresh,)], [])


def test_a_window_wider_than_what_is_kept_is_refused():
    with pytest.raises(InvalidInputError, match="KEPT_TURNS cannot be less than WINDOW_TURNS"):
        load_settings(memory={"window_turns": 8, "kept_turns": 4})
