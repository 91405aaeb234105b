import pytest

from selfrag import (
    DeadlineError,
    OverloadedError,
    PreconditionError,
    SelfRagError,
    UnavailableError,
)
from selfrag.v1.events_pb2 import RequestFilter, Target
from selfrag.v1.gateway_pb2 import RATING_UNHELPFUL
from tests.frontends.browsing import store
from tests.support.scripted import Line

SENTENCES = "//*[contains(@class, 'sentence')]"


def questions(client):
    return client.audit.list_requests(RequestFilter(method="Answer")).requests


def open_source(web, page):
    return web.get(page.find(f"{SENTENCES}/@href")[0])


def test_each_sentence_shows_its_support_in_words_and_links_to_its_source(web, client, script):
    store(client, script, Line("Strong.", support=0.9), Line("Weak.", support=0.3))
    page = web.ask("Is it private?")
    assert page.texts(SENTENCES) == ["Strong.", "Weak."]
    assert page.find(f"{SENTENCES}/@class") == ["sentence supported", "sentence partially-supported"]
    assert page.texts("//*[@class='marks']") == ["1 supported 0.90", "1 partially supported 0.30"]
    assert open_source(web, page).texts("//mark[@id='quote']") == ["The first sentence."]
    assert "private" not in "".join([str(page.response.url), *page.find("//@href"), *page.texts("//title")])


@pytest.mark.parametrize(
    ("sizes", "chosen"),
    [({}, "default"), ({"default": 1, "hr": 2}, "default"), ({"hr": 1, "legal": 2}, "legal")],
)
def test_the_default_collection_is_preselected_unless_it_is_empty(web, client, script, sizes, chosen):
    for collection, size in sizes.items():
        for number in range(size):
            store(client.scoped(collection=collection), script, name=f"{number}.md")
    assert web.get("/").form("/answers")[1]["collection"] == chosen


def test_the_collection_policy_subject_and_name_reach_the_record(web, client, script, tenant):
    store(client.scoped(collection="hr"), script)
    web.post("/identity", tenant=tenant, name="user-1")
    page = web.ask("Two\r\nlines?", policy="strict", subject="customer-7")
    [summary] = questions(client)
    assert (summary.scope.collection, summary.scope.subject, summary.scope.end_user) == (
        "hr",
        "customer-7",
        "user-1",
    )
    assert summary.question == "Two\nlines?"
    assert page.form("/answers")[1]["policy"] == "strict"
    assert web.get(page.link("How it was decided")).facts["Policy"] == "strict"
    assert open_source(web, page).status == 200


def test_a_sentence_from_memory_says_so_and_has_no_link(web, script):
    script.retrieve = 0.0
    page = web.ask()
    assert page.texts("//*[@class='marks']") == ["not checked"]
    assert not page.find(f"{SENTENCES}/@href")


def test_an_abstention_gives_its_reason_and_the_nearest_passages(web, client, script):
    store(client, script)
    script.docs[0].relevance = 0.0
    page = web.ask()
    assert "Reason: not relevant" in page.text
    assert page.texts("//h3") == ["Nearest passages"]
    assert web.get(page.link("a.md")).texts("//mark") == ["The first sentence. The second sentence."]


def test_a_form_sent_twice_is_answered_once_unless_it_was_edited(web, client, script):
    store(client, script)
    form = web.get("/")
    first, again, edited = (web.submit(form, "/answers", question=text) for text in ("A?", "A?", "B?"))
    assert first.path == again.path != edited.path
    assert len(questions(client)) == 2


def test_a_form_from_before_a_change_of_tenant_asks_nothing(web, client, tenant):
    form = web.get("/")
    web.post("/identity", tenant=f"{tenant}-b")
    page = web.submit(form, "/answers", question="Why?")
    assert (page.status, page.form("/answers")[1]["question"]) == (409, "Why?")
    assert not questions(client.scoped(tenant=f"{tenant}-b"))


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"question": ""}, 400, "the question is empty"),
        ({"question": "x" * 4001}, 400, "the limit is 4,000"),
        ({"policy": "lax"}, 400, "no policy preset 'lax'"),
        ({"collection": "absent"}, 404, "absent"),
    ],
)
def test_a_refused_question_keeps_what_was_typed(web, fields, status, words):
    typed = {"question": "Why?", "subject": "customer-7"} | fields
    page = web.ask(**typed)
    assert (page.status, words in page.alert) == (status, True)
    assert typed.items() <= page.form("/answers")[1].items()


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (PreconditionError, 409),
        (OverloadedError, 429),
        (SelfRagError, 500),
        (UnavailableError, 503),
        (DeadlineError, 504),
    ],
)
def test_a_failure_has_its_status_and_a_page_on_the_record(web, client, script, error, status):
    async def fail(request, context):
        raise error("the model is away")

    store(client, script)
    script.before["Generate"] = fail
    page = web.ask("Why?")
    assert (page.status, page.form("/answers")[1]["question"]) == (status, "Why?")
    assert "the model is away" in page.alert
    recorded = web.get(f"/answers/{questions(client)[0].request_id}")
    assert f"{error.code} the model is away" in recorded.text
    assert not recorded.root.forms


def test_feedback_is_recorded_and_an_unhelpful_answer_joins_the_queue(web, client, script):
    store(client, script)
    page = web.submit(web.ask(), "/feedback", rating="unhelpful", comment="Too short.")
    assert "On the record as unhelpful" in page.text
    assert questions(client)[0].rating == RATING_UNHELPFUL
    assert "Too short." in web.get(page.link("How it was decided")).text
    assert "rated unhelpful" in web.get("/queue").text
    assert web.submit(page, "/feedback", rating="sideways").status == 400


def test_only_whoever_asked_can_give_feedback(web, client, script):
    store(client, script)
    path = f"/answers/{client.scoped(end_user='user-1').answer('Why?').request_id}"
    assert not web.get(path).find("//form[@id='feedback']")
    refused = web.post(f"{path}/feedback", rating="helpful", comment="Mine.")
    assert (refused.status, refused.form("/feedback")[1]["comment"]) == (404, "Mine.")


def test_the_quote_is_marked_by_code_points_in_the_version_that_was_cited(web, client, script):
    sentence = "Zoë paid 😀."
    text = "😀 filler e\u0301 words here. " * 150 + f"\n\n{sentence} " * 300
    store(client, script, text=text)
    answer = client.answer("Zoë paid")
    [citation] = answer.segments[0].citations
    assert citation.start > 0
    store(client, script, text="Something else.")
    source = open_source(web, web.get(f"/answers/{answer.request_id}"))
    [mark] = source.find("//mark")
    assert (mark.getparent().text, mark.text) == (text[: citation.start], citation.quote)
    assert mark.getparent().text_content() == text
    assert "since been replaced" in source.text
    assert len(web.get(source.link("relied on this version")).find("//tbody/tr")) == 1


def test_a_long_document_is_cut_around_the_quote_until_the_whole_is_asked_for(
    web, client, script, monkeypatch
):
    monkeypatch.setattr("selfrag.frontends.console.sources.CONTEXT_CHARACTERS", 4)
    store(client, script)
    source = open_source(web, web.ask())
    assert source.texts("//mark/..") == ["The first sentence. The"]
    whole = web.get(source.path + source.link("whole document"))
    assert whole.texts("//mark/..") == ["The first sentence. The second sentence."]


def test_a_restricted_source_opens_only_with_the_readers_own_groups(web, client, script, tenant):
    store(client, script, allowed_groups=["cn=hr,dc=example"])
    answer = client.scoped(groups=["cn=hr,dc=example"]).answer("Why?")
    path = f"/requests/{answer.request_id}/sources/1"
    refused = web.get(path)
    assert (refused.status, "restricted" in refused.text) == (404, True)
    assert "second sentence" not in refused.text
    web.post("/identity", tenant=tenant, groups="staff\r\ncn=hr,dc=example")
    assert "second sentence" in web.get(path).text


def test_a_source_that_does_not_exist_or_was_erased_is_not_found(web, client, script):
    store(client, script)
    request_id = client.answer("Why?").request_id
    for number in ("0", "2", "-1", "x", "9" * 5000):
        assert web.get(f"/requests/{request_id}/sources/{number}").status == 404
    client.audit.erase(Target(request_id=request_id))
    assert "erased" in web.get(f"/requests/{request_id}/sources/1").alert


def test_tenants_see_nothing_of_each_other(web, client, script, tenant):
    store(client, script, Line("A secret.", support=0.3))
    request_id = client.answer("A secret?").request_id
    web.post("/identity", tenant=f"{tenant}-b", name="reviewer-1")
    for path in (f"/answers/{request_id}", f"/requests/{request_id}", f"/requests/{request_id}/sources/1"):
        assert web.get(path).status == 404
    assert web.post(f"/requests/{request_id}/review", verdict="approved").status == 404
    assert web.post(f"/answers/{request_id}/feedback", rating="helpful").status == 404
    for path in ("/requests", "/queue", "/export"):
        assert "secret" not in web.http.get(path).text


@pytest.mark.parametrize("fields", [{"tenant": "no spaces"}, {"name": "x" * 1001}, {"groups": "g\n" * 499}])
def test_a_bad_identity_is_refused_and_the_old_one_stays(web, tenant, fields):
    page = web.post("/identity", **fields)
    assert page.status == 400
    assert fields.items() <= page.form("/identity")[1].items()
    assert web.get("/identity").form("/identity")[1]["tenant"] == tenant
