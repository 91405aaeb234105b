"""What curation learns from an answer, through a real gateway and audit log with scripted models."""

import json
import time

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

import selfrag
from selfrag.finetune import tables
from selfrag.finetune.lineage import list_models, record_model
from selfrag.finetune.store import open_store
from selfrag.v1.events_pb2 import RequestFilter, Review, Target
from selfrag.v1.policy_pb2 import RETRIEVAL_MODE_NEVER, Policy
from selfrag.v1.question_pb2 import Turn
from tests.audit.conftest import Deployment
from tests.finetune.curating import Curation
from tests.support.scripted import Doc, Line, Script, scripted_gateway

FAULT = "P[Relevant]It is 900.[No support / Contradictory][Utility:1]"
REPAIRED = "P[Relevant]It is 500.[Fully supported][Utility:5]"


@pytest.fixture
def curation(client, tmp_path):
    return Curation(client, tmp_path)


@pytest.fixture
def weak(script, client):
    """Ask a question whose one candidate is unsupported. A later try from the same passage is right."""

    def ask(question="What is the limit?", **scope):
        script.docs = [Doc("a", [Line("It is 900.", support=0.05)])]
        answer = client.scoped(**scope).answer(question)
        script.docs = [Doc("a", [Line("It is 500.")])]
        return answer

    return ask


def correct(client, answer, correction):
    client.audit.review(answer.request_id, Review(verdict="REVIEW_VERDICT_CORRECTED", correction=correction))


def test_a_low_candidate_is_repaired_by_a_wider_search_and_kept_with_its_text_masked(weak, script, curation):
    answer = weak()
    assert curation.outputs() == [REPAIRED, FAULT]
    good, fault = curation.export()
    assert (good["instruction"], good["input"], good["request_id"]) == (
        "What is the limit?",
        "",
        answer.request_id,
    )
    assert (good["masked"], [fault["output"][start:end] for start, end in fault["masked"]]) == (
        [],
        ["It is 900."],
    )
    assert [request.limit for name, request in script.calls if name == "Search"][-1] == 12


def test_a_repair_searches_the_editions_that_the_question_asked_for(script, client, curation):
    script.docs = [Doc("a", [Line("It is 900.", support=0.05)])]
    client.answer("What is the limit?", where={"team": "hr"}, as_of="2023-05-01")
    script.docs = [Doc("a", [Line("It is 500.")])]
    assert curation.outputs() == [REPAIRED, FAULT]
    asked, *_, repaired = (request.filter for name, request in script.calls if name == "Search")
    assert (repaired.as_of, repaired.conditions) == ("2023-05-01", asked.conditions)


def test_a_rejected_candidate_is_repaired_by_the_answer_that_was_given(script, client, curation):
    script.docs, script.revision = [Doc("a", [Line("It is 900.", support=0.05)])], Line("It is 500.")
    client.answer("Q")
    searches = script.count("Search")
    assert curation.outputs() == [REPAIRED, FAULT]
    assert script.count("Search") == searches


@pytest.mark.parametrize("again", [Line("It is 400.", support=0.6), Line("It is 900.", support=0.9)])
def test_a_repair_that_is_weak_or_repeats_the_fault_is_never_taught(weak, script, curation, again):
    weak()
    script.docs = [Doc("a", [again])]
    assert curation.outputs() == [FAULT]


def test_an_abstention_is_taught_only_where_the_wider_search_finds_nothing(weak, script, curation):
    weak()
    script.docs = [Doc("a", relevance=0)]
    assert curation.outputs() == ["P[Irrelevant][Utility:1]", FAULT]


def test_a_teacher_repairs_where_one_is_configured(weak, script, curation, tmp_path):
    weak()
    stronger = Script(docs=[Doc("a", [Line("By the teacher.")])])
    with scripted_gateway(stronger, tmp_path / "teacher") as address:
        curation.finetune["teacher"] = address
        assert curation.run() == {"teacher": 1}
    assert "By the teacher." in curation.export()[0]["output"]


def test_a_reviewers_correction_comes_first_and_replaces_what_was_taught(script, client, curation):
    script.docs, curation.finetune["supported_share"] = [Doc("a", [Line("It is 900.")])], 1
    answer = client.answer("Q")
    assert curation.outputs() == ["P[Relevant]It is 900.[Fully supported][Utility:5]"]
    correct(client, answer, "It is 300.")
    # The critic finds no support for it, so it carries no IsSup at all.
    assert curation.outputs() == ["P[Relevant]It is 300.[Utility:5]", FAULT]
    assert curation.card["labelled_by"] == {"reviewer": 2}
    [row] = curation.export("critic")
    assert (row["claim"], row["label"], row["labelled_by"]) == ("It is 900.", "none", "reviewer")


def test_a_withdrawn_review_counts_as_none(script, client, curation):
    script.docs, curation.finetune["supported_share"] = [Doc("a", [Line("It is 900.")])], 1
    answer = client.answer("Q")
    unreviewed = curation.outputs()
    correct(client, answer, "It is 300.")
    assert client.answer("Q").text == "It is 300."
    assert curation.outputs() != unreviewed
    client.audit.review(answer.request_id, Review(verdict="REVIEW_VERDICT_WITHDRAWN"))
    assert curation.outputs() == unreviewed


def test_an_approval_overrules_the_critic(script, client, curation):
    script.docs = [Doc("a", [Line("It is 500.", support=0.35)])]
    client.audit.review(client.answer("Q").request_id, Review(verdict="REVIEW_VERDICT_APPROVED"))
    assert curation.outputs() == [REPAIRED]


def test_an_unhelpful_answer_loses_utility_and_keeps_its_honest_support(script, client, curation):
    script.docs = [Doc("a", [Line("It is a number.")])]
    client.send_feedback(client.answer("Q").request_id, helpful=False)
    script.docs = [Doc("a", [Line("It is 500.")])]
    assert curation.outputs() == [REPAIRED, "P[Relevant]It is a number.[Fully supported][Utility:1]"]
    assert curation.export()[1]["masked"]


def test_a_missing_support_is_not_a_low_one_and_such_text_is_never_fetched(script, client, curation):
    script.docs = [Doc("a", [Line("Useless, so never judged.", useful=0.01, support=0)])]
    client.answer("Q")
    client.answer("Hello", policy=Policy(retrieval_mode=RETRIEVAL_MODE_NEVER))
    assert curation.outputs() == []
    assert not any(entry.event.read.method == "GetRequest" for entry in client.audit.tail(500))


def test_its_reads_are_audited_and_its_own_traffic_is_marked_and_ignored(weak, script, client, curation):
    answer = weak()
    script.docs = [Doc("a", [Line("Also wrong.", support=0.01)])]
    assert curation.run() == {"unrepaired": 1}
    assert curation.run() == {}
    reads = [e.event for e in client.audit.get_request(answer.request_id).events if e.event.HasField("read")]
    assert (reads[0].scope.end_user, reads[0].scope.purpose) == ("finetune", 1)
    assert len(client.audit.list_requests(RequestFilter(method="Answer")).requests) == 2
    assert client.audit.statistics(bucket_seconds=10**7)[-1].questions == 1


def test_restricted_documents_opted_out_tenants_and_follow_ups_are_left_out(weak, script, client, curation):
    weak(groups=["board"])
    script.docs[0].restricted = True
    assert curation.run() == {"restricted": 1}

    weak(tenant="private")
    curation.finetune["excluded_tenants"] = "other, private"
    assert curation.run(client.scoped(tenant="private")) == {}
    with pytest.raises(selfrag.PreconditionError, match="opted out"):
        curation.export(tenant="private")

    script.docs = [Doc("a", [Line("It is 900.", support=0.05)])]
    client.answer("And that one?", history=[Turn(role="user", text="What is the limit?")])
    assert curation.outputs() == []


def test_tenants_stay_apart(weak, client, curation):
    weak("Of a", tenant="a")
    weak("Of b", tenant="b")
    for tenant in "ab":
        curation.run(client.scoped(tenant=tenant))
    assert {row["instruction"] for row in curation.export(tenant="a")} == {"Of a"}
    assert curation.export() == []


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_erasure_removes_the_examples_and_the_repair_for_good(request, weak, client, tmp_path, database):
    url = request.getfixturevalue("postgres_url") if database == "postgres" else None
    curation = Curation(client, tmp_path, database_url=url)
    gone, kept = weak("GONE?", subject="c1"), weak("Kept?")
    curation.outputs()
    files = [tmp_path / "out.jsonl", tmp_path / "out.held-out.jsonl"]
    record_model(curation.settings, identity="one@sha256:1", name="one", parent="base@0", data_files=files)
    record_model(
        curation.settings, identity="two@sha256:2", name="two", parent="moved@sha256:1", data_files=[]
    )
    assert list_models(curation.settings, only_erased=True) == []

    client.audit.erase(Target(request_id=gone.request_id))
    assert "GONE" not in "".join(client.audit.export())
    assert curation.run() == {"erased": 1}
    with open_store(curation.settings) as store:
        [(_, example)] = store.examples("default")
        assert not store.save("default", gone.request_id, 10**6, example, ())
        with store.database.writing() as connection:
            connection.execute(tables.cursors.delete())
            context = MigrationContext.configure(connection, opts={"version_table": "finetune_format"})
            assert compare_metadata(context, tables.schema) == []
    assert curation.run() == {}
    assert {row["request_id"] for row in curation.export()} == {kept.request_id}
    trained = list_models(curation.settings, only_erased=True)
    assert [(model.name, model.requests) for model in trained] == [("one", 1), ("two", 1)]


def test_erasing_a_document_that_only_the_repair_cited_removes_the_example(weak, script, client, curation):
    weak()
    script.docs = [Doc("a", relevance=0), Doc("b", [Line("It is 500.")])]
    assert curation.outputs() == [REPAIRED, FAULT]
    client.audit.erase(Target(document_id="b"))
    assert curation.outputs() == []


def test_an_outage_loses_nothing_and_is_no_dead_letter(weak, script, curation):
    async def down(*_):
        raise selfrag.UnavailableError("down")

    weak()
    script.before["Generate"] = down
    with pytest.raises(selfrag.UnavailableError):
        curation.run()
    script.before.clear()
    assert curation.outputs() == [REPAIRED, FAULT]


def test_duplicates_go_the_split_is_stable_and_the_card_counts(weak, curation):
    for question in ["What is the limit?", "what is the LIMIT", *(f"Question {n}?" for n in range(20))]:
        weak(question)
    assert len(curation.outputs()) == 42
    train, held_out = ({row["instruction"] for row in split} for split in curation.splits)
    assert held_out
    assert not train & held_out
    card = json.loads((curation.folder / "out.card.json").read_text())
    assert (card["kinds"], card["left_out"]["duplicates"]) == ({"regenerated": 21, "fault": 21}, 2)
    assert (card["requests"], card["answered_by"]) == (21, {"scripted@1": 21})
    curation.export("preference")
    assert {row["prompt"].splitlines()[1] for row in curation.splits[1]} == held_out


def test_supported_answers_are_mixed_in_and_abstentions_stay_a_minority(weak, script, client, curation):
    curation.finetune["supported_share"] = 1
    script.docs = [Doc("a", [Line("It is 500.")])]
    for number in range(8):
        client.answer(f"GoodAnswer {number}?")
    for number in range(5):
        weak(f"Unanswerable {number}?")
    script.docs = [Doc("a", relevance=0)]
    curation.outputs()
    assert curation.card["kinds"] == {"supported": 8, "abstention": 2, "fault": 5}


def test_a_preference_pair_has_trls_columns(weak, curation):
    weak()
    curation.run()
    [row] = curation.export("preference")
    assert (row["chosen"], row["rejected"]) == ("It is 500.", "It is 900.")
    assert row["prompt"] == (
        "### Instruction:\nWhat is the limit?\n\n"
        "### Input:\nThe first sentence. The second sentence.\n\n### Response:\n"
    )


def test_an_answer_that_a_reviewer_rejected_is_not_taught_by_another_request(script, client, curation):
    script.docs, curation.finetune["supported_share"] = [Doc("a", [Line("It is 900.")])], 1
    client.answer("Q?")
    client.audit.review(client.answer("q").request_id, Review(verdict="REVIEW_VERDICT_REJECTED"))
    assert curation.outputs() == [FAULT]
    assert [row["label"] for row in curation.export("critic")] == ["none"]


def test_a_correction_that_is_a_dead_letter_still_withdraws_the_answer(script, client, curation):
    script.docs, curation.finetune["supported_share"] = [Doc("a", [Line("It is 900.")])], 1
    answer = client.answer("Q")
    assert curation.outputs()
    correct(client, answer, "It is not so. " * 300)
    assert curation.run() == {"dead letters": 1}
    assert curation.export() == []


def test_a_passage_that_the_wider_search_never_saw_is_not_taught_as_irrelevant(weak, script, curation):
    weak()
    script.docs[0].after_rewrite = True

    async def deleted(request, _):
        request.queries[:] = ["anything"]

    script.before["Search"] = deleted
    assert curation.outputs() == [FAULT]


def test_examples_go_with_retention_since_no_erasure_could_find_them_later(weak, client, curation, tmp_path):
    weak()
    assert curation.outputs()
    Deployment(None, client, "", tmp_path / "data", {}).retain(time.time() + 400 * 86_400)
    later = weak("Later?")
    curation.run()
    assert {row["request_id"] for row in curation.export()} == {later.request_id}
