"""Documents that disagree."""

import pytest

from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.audit_pb2 import REPLAY_RESULT_IDENTICAL
from selfrag.v1.documents_pb2 import DocumentInput, Edition, File
from selfrag.v1.events_pb2 import RequestFilter
from selfrag.v1.gateway_pb2 import GAP_KIND_CONFLICT
from selfrag.v1.policy_pb2 import Policy
from tests.support.scripted import Doc, Line


@pytest.fixture
def disagreeing(script):
    script.docs = [Doc("old", [Line("41 cents.")]), Doc("new", text="It is 58 cents.", contradiction=0.95)]


def test_a_conflict_is_quoted_named_recorded_and_sent_to_review(disagreeing, client):
    *streamed, last = client.stream_answer("What is the rate?", explain=True)
    answer = last.answer
    assert [message.segment.text for message in streamed] == ["41 cents.", "It is 58 cents."]
    assert (answer.outcome, answer.segments[1].quoted) == (trace.OUTCOME_PARTIALLY_SUPPORTED, True)
    [gap] = answer.gaps
    assert (gap.kind, [citation.document_id for citation in gap.citations]) == (
        GAP_KIND_CONFLICT,
        ["old", "new"],
    )
    assert "old (2021-01-01) and new (no date given)" in answer.text
    assert trace.DECISION_KIND_CONFLICT in [entry.decision.kind for entry in answer.trace]
    assert [replayed.result for replayed in client.audit.replay()] == [REPLAY_RESULT_IDENTICAL]
    [queued] = client.audit.list_requests(RequestFilter(needs_review=True)).requests
    assert queued.request_id == answer.request_id


@pytest.mark.parametrize("threshold", [0.96, 1])
def test_a_contradiction_below_the_threshold_changes_nothing(disagreeing, client, threshold):
    answer = client.answer("What is the rate?", policy=Policy(conflict_threshold=threshold))
    assert (answer.text, answer.outcome) == ("41 cents.", trace.OUTCOME_SUPPORTED)


def store(client, files, **editions):
    for name, text in files.items():
        file = File(name=name.rpartition("/")[2], data=text.encode())
        [change] = client.upsert([DocumentInput(id=name, file=file, edition=editions.get(name[:3]))])
        assert not change.error


PARKING = {
    "old.md": "# Parking\n\nIn force from 1 March 2019.\n\nA parking permit costs 30 euros a month.",
    "new.md": "# Parking\n\nIn force from 1 June 2024.\n\nStaff pay 45 euros a month for a parking permit.",
}


@pytest.mark.slow
def test_the_real_models_show_both_editions_until_one_supersedes_the_other(real):
    client, question = real.scoped(tenant="editions"), "How much is a parking permit?"
    store(client, PARKING)
    answer = client.answer(question)
    assert [gap.kind for gap in answer.gaps] == [GAP_KIND_CONFLICT]
    assert all(words in answer.text for words in ("30 euros", "45 euros", "1 March 2019", "1 June 2024"))

    store(client, PARKING, new=Edition(effective_from="2024-06-01", supersedes=["old.md"]))
    today, before = client.answer(question), client.answer(question, as_of="2020-01-01")
    assert ("45" in today.text, "30" in today.text, "30" in before.text, "45" in before.text) == (
        True,
        False,
    ) * 2
    assert today.segments[0].citations[0].effective_from == "2024-06-01"
    assert not today.gaps and not before.gaps


@pytest.mark.slow
def test_the_real_models_see_no_conflict_between_folders_that_the_question_tells_apart(real):
    client, hours = real.scoped(tenant="folders"), {"France": 35, "Spain": 40, "Norway": 37}
    store(
        client,
        {
            f"{name}/hours.md": f"# Working week\n\nThe week has {n} working hours."
            for name, n in hours.items()
        },
    )
    answer = client.answer("How many working hours does the week have in Norway?")
    assert ("37" in answer.text, "35" in answer.text, "40" in answer.text, list(answer.gaps)) == (
        True,
        False,
        False,
        [],
    )
