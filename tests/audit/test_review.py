"""Searching, reviewing and replaying."""

from datetime import UTC, datetime, timedelta

import pytest

import selfrag
from selfrag.v1 import audit_pb2 as pb
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.events_pb2 import RequestFilter, Review
from selfrag.v1.policy_pb2 import Policy
from tests.audit.conftest import deploy
from tests.support.scripted import Doc, Line


def ask_from(deployment, question, *docs, **scope):
    deployment.script.docs = list(docs)
    return deployment.ask(question, **scope)


def found(deployment, **where):
    return [summary.question for summary in deployment.audit.list_requests(RequestFilter(**where)).requests]


def test_requests_are_found_by_each_field_and_by_several(log):
    ask_from(log, "old", Doc("policy", [Line("A.")], version=2), end_user="ann", labels={"ticket": "1"})
    between = datetime.now(UTC)
    ask_from(log, "weak", Doc("policy", [Line("B.", support=0.3)], version=3), end_user="ann", subject="c1")
    ask_from(log, "none", Doc("policy", relevance=0, version=3), subject="c1", collection="hr")

    assert found(log) == ["none", "weak", "old"]
    assert found(log, end_user="ann") == ["weak", "old"]
    assert found(log, end_user="ann", subject="c1") == ["weak"]
    assert found(log, end_user="c1") == []
    assert found(log, labels={"ticket": "1"}) == ["old"]
    assert found(log, to_time=between) == ["old"]
    assert found(log, from_time=between) == ["none", "weak"]
    assert found(log, from_time=between + timedelta(days=1)) == []
    assert found(log, outcome=trace.OUTCOME_ABSTAINED) == found(log, collection="hr") == ["none"]
    assert found(log, max_support=0.5) == ["weak"]
    assert found(log, min_support=0.5) == ["old"]
    assert found(log, model="scripted") == found(log, model="scripted@1") == found(log)
    assert found(log, model="script") == found(log, model="%") == []
    assert found(log, document_id="policy") == ["weak", "old"]
    assert found(log, document_id="policy", document_version=3) == ["weak"]


def test_pages_neither_skip_nor_repeat_while_requests_arrive(log):
    for number in range(5):
        log.ask(f"Q{number}")
    questions, token = [], ""
    while True:
        page = log.audit.list_requests(page_size=2, page_token=token)
        questions += [summary.question for summary in page.requests]
        log.ask("Meanwhile")
        if not (token := page.next_page_token):
            break
    assert questions == ["Q4", "Q3", "Q2", "Q1", "Q0"]


def test_the_queue_holds_weak_and_unhelpful_answers_until_they_are_reviewed(log):
    ask_from(log, "good", Doc("a", [Line("A.")]))
    disliked = ask_from(log, "disliked", Doc("a", [Line("A.")]))
    weak = ask_from(log, "weak", Doc("a", [Line("B.", support=0.6)]))
    log.client.send_feedback(disliked.request_id, helpful=False)
    assert found(log, needs_review=True) == ["weak", "disliked"]
    log.audit.review(weak.request_id, Review(verdict="REVIEW_VERDICT_REJECTED", note="No."))
    assert found(log, needs_review=True) == ["disliked"]
    review = log.audit.get_request(weak.request_id).events[-2].event
    assert (review.review.note, review.scope.end_user) == ("No.", "reviewer")


def test_reviewers_reads_are_events(embedded):
    answer = embedded.ask()
    embedded.audit.list_requests()
    embedded.audit.get_request(answer.request_id)
    embedded.records()
    reads = [logged.event for logged in embedded.audit.tail(4)]
    assert [event.read.method for event in reads] == ["ListRequests", "GetRequest", "Export", "Tail"]
    assert {event.scope.end_user for event in reads} == {"reviewer"}
    assert list(reads[0].read.request_ids) == [reads[1].request_id] == [answer.request_id]


def test_statistics_count_questions(log):
    ask_from(log, "a", Doc("a", [Line("A.", support=0.9)]))
    ask_from(log, "b", Doc("a", [Line("B.", support=0.6)]))
    ask_from(log, "c")
    log.script.retrieve = 0
    log.ask("d")
    log.client.search("not a question")
    [bucket] = log.audit.statistics(bucket_seconds=366 * 86_400)
    assert (bucket.questions, bucket.retrieved, bucket.abstained, bucket.failed) == (4, 3, 1, 0)
    assert bucket.mean_support == pytest.approx(0.75)
    assert 0 < bucket.mean_seconds <= bucket.max_seconds


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda audit, _: audit.list_requests(RequestFilter(min_support=2)), "from 0 to 1"),
        (lambda audit, _: audit.list_requests(RequestFilter(document_version=3)), "needs its document"),
        (lambda audit, _: audit.list_requests(page_token="x"), "page token"),
        (lambda audit, _: audit.list_requests(page_size=501), "page size"),
        (lambda audit, id_: audit.review(id_, Review()), "approve, correct or reject"),
        (
            lambda audit, id_: audit.review(id_, Review(verdict="REVIEW_VERDICT_CORRECTED")),
            "correction is empty",
        ),
        (lambda audit, _: list(audit.replay("lax")), "no policy preset"),
    ],
)
def test_bad_input_is_refused(embedded, call, message):
    with pytest.raises(selfrag.InvalidInputError, match=message):
        call(embedded.audit, embedded.ask().request_id)


def test_the_recorded_policy_reproduces_every_decision_with_no_model(log):
    log.script.is_open, log.script.revision, log.script.joint = (
        0.9,
        Line("Revised."),
        Line("Joint.", choice=1),
    )
    docs = [
        Doc("a", [Line("A1.", support=0.1, choice=0), Line("A2.")]),
        Doc("b", [Line("B1."), Line("B2.", support=0.3)]),
    ]
    asked = [
        {},
        {"policy": "strict"},
        {"policy": Policy(early_stopping=False)},
        {"plain": True},
        {"choices": "xy"},
    ]
    for log.script.docs in (docs, docs[:1], []):
        for options in asked:
            log.client.answer("Q", **options)
    calls = len(log.script.calls)
    assert [replayed.result for replayed in log.audit.replay()] == [pb.REPLAY_RESULT_IDENTICAL] * 15
    assert len(log.script.calls) == calls


def test_another_policy_lists_what_would_change_and_what_it_cannot_know(embedded):
    ask_from(embedded, "firm", Doc("a", [Line("A.")]))
    ask_from(embedded, "weak", Doc("a", [Line("B.", support=0.6)]))
    firm, weak = embedded.audit.replay("strict")
    assert firm.result == pb.REPLAY_RESULT_SAME_ANSWER
    assert weak.result == pb.REPLAY_RESULT_UNDECIDED
    assert [action.candidate_kind for action in weak.missing] == [trace.CANDIDATE_KIND_REVISION]
    assert [rejection.reason for rejection in weak.rejections] == ["IsSup 0.600 is below 0.8"]

    _, weak = embedded.audit.replay(
        Policy(preset="strict", max_hops=0, max_revisions=0, max_retries=0, allow_quotes=False)
    )
    assert (weak.result, weak.recorded_outcome, weak.outcome) == (
        pb.REPLAY_RESULT_CHANGED,
        trace.OUTCOME_SUPPORTED,
        trace.OUTCOME_ABSTAINED,
    )
    _, weak = embedded.audit.replay(Policy(support_threshold=0.8))
    assert (weak.result, weak.outcome) == (pb.REPLAY_RESULT_CHANGED, trace.OUTCOME_PARTIALLY_SUPPORTED)


def test_replay_leaves_out_the_platforms_own_traffic(embedded):
    asked = embedded.ask()
    embedded.ask(purpose="PURPOSE_FINETUNE")
    assert [replayed.request_id for replayed in embedded.audit.replay("strict")] == [asked.request_id]


def test_the_same_review_sent_twice_is_recorded_once(log):
    request_id, review = log.ask().request_id, Review(verdict="REVIEW_VERDICT_APPROVED")
    receipts = [log.audit.review(request_id, review, replaces=0) for _ in range(2)]
    assert receipts[0].sequence == receipts[1].sequence


def test_a_request_lists_the_exports_that_held_it(log):
    first, second = (log.ask(subject=subject).request_id for subject in ("c-1", "c-2"))
    log.records(RequestFilter(subject="c-1"))
    log.records()
    later = log.ask().request_id

    def exports(request_id):
        return sum(
            logged.event.read.method == "Export" for logged in log.audit.get_request(request_id).events
        )

    assert list(map(exports, (first, second, later))) == [2, 1, 0]


def test_an_export_without_text_does_not_name_the_subject_of_its_filter(log):
    log.ask(subject="c-1")
    proof = log.verify(log.audit.export(RequestFilter(subject="c-1"), omit_text=True))
    assert (proof.filter, proof.requests, proof.withheld) == ({"subject": "(omitted)"}, 1, False)


def test_the_random_sample_is_the_answers_whose_ids_fall_below_its_share(tmp_path):
    with deploy(tmp_path, audit={"review_sample": 0.5}) as log:
        ids = [log.ask().request_id for _ in range(12)]
        queued = log.audit.list_requests(RequestFilter(needs_review=True)).requests
        assert {summary.request_id for summary in queued if summary.sampled} == {i for i in ids if i < "8"}


def test_an_unchecked_answer_joins_the_queue_and_a_served_correction_does_not(log):
    log.client.answer("Plainly?", plain=True)
    log.audit.review(
        log.ask().request_id, Review(verdict="REVIEW_VERDICT_CORRECTED", correction="It is 600.")
    )
    assert log.ask().text == "It is 600."
    queued = log.audit.list_requests(RequestFilter(needs_review=True)).requests
    assert [summary.question for summary in queued] == ["Plainly?"]
