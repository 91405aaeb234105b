import pytest
from playwright.sync_api import expect

from selfrag.v1.events_pb2 import REVIEW_VERDICT_APPROVED, REVIEW_VERDICT_REJECTED, Review
from tests.frontends.browsing import store


@pytest.fixture(scope="module")
def options(options):
    return options | {"audit": options.get("audit", {}) | {"review_sample": 1}}


def verdicts(site, request_id):
    events = [logged.event for logged in site.admin.audit.get_request(request_id).events]
    return [event.review.verdict for event in events if event.HasField("review")]


def test_a_review_keeps_other_drafts_and_overturns_a_colleague_only_knowingly(site):
    store(site.admin, site.script)
    first, second = (site.admin.answer(question).request_id for question in ("First?", "Second?"))
    page = site.sign_in("review")
    one, two = (page.locator("article", has_text=question) for question in ("First?", "Second?"))
    two.get_by_label("Note").fill("A draft.")
    two.get_by_label("Approve").check()
    one.get_by_label("Reject", exact=True).check()
    one.get_by_role("button").dblclick()
    expect(page.get_by_role("status")).to_have_text("Your review is on the record.")
    expect(two.get_by_label("Note")).to_have_value("A draft.")
    assert verdicts(site, first) == [REVIEW_VERDICT_REJECTED]

    site.admin.scoped(end_user="colleague").audit.review(second, Review(verdict=REVIEW_VERDICT_REJECTED))
    two.get_by_role("button").click()
    expect(two.get_by_role("alert")).to_contain_text(
        "colleague reviewed this answer in the meantime: rejected"
    )
    assert verdicts(site, second) == [REVIEW_VERDICT_REJECTED]
    two.get_by_role("button").click()
    expect(two).to_have_count(0)
    assert verdicts(site, second) == [REVIEW_VERDICT_REJECTED, REVIEW_VERDICT_APPROVED]


def test_a_complaint_reopens_an_approved_answer_and_the_sample_gives_an_estimate(site):
    store(site.admin, site.script)
    ids = [site.admin.answer(f"Question {number}?").request_id for number in range(5)]
    site.admin.audit.review(ids[0], Review(verdict=REVIEW_VERDICT_REJECTED))
    for request_id in ids[1:4]:
        site.admin.audit.review(request_id, Review(verdict=REVIEW_VERDICT_APPROVED))
    site.admin.send_feedback(ids[1], helpful=False, comment="That is <b>old</b>.")
    page = site.sign_in("review")
    expect(page.locator("article .asked")).to_have_text(["Question 4?", "Question 1?"])
    for words in ("complaint after approval", "That is <b>old</b>.", "The first sentence.", "a.md"):
        expect(page.locator("article").last).to_contain_text(words)
    page.get_by_role("link", name="Overview").click()
    for words in ("25%", "5% to 70%", "4 of 5"):
        expect(page.locator("#quality")).to_contain_text(words)


def test_unanswered_questions_stand_under_their_nearest_document(site):
    for name, questions in {
        "pay.md": ["Bonus?"],
        "leave.md": ["Sabbatical?", "Sabbatical?", "Jury duty?"],
    }.items():
        client = site.admin.scoped(collection=name.removesuffix(".md"))
        store(client, site.script, name=name)
        site.script.docs[0].relevance = 0.0
        for question in questions:
            client.answer(question)
    page = site.sign_in("review")
    page.get_by_role("link", name="Unanswered").click()
    expect(page.locator(".topic h2")).to_have_text(["leave.md", "pay.md"])
    expect(page.locator(".topic").first.locator("li")).to_have_text(["Jury duty?", "Sabbatical? 2 times"])
