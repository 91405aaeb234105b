"""A reviewer's verdict changes what later callers are told."""

import time

import pytest

import selfrag
from selfrag.frontends.cli.render import show_answer
from selfrag.frontends.prose import Prose, strip_markup
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.audit_pb2 import REPLAY_RESULT_IDENTICAL
from selfrag.v1.documents_pb2 import DocumentInput, Edition
from selfrag.v1.events_pb2 import Review, Target
from selfrag.v1.gateway_pb2 import ChangedSource
from selfrag.v1.question_pb2 import Turn
from tests.audit.conftest import deploy
from tests.support.scripted import Doc, Line

QUESTION, WRONG, RIGHT = "What is the limit?", "It is 500.", "It is 750."


def review(deployment, answer, verdict, correction="", **options):
    judged = Review(verdict=f"REVIEW_VERDICT_{verdict}", correction=correction, note="PRIVATE", **options)
    deployment.audit.review(answer.request_id, judged)
    return answer


def correct(deployment, **scope):
    return review(deployment, deployment.ask(**scope), "CORRECTED", RIGHT)


def replays(deployment):
    return {replayed.result for replayed in deployment.audit.replay()} == {REPLAY_RESULT_IDENTICAL}


def test_a_correction_is_served_for_the_question_and_its_paraphrases_until_it_is_withdrawn(log):
    log.script.paraphrases = {QUESTION, "How high is the limit?"}
    first = correct(log, end_user="ann")
    for question in ("what is  the limit", "How high is the limit?"):
        served = log.client.scoped(end_user="bob").answer(question, explain=True)
        assert (served.text, served.outcome) == (RIGHT, trace.OUTCOME_UNVERIFIED)
        assert (served.reviewed.reviewer, served.reviewed.request_id) == ("reviewer", first.request_id)
        assert served.segments[0].citations == first.segments[0].citations
        assert "PRIVATE" not in str(served)
    assert log.script.count("Generate") == 1
    assert log.ask("What is the fee?").text == WRONG
    review(log, first, "WITHDRAWN")
    assert log.ask().text == WRONG
    assert replays(log)
    log.verify()


def test_without_verdicts_no_model_compares_questions_and_the_trace_has_no_step_for_them(embedded):
    review(embedded, embedded.ask(), "APPROVED")
    answer = embedded.client.answer("Another?", explain=True)
    assert trace.ACTION_KIND_REVIEW not in {entry.step.action.kind for entry in answer.trace}
    assert embedded.script.count("FindParaphrases") == 0


def test_a_correction_stays_within_its_tenant_collection_filter_and_kind_of_request(embedded):
    correct(embedded)
    for scope in ({"tenant": "b"}, {"collection": "b"}, {"purpose": "PURPOSE_EVALUATION"}):
        assert embedded.ask(**scope).text == WRONG
    history = [Turn(role="user", text="Tell me about cards."), Turn(role="assistant", text="We have two.")]
    assert embedded.client.answer(QUESTION, history=history).text == RIGHT
    embedded.script.standalone = "What is the limit of a card?"
    others = [
        {"where": {"a": "b"}},
        {"as_of": "2020-01-01"},
        {"plain": True},
        {"choices": ["a", "b"]},
        {"history": history},
    ]
    for options in others:
        assert not embedded.client.answer(QUESTION, **options).HasField("reviewed")


def test_a_correction_for_one_request_or_of_a_follow_up_reaches_nobody_else(embedded):
    own = review(embedded, embedded.ask(), "CORRECTED", RIGHT, this_request_only=True)
    follow_up = embedded.client.answer(QUESTION, history=[Turn(role="user", text="Tell me about cards.")])
    review(embedded, follow_up, "CORRECTED", RIGHT)
    assert embedded.ask().text == WRONG
    assert embedded.client.get_answer(own.request_id).later_review.correction == RIGHT


@pytest.mark.parametrize("small", [False, True])
def test_a_rejected_answer_is_not_repeated_even_as_a_quote(embedded, small):
    embedded.script.small = small
    embedded.script.docs = [Doc("a", [Line("500")], text="The limit is 500.", quote_confidence=0.9)]
    first = review(embedded, embedded.ask(), "REJECTED")
    assert first.text == "500"
    assert embedded.ask().abstention.reason == trace.ABSTENTION_REASON_REJECTED
    embedded.script.docs.insert(0, Doc("b", [Line("750")], text="The limit is 750."))
    assert embedded.ask().text == "750"
    assert replays(embedded)


def test_the_newest_verdict_wins_when_a_served_correction_is_reviewed(embedded):
    correct(embedded)
    served = review(embedded, embedded.ask(), "REJECTED")
    assert embedded.ask().abstention.reason == trace.ABSTENTION_REASON_REJECTED
    review(embedded, served, "CORRECTED", "It is 900.")
    assert embedded.ask().text == "It is 900."


def test_get_answer_shows_a_later_verdict_and_changed_sources_and_the_verdict_lapses(embedded):
    first = correct(embedded)
    found = embedded.client.get_answer(first.request_id, explain=True)
    assert (found.text, found.later_review.verdict, list(found.changed_sources)) == (WRONG, "corrected", [])
    assert "PRIVATE" not in str(found)
    embedded.script.docs[0].version = 2
    assert embedded.ask().text == WRONG
    changed = ChangedSource(document_id="policy.md", version=1, current_version=2)
    assert list(embedded.client.get_answer(first.request_id).changed_sources) == [changed]
    embedded.script.docs = []
    review(embedded, first, "WITHDRAWN")
    found = embedded.client.get_answer(first.request_id)
    assert (found.changed_sources[0].current_version, found.HasField("later_review")) == (0, False)


def test_erasing_the_reviewed_request_erases_all_that_served_its_correction(log):
    correct(log, subject="c1")
    second = review(log, log.ask(), "CORRECTED", "It is 750 a day.")
    third = log.ask()
    assert third.reviewed.request_id == second.request_id
    assert log.audit.erase(Target(subject="c1")).requests == 3
    with pytest.raises(selfrag.NotFoundError, match="erased"):
        log.client.get_answer(third.request_id)
    assert "It is 750" not in str(log.records())
    assert log.sql("SELECT * FROM audit_verdicts") == []
    assert log.ask().text == WRONG
    assert replays(log)


def test_erasing_a_reviewer_removes_the_name_and_the_verdict(embedded):
    first, served = correct(embedded), embedded.ask()
    embedded.client.audit.erase(Target(end_user="reviewer"))
    assert not embedded.client.get_answer(first.request_id).HasField("later_review")
    with pytest.raises(selfrag.NotFoundError):
        embedded.client.get_answer(served.request_id)
    assert embedded.ask().text == WRONG
    assert ':"reviewer"' not in "".join(embedded.client.audit.export())


def test_retention_removes_a_verdict(tmp_path):
    with deploy(tmp_path, audit={"retention_days": 1}) as deployment:
        correct(deployment)
        deployment.retain(time.time() + 3 * 86_400)
        assert deployment.sql("SELECT * FROM audit_verdicts") == []
        assert deployment.ask().text == WRONG


def test_a_correction_is_marked_as_reviewed_in_a_terminal_and_in_prose(embedded, capsys):
    correct(embedded)
    prose = Prose()
    for part in embedded.client.stream_answer(QUESTION, explain=True):
        prose.write(part)
    assert prose.text.startswith(f"{RIGHT} [1] [reviewed]\n\n[Corrected by reviewer on 2")
    assert strip_markup(prose.text) == RIGHT
    show_answer(part.answer)
    shown = capsys.readouterr().out
    assert all(words in shown for words in ("Corrected by reviewer on", "reviewed · ", "(correction)"))


def test_verdicts_follow_the_permissions_and_editions_of_real_documents(real):
    staff = real.scoped(tenant="verdicts", groups=["staff"], end_user="ann")
    question = "What is the daily withdrawal limit?"
    staff.upsert([DocumentInput(id="limits", text="The daily withdrawal limit is 500 euros.")])
    staff.upsert([DocumentInput(id="plans", text="Branches will close in May.", allowed_groups=["staff"])])
    first = staff.answer(question)
    staff.audit.review(first.request_id, Review(verdict="REVIEW_VERDICT_CORRECTED", correction=RIGHT))
    chat = staff.conversations.create().id
    assert staff.answer("What's the limit on daily withdrawals?", conversation_id=chat).text == RIGHT
    assert RIGHT not in str(staff.conversations.get(chat))
    assert not staff.scoped(groups=[]).answer(question).HasField("reviewed")
    newer = DocumentInput(
        id="new", text="The daily withdrawal limit is 900 euros.", edition=Edition(supersedes=["limits"])
    )
    staff.upsert([newer])
    assert "900" in staff.answer(question).text
    staff.delete("limits")
    assert staff.get_answer(first.request_id).changed_sources[0].current_version == 0
