import pytest

from selfrag.frontends.console.explanation import explain
from selfrag.frontends.console.identity import Identity
from selfrag.frontends.console.ordered_trace import trace_lines
from selfrag.frontends.console.recorded_request import RecordedRequest
from selfrag.frontends.console.templating import TEMPLATES
from selfrag.frontends.console.terms import plain_reason
from selfrag.v1.audit_pb2 import LoggedEvent
from selfrag.v1.documents_pb2 import DocumentInput
from selfrag.v1.gateway_pb2 import AnswerResponse
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.trace_pb2 import TraceEntry
from tests.support.scripted import Doc, Line


@pytest.fixture
def two_documents(client):
    client.upsert([DocumentInput(id=name, text=f"It is so in {name}") for name in ("a.md", "b.md")])


@pytest.mark.usefixtures("two_documents")
def test_an_answer_is_explained_by_its_decisions(client, script):
    script.docs = [Doc("a.md", [Line("It is so.")]), Doc("b.md", relevance=0.01)]
    answer = client.answer("Is it so?", policy=Policy(relevance_threshold=0.5), explain=True)
    assert explain(answer.trace, answer) == [
        "The documents were searched, which found 2 passages.",
        "The best was judged 90% likely to be relevant, and 1 passage fell short of the policy's minimum.",
        "The model wrote the answer from the passages.",
        "A check found that the passages support it.",
        "The chance that it is right and complete was estimated at 90%.",
    ]


@pytest.mark.usefixtures("two_documents")
def test_the_trace_keeps_its_order_and_never_calls_an_irrelevant_passage_relevant(client, script):
    script.small, script.docs = True, [Doc("a.md", [Line("So.")]), Doc("b.md", relevance=0.07)]
    recorded = RecordedRequest(client.audit.get_request(client.answer("Is it so?").request_id))
    kinds = [logged.event.WhichOneof("payload") for logged in recorded.of_kind("step", "decision")]
    assert ["decision" if line.label.startswith("→") else "step" for line in recorded.lines] == kinds
    details = {line.label: line.detail for top in recorded.lines for line in (top, *top.children)}
    [label] = [passage.label for passage in recorded.passages if passage.hit.document_id == "b.md"]
    assert details[f"{label} IsRel"] == "[Relevant] 0.07  (critic)"
    assert details[f"→ keep {label}:"].startswith("this policy keeps every passage")


@pytest.mark.parametrize("name", ["conviction", "generator confidence"])
def test_a_reason_names_its_score_in_plain_words(name):
    expected = "the writing model's own confidence (0.076) is below the policy's minimum of 0.3"
    assert plain_reason(f"{name} 0.076 is below 0.3") == expected


def test_unknown_kinds_give_their_own_reasons():
    decision = {"kind": 99, "reason": "a reviewer corrected it", "passage_id": "unseen"}
    entries = [TraceEntry(step={"action": {"kind": 99}}), TraceEntry(decision=decision)]
    assert explain(entries, AnswerResponse()) == ["A reviewer corrected it."]
    assert [line.detail for line in trace_lines(entries, {})] == ["", "a reviewer corrected it"]


def test_an_answer_from_an_unknown_kind_of_step_is_explained_by_its_release():
    step = {"action": {"kind": 99}, "candidate": {"id": "c1"}}
    release = {"kind": "DECISION_KIND_RELEASE", "candidate_id": "c1", "reason": "a reviewer wrote it"}
    entries = [TraceEntry(step=step), TraceEntry(decision=release)]
    answer = AnswerResponse(outcome="OUTCOME_SUPPORTED")
    assert explain(entries, answer) == ["The answer was given because a reviewer wrote it."]


def test_an_export_is_listed_among_the_readers(client):
    found = client.audit.get_request(client.answer("Is it so?").request_id)
    found.events.append(LoggedEvent(event={"scope": {"end_user": "bo"}, "read": {"method": "Export"}}))
    context = {"recorded": RecordedRequest(found), "identity": Identity(), "fields": {}, "problem": ""}
    page = TEMPLATES.get_template("request.html").render(context)
    assert "· exported</dt> <dd><bdi>bo</bdi>" in " ".join(page.split())
