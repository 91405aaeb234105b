"""The console in Chromium, with scripts turned off."""

import pytest
from playwright.sync_api import expect

from selfrag.v1.events_pb2 import REVIEW_VERDICT_CORRECTED, RequestFilter
from tests.frontends.browsing import console_at, store
from tests.support.chromium import chromium
from tests.support.scripted import Line

pytestmark = pytest.mark.slow

FIRST_ANSWER_MS = 600_000  # It loads the models.


@pytest.fixture
def page():
    with chromium() as browser:
        page = browser.new_page(java_script_enabled=False)
        page.set_default_timeout(120_000)
        messages = []
        page.on("console", lambda message: messages.append((message.type, message.text)))
        yield page
    # A blocked style or a failed fetch is an error. Chromium's notes, such as one on autofocus, are not.
    assert not [text for level, text in messages if level in ("error", "warning")]


@pytest.fixture(scope="module")
def url(real_server):
    """A console that outlives the browser, which may still be fetching an icon when a test ends."""
    with console_at(real_server) as url:
        yield url


def choose(page, url, tenant):
    page.goto(f"{url}/identity")
    page.get_by_label("Tenant").fill(tenant)
    page.get_by_role("button", name="Save").click()


def ask(page, question):
    page.get_by_label("Question").fill(question)
    page.get_by_role("button", name="Ask").click(timeout=FIRST_ANSWER_MS)
    page.wait_for_url("**/answers/*", timeout=FIRST_ANSWER_MS)


def test_ask_open_the_source_and_review_on_the_real_models(page, real, url):
    question = "What is the daily limit for cash withdrawals?"
    page.goto(url)
    page.get_by_label("Subject").fill("browser-test")
    ask(page, question)
    page.get_by_role("button", name="Unhelpful").click()
    page.get_by_text("On the record as unhelpful").wait_for()
    expect(page.locator(".answer")).to_contain_text("€500")
    page.locator("a.sentence.supported").first.click()
    assert "€500" in page.locator("mark").inner_text()

    page.get_by_role("link", name="Queue").click()
    queued = page.locator("article", has_text="browser-test")
    queued.get_by_label("Correct", exact=True).check()
    queued.get_by_label("Keep it to this request").check()  # Other tests ask this server the same question.
    queued.get_by_label("The right answer").fill("It is €500 a day.")
    queued.get_by_label("Your name").fill("reviewer-1")
    queued.get_by_role("button", name="Record review").click()
    page.get_by_text("Your review is on the record").wait_for()
    assert queued.count() == 0
    [summary] = real.audit.list_requests(RequestFilter(subject="browser-test", method="Answer")).requests
    assert (summary.question, summary.review) == (question, REVIEW_VERDICT_CORRECTED)


def test_a_narrow_window_fits_every_page_and_scrolls_to_the_quote(page, deployment, client, script, tenant):
    text = "Filler line.\n\n" * 400 + f"Zebras graze {'x' * 200}.\n\n" * 300
    store(client, script, Line("W" * 300, support=0.3), text=text)
    page.set_viewport_size({"width": 360, "height": 640})
    choose(page, deployment.url, tenant)
    ask(page, f"Zebras graze {'x' * 200}")
    answer = page.url
    page.locator("a.sentence").click()
    page.wait_for_url("**#quote")
    expect(page.locator("mark")).to_be_in_viewport(timeout=60_000)
    assert page.evaluate("scrollY") > 640
    others = [deployment.url + path for path in ("/requests", "/queue", "/overview")]
    for url in (answer, page.url, answer.replace("/answers/", "/requests/"), *others):
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, url
