"""Erasure, legal holds and retention."""

import asyncio
import json
import threading
import time

import pytest

import selfrag
from selfrag.record.events import SOURCE_LABEL
from selfrag.v1.audit_pb2 import REPLAY_RESULT_IDENTICAL
from selfrag.v1.events_pb2 import RequestFilter, Review, Target
from tests.support.scripted import Doc, Line

DAY = 86_400
TARGETS = {
    "request": lambda answer: Target(request_id=answer.request_id),
    "user": lambda _: Target(end_user="GONE-user"),
    "subject": lambda _: Target(subject="GONE-subject"),
    "document": lambda _: Target(document_id="GONE.md"),
}


def two_requests(deployment):
    """One whose every word says GONE, and one that shares nothing with it."""
    kept = deployment.ask("Kept?", end_user="kept", subject="kept")
    deployment.script.docs = [Doc("GONE.md", [Line("GONE answer.")], text="GONE passage.")]
    client = deployment.client.scoped(end_user="GONE-user", subject="GONE-subject", labels={"ticket": "GONE"})
    gone = client.answer("GONE question?", idempotency_key="key")
    client.send_feedback(gone.request_id, comment="GONE comment")
    deployment.audit.review(
        gone.request_id, Review(verdict="REVIEW_VERDICT_CORRECTED", correction="GONE correction")
    )
    return kept, gone


def recorded_ids(deployment):
    return {summary.request_id for summary in deployment.audit.list_requests().requests}


@pytest.mark.parametrize("kind", TARGETS)
def test_erasure_takes_all_of_the_text_and_nobody_elses_and_the_chain_still_verifies(log, kind):
    kept, gone = two_requests(log)
    planned = log.audit.erase(TARGETS[kind](gone), dry_run=True)
    assert "GONE" in "".join(log.audit.export())
    done = log.audit.erase(TARGETS[kind](gone), "Article 17")
    assert (done.requests, done.events) == (planned.requests, planned.events) == (1, 7)

    text = "".join(log.audit.export())
    assert "GONE" not in text
    assert "Kept?" in text
    assert log.verify(receipts=[kept.receipt, gone.receipt, done.receipt]).receipts == 3
    [erasure] = [record["body"]["erasure"] for record in log.records() if "erasure" in record["body"]]
    assert erasure["request_ids"] == [gone.request_id]

    summary = log.audit.get_request(gone.request_id).summary
    assert (summary.erased, summary.question, summary.scope.subject, summary.support) == (True, "", "", 0.9)
    assert not log.audit.list_requests(RequestFilter(subject="GONE-subject")).requests
    assert {replayed.result for replayed in log.audit.replay()} == {REPLAY_RESULT_IDENTICAL}
    with pytest.raises(selfrag.NotFoundError, match="erased"):
        log.client.scoped(end_user="GONE-user").get_answer(gone.request_id)


def test_erasing_a_name_also_takes_it_from_reviewers_searches_and_leaves_no_way_to_test_for_it(log):
    _, gone = two_requests(log)
    log.audit.list_requests(RequestFilter(subject="GONE-subject"))
    [record] = [
        r for r in log.records() if r["body"].get("request_id") == gone.request_id and "request" in r["body"]
    ]
    log.audit.erase(Target(subject="GONE-subject"))
    assert "GONE" not in "".join(log.audit.export())
    for name_id in (record["body"]["scope"]["subject"], record["body"]["scope"]["end_user"]):
        assert log.sql("SELECT 1 FROM audit_names WHERE id = :id", id=name_id) == []


def test_people_can_erase_themselves(embedded):
    two_requests(embedded)
    embedded.client.scoped(end_user="GONE-user", subject="GONE-subject").audit.erase(
        Target(end_user="GONE-user")
    )
    assert "GONE" not in "".join(embedded.audit.export())


def test_a_document_that_a_search_only_listed_does_not_cost_the_answer_its_record(log):
    log.script.docs.append(Doc("GONE.md", relevance=0))
    answer = log.ask()
    assert log.audit.erase(Target(document_id="GONE.md")).requests == 0
    assert "GONE" not in "".join(log.audit.export())
    assert log.client.get_answer(answer.request_id) == answer


def test_a_document_of_the_same_id_in_another_collection_is_another_document(embedded):
    embedded.ask(collection="other")
    assert embedded.audit.erase(Target(document_id="policy.md")).events == 0


def test_erased_text_leaves_no_copy_in_the_database_files(embedded):
    _, gone = two_requests(embedded)
    [(sealed,)] = embedded.sql(
        "SELECT sealed FROM audit_texts WHERE sequence = :at", at=gone.receipt.sequence
    )

    def on_disk():
        return any(sealed[:40] in path.read_bytes() for path in embedded.data_dir.glob("audit.db*"))

    assert on_disk()
    embedded.audit.erase(Target(request_id=gone.request_id))
    assert not on_disk()


def test_an_answer_that_is_erased_while_it_streams_records_no_more_text(embedded):
    embedded.script.docs = [Doc("a", [Line("GONE one."), Line("GONE two.")])]
    erased = threading.Event()
    embedded.script.before["Reflect"] = lambda asked, _: asyncio.to_thread(
        erased.wait, 30 * bool(asked.question.prefix)
    )
    stream = embedded.client.scoped(subject="s").stream_answer("GONE?")
    next(stream)
    embedded.audit.erase(Target(subject="s"))
    erased.set()
    list(stream)
    assert "GONE" not in "".join(embedded.audit.export())
    embedded.verify()


@pytest.mark.parametrize("held", [*TARGETS, "everything"])
def test_a_hold_blocks_erasure_and_retention_until_it_is_released(log, held):
    kept, gone = two_requests(log)
    hold = log.audit.place_hold(
        TARGETS[held](gone) if held in TARGETS else Target(everything=True), "Case 12"
    )
    assert [(listed.id, listed.reason) for listed in log.audit.list_holds()] == [(hold.id, "Case 12")]
    for target in TARGETS.values():
        with pytest.raises(selfrag.PreconditionError, match=hold.id):
            log.audit.erase(target(gone))
    log.retain(time.time() + 400 * DAY)
    assert recorded_ids(log) == ({gone.request_id} if held in TARGETS else {gone.request_id, kept.request_id})
    assert "GONE correction" in "".join(log.audit.export())
    log.verify()

    log.audit.release_hold(hold.id)
    assert log.audit.list_holds() == []
    assert log.audit.erase(TARGETS["subject"](gone)).requests == 1
    log.verify()


def test_a_hold_covers_requests_that_come_later_and_no_one_elses(embedded):
    embedded.audit.place_hold(Target(subject="GONE-subject"), "Case 12")
    kept, gone = two_requests(embedded)
    with pytest.raises(selfrag.PreconditionError):
        embedded.audit.erase(Target(request_id=gone.request_id))
    assert embedded.audit.erase(Target(request_id=kept.request_id)).requests == 1


def test_retention_keeps_a_year_then_leaves_headers_that_still_verify(log):
    answer = log.ask()
    log.retain(time.time() + 364 * DAY)
    assert recorded_ids(log) == {answer.request_id}
    log.retain(time.time() + 366 * DAY)
    bodies = [json.loads(line).get("body") for line in log.audit.export(omit_text=True)]
    assert [next(key for key in body if key == "retention") for body in bodies if body] == ["retention"]
    for table in ("audit_texts", "audit_tags", "audit_names", "audit_requests"):
        assert log.sql(f"SELECT * FROM {table}") == []
    assert log.verify(receipts=[answer.receipt]).first_sequence == 1


def test_a_late_review_keeps_its_request(embedded):
    answer = embedded.ask()
    embedded.sql("UPDATE audit_records SET time = time - :age", age=400 * DAY * 10**6)
    embedded.audit.review(answer.request_id, Review(verdict="REVIEW_VERDICT_APPROVED"))
    embedded.retain(time.time())
    kept = embedded.client.get_answer(answer.request_id)
    assert kept.later_review.verdict == "approved"
    kept.ClearField("later_review")
    assert kept == answer


@pytest.mark.parametrize("target", [Target(), Target(subject=""), Target(everything=True)])
def test_erasure_needs_a_name(embedded, target):
    with pytest.raises(selfrag.InvalidInputError, match="name a request"):
        embedded.audit.erase(target)


@pytest.mark.parametrize("use", ["search", "read"])
def test_a_hold_keeps_whole_every_request_that_names_its_document(log, use):
    client = log.client.scoped(end_user="GONE-user")
    log.audit.place_hold(Target(document_id="policy.md"), "Case 12")
    client.search("GONE?") if use == "search" else client.get_document("policy.md")
    log.script.docs = [Doc("other.md", [Line("It is 500.")])]
    log.ask()
    log.retain(time.time() + 400 * DAY)
    assert [summary.scope.end_user for summary in log.audit.list_requests().requests] == ["GONE-user"]
    log.verify()


def test_a_held_body_cannot_vanish_among_those_that_retention_removed(embedded):
    held, _ = embedded.ask(), embedded.ask()
    embedded.audit.place_hold(Target(request_id=held.request_id), "Case 12")
    embedded.retain(time.time() + 400 * DAY)
    embedded.verify()
    embedded.sql("UPDATE audit_records SET body = NULL WHERE sequence = 4")
    with pytest.raises(selfrag.BrokenChainError, match="retention events account for"):
        embedded.verify()


def test_erasing_a_document_takes_its_name_from_errors_too(embedded):
    embedded.script.docs = [Doc("GONE.md", restricted=True)]
    with pytest.raises(selfrag.NotFoundError, match="GONE"):
        embedded.client.get_document("GONE.md")
    embedded.audit.erase(Target(document_id="GONE.md"))
    assert "GONE" not in "".join(embedded.audit.export())


def test_a_callers_evidence_is_not_the_document_whose_id_is_its_position(embedded):
    checked = embedded.client.verify("It is 500.", evidence=["The limit is 500."])
    assert embedded.audit.erase(Target(document_id="0")).events == 0
    result = embedded.audit.get_request(checked.request_id).events[-2].event.result
    assert result.verification.segments[0].citations[0].document_id == "0"


def test_a_repair_cannot_bring_back_the_question_of_an_erased_request(embedded):
    gone = embedded.ask("GONE?")
    embedded.audit.erase(Target(request_id=gone.request_id))
    with pytest.raises(selfrag.NotFoundError, match="erased"):
        embedded.ask("GONE?", labels={SOURCE_LABEL: gone.request_id})
    assert "GONE" not in "".join(embedded.audit.export())
