import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from selfrag.v1.events_pb2 import RequestFilter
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
