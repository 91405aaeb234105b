"""The memories that turns create, which of them a question recalls, and when they expire."""

import pytest

from selfrag.retrieval.memory.turns import SUMMARY_CHARACTERS
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.passage_pb2 import Condition, Filter
from selfrag.v1.retrieval_pb2 import EraseDocumentRequest
from tests.retrieval.harness import WordEmbedder
from tests.retrieval.memory.harness import ABSTENTION, answer, both_databases, kinds, segment, texts

QUESTION, REPLY = "What is the transfer limit?", "It is 500 euros."


@both_databases
async def test_a_turn_leaves_its_verified_sentences_with_their_time_support_and_sources(ana):
    chat, passage = await ana.create(), await ana.passage("fees")
    doubtful = segment("It never changes.", passage, outcome=trace.OUTCOME_PARTIALLY_SUPPORTED, support=0.4)
    given = answer(
        segment(REPLY, passage, support=0.8),
        doubtful,
        standalone_question=QUESTION,
        rationale=[segment("The fee page states the limit.", passage, support=0.7)],
    )
    request_id = await ana.say(chat, "I live in Antwerp. And the limit?", given)

    found = await ana.get(chat)
    [turn], [said, verified, rationale] = found.turns, found.memories
    assert kinds(found.memories) == ["statement", "answer", "rationale"]
    assert (said.text, verified.text) == ("I live in Antwerp.", f"{QUESTION} {REPLY}")
    assert (verified.support, rationale.support) == (0.8, 0.7)
    assert (verified.request_id, verified.time) == (request_id, turn.time)
    assert [source.text for source in verified.sources] == [passage.text]
    assert await ana.history(chat) == [
        ("user", "I live in Antwerp. And the limit?"),
        ("assistant", given.text),
    ]
    assert [source.id for source in (await ana.recall(chat, "Why?", limit=0)).in_hand] == [passage.id]


async def _correct(user):
    await user.documents.put("fees", "The transfer limit is 300 euros.")


async def _delete(user):
    await user.documents.delete("fees")


async def _erase_and_reuse_the_version_number(user):
    await user.servicer.EraseDocument(EraseDocumentRequest(scope=user.scope, id="fees"), None)
    assert (await user.documents.put("fees", "The transfer limit is 300 euros.")).version == 1


@pytest.mark.parametrize("change", [_correct, _delete, _erase_and_reuse_the_version_number])
async def test_an_answer_lapses_everywhere_with_its_source(serve, change):
    async with serve(window_turns=1) as ana:
        await ana.documents.put("fees", "The transfer limit is 500 euros.")
        chat = await ana.create()
        for _ in range(2):
            await ana.ask(chat, QUESTION, REPLY, "fees")
        assert {"answer", "summary"} <= set(kinds((await ana.recall(chat, QUESTION)).memories))

        await change(ana)
        found, recalled = await ana.get(chat), await ana.recall(chat, "transfer limit")
        assert [(turn.withheld, turn.answer, list(turn.citations)) for turn in found.turns] == [
            (True, "", [])
        ] * 2
        assert [*found.memories, *recalled.memories] == []
        assert (list(recalled.in_hand), await ana.history(chat)) == ([], [("user", QUESTION)])


@both_databases
async def test_an_answer_is_closed_while_the_caller_lacks_its_sources_group(ana):
    staff, chat = ana.scoped(groups=["staff"]), await ana.create()
    await staff.documents.put("pay", "The bonus is 900 euros.", allowed_groups=["staff"])
    both = segment("It is 900 euros.", await staff.passage("fees"), await staff.passage("pay"))
    await staff.say(chat, "What is the bonus?", answer(both))

    async def seen(user):
        return f"{await user.get(chat)} {await user.recall(chat, 'bonus')} {await user.history(chat)}"

    assert "900 euros" not in await seen(ana)
    assert "900 euros" in await seen(staff)


async def test_a_source_that_changes_while_the_answer_is_written_is_not_remembered(ana):
    chat, passage = await ana.create(), await ana.passage("fees")
    await _correct(ana)
    await ana.say(chat, QUESTION, answer(segment(REPLY, passage)))
    assert await ana.history(chat) == [("user", QUESTION)]


async def test_an_answer_from_documents_that_it_does_not_cite_is_not_kept(ana):
    chat, unchecked = await ana.create(), {"outcome": trace.OUTCOME_UNVERIFIED}
    await ana.say(chat, QUESTION, answer(segment(REPLY, **unchecked), retrieved=True))
    await ana.say(chat, "Hello.", answer(segment("Hello to you.", **unchecked)))
    found = await ana.get(chat)
    assert [(turn.withheld, turn.answer) for turn in found.turns] == [(True, ""), (False, "Hello to you.")]
    assert not found.memories


async def test_a_new_document_empties_the_hand_and_lapses_nothing(ana):
    chat = await ana.create()
    await ana.ask(chat, QUESTION, REPLY, "fees")
    await ana.say(chat, "I am abroad.")
    assert len((await ana.recall(chat, QUESTION)).in_hand) == 1
    await ana.documents.put("notice", "From today the transfer limit is 300 euros.")
    recalled = await ana.recall(chat, QUESTION)
    assert (list(recalled.in_hand), kinds(recalled.memories)) == ([], ["answer"])


async def test_a_filter_applies_to_what_is_recalled(ana):
    await ana.documents.put("fees", "The transfer limit is 500 euros.", metadata={"country": "DE"})
    chat = await ana.create()
    await ana.ask(chat, QUESTION, REPLY, "fees")
    for country, expected in (("DE", 1), ("FR", 0)):
        wanted = Filter(conditions=[Condition(key="country", values=[country])])
        recalled = await ana.recall(chat, QUESTION, filter=wanted)
        assert (len(recalled.in_hand), len(recalled.memories)) == (expected, expected)


async def test_memories_outlive_a_change_of_embedder_and_its_reindex(serve):
    async with serve() as ana:
        await ana.documents.put("fees", "The transfer limit is 500 euros.")
        chat = await ana.create()
        await ana.ask(chat, QUESTION, REPLY, "fees")
    embedder = WordEmbedder("other@1", width=256)
    async with serve(embedder) as ana:
        await ana.documents.reindex()
        [memory] = (await ana.recall(chat, QUESTION)).memories
        assert [source.id for source in memory.sources] == [(await ana.passage("fees")).id]
        embedded = len(embedder.documents)
        assert list((await ana.recall(chat, QUESTION)).memories) == [memory]
        assert len(embedder.documents) == embedded


async def test_recall_is_bounded_and_one_kind_cannot_crowd_out_another(ana):
    chat = await ana.create()
    await ana.ask(chat, "Tell me about transfer rules.", "The limit is 500 euros.", "fees")
    for text in (
        QUESTION,
        "What is the transfer limit now?",
        "What is the transfer limit for me?",
        "Zebras run.",
    ):
        await ana.say(chat, text)

    two = (await ana.recall(chat, QUESTION, limit=2)).memories
    assert (kinds(two), two[0].text) == (["statement", "answer"], "What is the transfer limit now?")
    everything = texts((await ana.recall(chat, QUESTION)).memories, "statement")
    assert not {QUESTION, "Zebras run."} & set(everything)
    assert not (await ana.recall(chat, QUESTION, limit=0)).memories


async def test_an_unanswered_question_is_a_gap_until_it_is_answered(ana):
    chat = await ana.create()
    await ana.say(chat, QUESTION, ABSTENTION)
    assert texts((await ana.recall(chat, "transfer limit")).memories, "gap") == [QUESTION]
    await ana.ask(chat, QUESTION.lower(), REPLY, "fees")
    assert "gap" not in kinds((await ana.recall(chat, "transfer limit")).memories)


@both_databases
async def test_older_turns_are_summarised_and_then_pruned_and_what_was_told_stays(serve):
    async with serve(window_turns=2, kept_turns=4) as ana:
        await ana.documents.put("fees", "The transfer limit is 500 euros.")
        chat = await ana.create()
        await ana.say(chat, "I live in Ghent.")
        for n in range(6):
            await ana.ask(chat, f"Q{n}?", f"A{n}.", "fees")
        assert await ana.history(chat) == [
            ("assistant", "Earlier questions and answers:\nQ2? A2.\nQ3? A3."),
            *[("user", "Q4?"), ("assistant", "A4."), ("user", "Q5?"), ("assistant", "A5.")],
        ]
        found = await ana.get(chat)
        assert [turn.text for turn in found.turns] == ["I live in Ghent.", "Q2?", "Q3?", "Q4?", "Q5?"]
        assert texts(found.memories, "summary") == ["Q2? A2.\nQ3? A3."]


async def test_a_summary_holds_the_latest_whole_answers_that_fit(serve):
    async with serve(window_turns=1) as ana:
        await ana.documents.put("fees", "The transfer limit is 500 euros.")
        chat = await ana.create()
        for n in range(4):
            await ana.ask(chat, f"Q{n}?", "a" * (SUMMARY_CHARACTERS // 3), "fees")
        [summary] = texts((await ana.get(chat)).memories, "summary")
        assert [line[:3] for line in summary.splitlines()] == ["Q1?", "Q2?"]


@both_databases
async def test_a_second_ticket_recalls_the_first_only_for_the_same_end_user_and_subject(ana):
    ticket = ana.scoped(subject="c-1")
    first = await ticket.create()
    await ticket.say(first, "My card ends in 4471.")

    async def recalled(user, **options):
        return texts((await user.recall(await user.create(**options), "my card")).memories, "statement")

    assert await recalled(ticket, span_subject=True) == ["My card ends in 4471."]
    assert await recalled(ticket) == []
    for other in (
        {"subject": "c-2"},
        {"end_user": "ben"},
        {"end_user": ""},
        {"tenant": "b"},
        {"collection": "b"},
    ):
        assert await recalled(ticket.scoped(**other), span_subject=True) == []
