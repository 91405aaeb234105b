import pytest

from selfrag.v1.events_pb2 import Review, ReviewVerdict, Target
from tests.frontends.browsing import store
from tests.support.scripted import Line

QUEUED = "//article//*[contains(@class, 'asked')]"


@pytest.fixture
def weak(client, script):
    store(client, script, Line("Perhaps.", support=0.3))
    scope = {"end_user": "user-1", "subject": "customer-1", "labels": {"ticket": "T-9"}}
    return client.scoped(**scope).answer("Is it so?").request_id


def reviews(client, request_id):
    events = [logged.event for logged in client.audit.get_request(request_id).events]
    return [(event.scope.end_user, event.review) for event in events if event.HasField("review")]


def test_a_request_shows_its_scope_decisions_and_readers(web, weak, tenant):
    web.post("/identity", tenant=tenant, name="reviewer-1")
    page = web.get(f"/requests/{weak}")
    expected = {"User": "user-1", "Subject": "customer-1", "Label": "ticket=T-9", "Model": "scripted"}
    assert (expected | {"Policy": "balanced", "min_support": "0.25"}).items() <= page.facts.items()
    [tree] = page.texts("//ul[@class='tree']")
    for words in ("[Retrieval] 0.90", "[Relevant] 0.90", "[Fully supported] 0.30", "→ release"):
        assert words in tree
    assert page.texts("//section[h2='Who opened it']//dd") == ["reviewer-1"]


def test_an_erased_request_keeps_its_decisions_and_nothing_else(web, client, weak):
    client.scoped(end_user="reviewer-1").audit.review(
        weak, Review(verdict="REVIEW_VERDICT_REJECTED", note="No.")
    )
    client.audit.erase(Target(subject="customer-1"))
    page = web.get(f"/answers/{weak}")
    assert "were erased" in page.text
    assert "[Fully supported] 0.30" in page.text
    assert not any(words in page.text for words in ("Is it so", "Perhaps", "user-1", "reviewer-1", "a.md"))
    assert not page.root.forms
    assert web.get("/requests").texts("//tbody//a") == ["(erased)"]
    assert web.post(f"/requests/{weak}/review", verdict="approved", reviewer="reviewer-1").status == 409


def test_a_verification_opens_the_evidence_that_came_with_it(web, client, script):
    store(client, script, Line("A fact."))
    page = web.get(f"/requests/{client.verify('A fact. A fib.', ['Some words. More.']).request_id}")
    assert page.texts("//*[@class='marks']") == ["1 supported 0.90", "not supported 0.00"]
    assert "claim 1 “A fact.” IsSup [Fully supported] 0.90" in page.text
    assert not page.root.forms
    assert web.get(page.link("A fact.")).texts("//mark/..") == ["Some words. More."]


def test_every_kind_of_call_has_a_page_before_and_after_erasure(web, client, script):
    store(client, script)
    client.search_batch(["first query", "second query"], where={"kind": ["a", "b"]})
    client.verify("A fact.")
    client.answer("Plainly?", plain=True)
    client.get_document("a.md")
    client.reindex()
    client.delete("a.md")
    client.answer("Anything?")
    paths = web.get("/requests", call="all").find("//tbody//@href")
    text = " ".join(web.get(path).text for path in paths)
    for words in ("created a.md v1", "second query", "kind=a or b", "Read version 1 of a.md", "deleted a.md"):
        assert words in text
    for path in paths:
        client.audit.erase(Target(request_id=path.split("/")[-1]))
        page = web.get(path)
        assert (page.status, "a.md" in page.text) == (200, False)


@pytest.mark.parametrize(
    ("verdict", "correction"), [("approved", ""), ("corrected", "Yes."), ("rejected", "")]
)
def test_a_review_goes_under_the_reviewers_name_and_clears_the_queue(web, client, weak, verdict, correction):
    queue = web.get("/queue")
    assert queue.texts(QUEUED) == ["Is it so?"]
    after = web.submit(queue, "/review", verdict=verdict, correction=correction, note="Seen.", reviewer="r-1")
    assert (after.path, after.texts(QUEUED)) == ("/queue", [])
    assert "You review as r-1" in after.text
    value = ReviewVerdict.Value(f"REVIEW_VERDICT_{verdict.upper()}")
    assert reviews(client, weak) == [("r-1", Review(verdict=value, correction=correction, note="Seen."))]
    assert f"{verdict.capitalize()} review · r-1" in web.get(f"/requests/{weak}").text


def test_a_review_from_the_requests_page_returns_there_and_takes_the_chosen_name(web, client, weak, tenant):
    web.post("/identity", tenant=tenant, name="reviewer-1")
    page = web.submit(web.get(f"/requests/{weak}"), "/review", verdict="approved", reviewer="another")
    assert page.path == f"/requests/{weak}"
    assert reviews(client, weak)[0][0] == "reviewer-1"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"verdict": "approved", "reviewer": ""}, "the reviewer's name"),
        ({"verdict": "corrected"}, "the correction is empty"),
        ({"verdict": "approved", "correction": "Yes."}, "only a review that corrects"),
        ({}, "must approve, correct or reject"),
    ],
)
def test_a_refused_review_keeps_what_was_typed(web, client, weak, fields, words):
    typed = {"reviewer": "r-1", "note": "A long note."} | fields
    page = web.submit(web.get("/queue"), "/review", **typed)
    assert (page.status, words in page.alert) == (400, True)
    assert (typed | {"back": "queue"}).items() <= page.form("/review")[1].items()
    assert not reviews(client, weak)


def test_the_queue_is_paged_and_leaves_out_strong_answers(web, client, script, weak, monkeypatch):
    monkeypatch.setattr("selfrag.frontends.console.reviewing.PAGE_SIZE", 1)
    client.answer("And this?")
    script.docs[0].lines = [Line("Surely.")]
    client.answer("A strong one?")
    first = web.get("/queue")
    assert (first.texts(QUEUED), web.get(first.link("Older")).texts(QUEUED)) == (["And this?"], ["Is it so?"])
