import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from selfrag.v1.events_pb2 import RequestFilter, Review
from tests.frontends.browsing import store
from tests.gateway.identity.callers import create, signed_in
from tests.support.scripted import Line


def ask(page, question):
    page.get_by_label("Question").fill(question)
    page.get_by_label("Question").press("Enter")
    expect(page.locator("#answer h2")).to_have_text(question, timeout=20_000)


def questions(site):
    return site.admin.audit.list_requests(RequestFilter(method="Answer")).requests


def test_a_conversation_goes_on_shows_progress_and_can_be_reopened(site):
    store(site.admin.scoped(collection="hr"), site.script, Line("Staff may take a sabbatical."))
    page = site.sign_in("ask")
    page.get_by_label("Subject").fill("customer-7")
    ask(page, "Is there a sabbatical?")

    released = threading.Event()

    async def hold(request, context):
        await asyncio.to_thread(released.wait, 30)

    site.script.calls.clear()
    site.script.before["Generate"] = hold
    page.get_by_label("Next question").fill("How long is it?")
    # Playwright does not look at a page that is being left, so the page itself reports what it shows.
    progress, sent = page.evaluate("""() => {
        const form = document.querySelector("form[action='/answers']"), sent = [];
        window.addEventListener("submit", (event) => sent.push(!event.defaultPrevented));
        form.querySelector("button").click();
        form.querySelector("button").click();
        return [form.querySelector("[role=status]").innerText, sent];
    }""")
    released.set()
    assert (progress.startswith("Searching"), sent) == (True, [True, False])
    expect(page.locator("main h2")).to_have_text(
        ["Is there a sabbatical?", "How long is it?"], timeout=20_000
    )
    expect(page.locator(".turn")).to_contain_text("Staff may take a sabbatical.")
    assert "Is there a sabbatical?" in str(site.script.calls)

    page.get_by_role("link", name="New conversation").click()
    site.script.calls.clear()
    ask(page, "Who approves leave?")
    assert "Is there a sabbatical?" not in str(site.script.calls)
    page.get_by_role("link", name="Earlier conversations").click()
    expect(page.locator(".conversations a")).to_have_text(["Who approves leave?", "Is there a sabbatical?"])
    page.get_by_role("link", name="Is there a sabbatical?").click()
    ask(page, "Is it paid?")
    expect(page.locator("main h2")).to_have_count(3)
    assert [found.scope.subject for found in questions(site)] == ["customer-7", "", *["customer-7"] * 2]

    colleague = site.sign_in("ask")
    assert colleague.goto(page.url).status == 404
    colleague.goto("/conversations")
    expect(colleague.get_by_text("You have no conversations yet")).to_be_visible()


def test_without_scripts_a_question_or_a_rating_that_is_sent_twice_counts_once(site):
    store(site.admin, site.script)
    with signed_in(site.url, create(site.admin, "ask").secret) as web, ThreadPoolExecutor(2) as pool:
        form = web.get("/")
        first, second = pool.map(lambda _: web.submit(form, "/answers", question="Why?"), range(2))
        assert (first.status, first.path) == (200, second.path)
        list(pool.map(lambda _: web.submit(first, "/feedback", rating="helpful"), range(2)))
    [asked] = questions(site)
    events = site.admin.audit.get_request(asked.request_id).events
    assert sum(logged.event.HasField("feedback") for logged in events) == 1


def test_an_answer_shows_a_later_verdict_a_served_correction_and_a_changed_source(site):
    store(site.admin, site.script, Line("It is 20 days."))
    page = site.sign_in("ask")
    ask(page, "How long is leave?")
    first, [asked] = page.url, questions(site)
    reviews = site.admin.scoped(end_user="rita").audit
    for verdict, correction in [("rejected", ""), ("corrected", "It is 28 days.")]:
        reviews.review(
            asked.request_id, Review(verdict=f"REVIEW_VERDICT_{verdict.upper()}", correction=correction)
        )
        page.reload()
        expect(page.locator("#answer .notice")).to_contain_text(f"later {verdict} by rita on 20")
        expect(page.locator("#answer header .badge")).to_have_text(verdict)
    expect(page.locator("#answer .notice")).to_contain_text("It is 28 days.")

    page.get_by_role("link", name="New conversation").click()
    ask(page, "How long is leave?")
    expect(page.locator("#answer .badge")).to_have_text("reviewed")
    expect(page.locator("#answer .notice")).to_contain_text("written by rita on 20")
    expect(page.locator(".sentence")).to_have_text("It is 28 days.")
    page.get_by_role("link", name="a.md, version 1").click()
    expect(page.locator("mark")).to_have_text("The first sentence.")

    store(site.admin, site.script, text="Leave has changed.")
    page.goto(first)
    expect(page.locator("#answer")).to_contain_text("a.md, version 1, has since been replaced by version 2")
    ask(page, "And sick leave?")
    site.admin.delete("a.md")
    page.reload()
    for turn in (".turn", "#answer"):
        expect(page.locator(turn)).to_contain_text("has since been deleted")
