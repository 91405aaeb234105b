"""`selfrag finetune shadow`."""

from unittest.mock import patch

import pytest

from selfrag import Client
from selfrag.app.embedded import in_background
from selfrag.app.wiring import run
from selfrag.finetune.shadow import compare, report
from selfrag.runtime.settings import Settings
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.audit_pb2 import ListRequestsResponse, RequestSummary
from selfrag.v1.documents_pb2 import DocumentInput
from selfrag.v1.events_pb2 import RequestFilter, Review, Target
from tests.frontends.cli.process import failure, json_output, selfrag
from tests.support.shadowing import LIVE, shadowed
from tests.support.waiting import eventually

KINDS = {
    "same_words": (LIVE, "it is  500"),
    "both_abstained": (None, None),
    "one_contains_the_other": (LIVE, "500"),
    "only_candidate_abstained": (LIVE, None),
    "only_live_abstained": (None, LIVE),
    "different_words": (LIVE, "It is 600."),
}


def pair(live=(), **fields):
    common = {"outcome": trace.OUTCOME_SUPPORTED, "answer": LIVE}
    return RequestSummary(
        **common | {"model": "new@1"} | fields,
        live=RequestSummary(**common | {"model": "old@1"} | dict(live)),
    )


def test_the_report_sorts_the_pairs_and_says_what_reviewers_thought(tmp_path):
    with shadowed(tmp_path) as both, patch("selfrag.finetune.shadow._PAGE_SIZE", 4):

        def command(*options):
            return selfrag("finetune", "shadow", "--server", both.address, *options)

        assert "SELFRAG_SHADOW__MODEL" in command().stdout
        ids = {}
        for kind, texts in (KINDS | {"erased": (LIVE, LIVE)}).items():
            both.write(*texts)
            ids[kind] = both.shadow_of(both.ask(end_user=kind)).live.request_id
        both.audit.erase(Target(end_user="erased"))
        both.audit.review(ids["same_words"], Review(verdict="REVIEW_VERDICT_APPROVED"))
        both.audit.review(ids["different_words"], Review(verdict="REVIEW_VERDICT_REJECTED"))
        both.client.scoped(end_user="different_words").send_feedback(ids["different_words"], helpful=False)

        found, text = json_output(command("--json")), command().stdout
        [comparison] = found["comparisons"]
        assert comparison["kinds"] == dict.fromkeys(KINDS, 1)
        assert (comparison["pairs"], comparison["differ"]["value"]) == (6, pytest.approx(4 / 6))
        assert comparison["measures"]["abstained"]["live"]["value"] == pytest.approx(2 / 6)
        confidence = comparison["measures"]["mean_confidence"]["difference"]
        assert (confidence["questions"], confidence["low"], "(too few pairs)" in text) == (3, None, True)
        said = {
            group: {name: count for name, count in counts.items() if count}
            for group, counts in comparison["opinions_of_live_answers"].items()
        }
        assert said == {
            "agree": {"pairs": 2, "approved": 1},
            "differ": {"pairs": 4, "rejected": 1, "unhelpful": 1},
        }
        differing = [ids[kind] for kind in reversed(list(KINDS)[2:])]
        assert [one["live"] for one in comparison["differing_pairs"]] == differing
        assert found["left_out"]["erased_or_damaged"] == 1
        assert "agreement, and not correctness" in found["notice"] and found["notice"] in text
        assert "differ in 67% (30% to 90%)" in text and ids["same_words"] not in text
        assert all(f"{live}  {live}shadow" in text for live in differing)

        assert json_output(command("--json", "--limit", 5))["left_out"]["beyond_limit"] == 2
        assert json_output(command("--json", "--user", "same_words"))["comparisons"][0]["pairs"] == 1
        for narrowing in (("--model", "another"), ("--to", "2020-01-01"), ("--tenant", "other")):
            assert not json_output(command("--json", *narrowing))["comparisons"]
        assert failure(command("--model", "")) == "error: --model is empty"

        listed = selfrag("audit", "list", "--shadow", "--server", both.address).stdout
        assert listed.count("shadow") == len(listed.splitlines()) == 7
        shown = selfrag("audit", "show", f"{differing[0]}shadow", "--server", both.address).stdout
        assert "Purpose   shadow" in shown and "It is 600." in shown
        reads = (logged.event.read for logged in both.audit.tail(1000))
        assert any(read.filter.shadow and differing[0] in read.request_ids for read in reads)


def test_differences_are_paired_and_are_the_candidates_value_less_the_live_one():
    shadows = [
        pair({"seconds": n, "confidence": n / 50}, seconds=n + 2, confidence=n / 50 - 0.01)
        for n in range(1, 41)
    ]
    measures = compare([*shadows, pair(error_code="DEADLINE_EXCEEDED", seconds=300, outcome=0)])["measures"]
    # The times vary far more than they differ, so only a paired interval is this narrow.
    assert measures["median_seconds"]["difference"] == {"value": 2, "low": 2, "high": 2, "questions": 40}
    assert measures["mean_confidence"]["difference"]["high"] == pytest.approx(-0.01)
    assert measures["failed"]["difference"]["value"] == pytest.approx(1 / 41)
    assert measures["supported"]["candidate"]["value"] == 1


def test_a_sign_makes_an_answer_differ():
    assert compare([pair({"answer": "5"}, answer="-5")])["differ"]["value"] == 1


def test_each_pair_of_models_is_compared_apart_and_what_is_no_pair_is_counted():
    class Audit:
        def list_requests(self, where, **paging):
            shadows = [
                pair(),
                pair({"model": "old@2"}),
                pair(model="new@2", error_code="INTERNAL"),
                pair(error_code="CANCELLED"),
                pair(model="", error_code="UNAVAILABLE"),
                pair({"damaged": True}),
                RequestSummary(model="new@1"),
            ]
            return ListRequestsResponse(requests=shadows, total=len(shadows), withheld=True)

    found = report(Audit(), RequestFilter(shadow=True), 100)
    assert [(one["candidate"], one["live"], one["pairs"]) for one in found["comparisons"]] == [
        ("new@1", "old@1", 1),
        ("new@1", "old@2", 1),
        ("new@2", "old@1", 1),
    ]
    assert found["comparisons"][2]["differ"] is None and found["withheld"]
    assert found["left_out"] == {
        "cancelled": 1,
        "candidate_unavailable": 1,
        "erased_or_damaged": 2,
        "beyond_limit": 0,
    }


@pytest.mark.slow
def test_the_default_model_agrees_with_itself_as_a_candidate(tmp_path):
    shadow = {"model": "google/flan-t5-base", "share": 1}
    settings = Settings(data_dir=tmp_path, listen="127.0.0.1:0", shadow=shadow, timeout_seconds=1200)
    with (
        in_background(run(settings)) as running,
        Client(running.address, timeout=1200, end_user="ana") as client,
    ):
        text = "Full-time employees get 28 days of paid annual leave each year. Interns get 10 days."
        client.upsert([DocumentInput(id="leave.md", text=text)])
        chat, answers = client.conversations.create().id, []
        for question in (
            "How many days of annual leave do employees get?",
            "And interns?",
            "Who won the cup?",
        ):
            answers.append(client.answer(question, conversation_id=chat))
            eventually(
                lambda: client.audit.list_requests(RequestFilter(shadow=True)).total == len(answers), 1200
            )
        assert "28" in answers[0].text and len(client.conversations.get(chat).turns) == 3
        found = json_output(selfrag("finetune", "shadow", "--json", "--server", running.address))
    [comparison] = found["comparisons"]
    assert comparison["candidate"] == comparison["live"]
    assert (comparison["pairs"], comparison["differ"]["value"]) == (3, 0)
    assert comparison["measures"]["mean_confidence"]["difference"]["value"] == pytest.approx(0, abs=1e-3)
