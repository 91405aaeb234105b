import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from selfrag.frontends.console import transcripts
from selfrag.record.proof import verify_export
from selfrag.record.signatures import from_pem
from selfrag.v1.events_pb2 import Review, Target
from tests.gateway.identity.callers import store
from tests.support.scripted import Doc, Line

CUSTOMER = "Ada <b>Quill"


@pytest.fixture
def asked(site):
    """The id of an answer that the customer was given."""
    store(site.admin, site.script, "open.md", "zebra")
    return site.admin.scoped(subject=CUSTOMER, end_user="agent").answer("Which word?").request_id


def ask_about_a_restricted_document(site):
    store(site.admin, site.script, "closed.md", "okapi", allowed_groups=["legal"])
    return site.admin.scoped(subject=CUSTOMER, groups=["legal"]).answer("Which secret word?").request_id


def send(page, section, button, **fields):
    page.goto("/compliance")
    form = page.locator(f"#{section} form").first
    for name, value in fields.items():
        form.locator(f"[name={name}]").fill(value)
    if button:
        form.get_by_role("button", name=button).click()
    return form


def send_twice(page, form):
    """Send a form twice at once, as a double click does with scripts off."""
    url, data = form.evaluate("form => [form.action, Object.fromEntries(new FormData(form))]")
    cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda _: httpx.post(url, data=data, cookies=cookies, timeout=60), range(2)))


def fact(page, name):
    return page.locator(f"dt:text-is('{name}') + dd").first


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 640})
    return page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_hold_blocks_an_erasure_which_then_gives_one_certificate(site, asked):
    page, urls = site.sign_in("admin"), []
    page.on("request", lambda request: urls.append(request.url))
    form = send(page, "holds", "", name=CUSTOMER, reason="Case 7")
    assert [response.status_code for response in send_twice(page, form)] == [303, 303]
    form.get_by_role("button").dblclick()
    expect(page.locator(".hold")).to_have_count(1)
    assert fits_a_phone(page)

    send(page, "erasure", "Preview", name=CUSTOMER)
    expect(page.get_by_role("alert")).to_contain_text("legal hold")
    expect(page.locator("#erasure [name=name]")).to_have_value(CUSTOMER)
    page.get_by_role("button", name="Release").click()
    expect(page.locator("#holds")).to_contain_text("None stands")
    send(page, "erasure", "Preview", name=CUSTOMER, reason=f"{CUSTOMER.lower()} asked")
    expect(page.get_by_role("alert")).to_contain_text("must not repeat")
    send(page, "erasure", "Preview", name=CUSTOMER, reason="Ticket 12")
    expect(fact(page, "Requests")).to_have_text("1")
    events = fact(page, "Events with text").inner_text()
    assert not site.admin.audit.get_request(asked, omit_text=True).summary.erased

    first, second = send_twice(page, page.locator("main form"))
    assert first.text == second.text
    page.get_by_role("button", name="Erase for good").dblclick()
    expect(page.locator("h1")).to_have_text("Certificate of erasure")
    expect(fact(page, "Subject")).to_have_text(CUSTOMER)
    expect(fact(page, "Events with text")).to_have_text(events)
    with page.expect_download() as download:
        page.get_by_role("link", name="Save the receipt").click()
    receipt = json.loads(download.value.path().read_text())
    assert receipt == json.loads(page.locator(".receipt").inner_text())
    lines, keys = list(site.admin.audit.export()), from_pem(site.admin.audit.status().public_keys)
    assert verify_export(lines, keys, [receipt | {"sequence": int(receipt["sequence"])}]).receipts == 1
    assert sum('"erasure"' in line for line in lines) == 1
    assert not any("Quill" in text for text in (*lines, *urls))
    assert fits_a_phone(page)
    expect(page.get_by_role("button", name="Print")).to_be_visible()
    page.emulate_media(media="print")
    expect(page.locator("header.top")).to_be_hidden()
    expect(page.locator(".receipt")).to_be_visible()


def test_a_reviewer_replays_and_checks_the_chain_and_is_told_what_is_withheld(site, asked):
    page = site.sign_in("review")
    page.goto("/compliance")
    expect(page.locator("main button")).to_have_text(["Show transcript", "Replay", "Check the whole chain"])
    send(page, "chain", "Check")
    expect(page.locator(".notice.good")).to_contain_text("Intact")
    assert int(fact(page, "With text").inner_text()) > 0

    ask_about_a_restricted_document(site)
    send(page, "chain", "Check")
    expect(page.locator(".notice")).to_contain_text("Your groups withheld")
    send(page, "replay", "Replay")
    expect(fact(page, "Identical")).to_have_text("2")
    send(page, "replay", "Replay", overrides="min_suport=1")
    expect(page.get_by_role("alert")).to_contain_text("no field")
    send(page, "replay", "Replay", overrides="min_support=0.95 support_threshold=0.95")
    expect(page.locator("article")).to_contain_text(["your groups withhold", "support (0.900) is below"])
    expect(page.locator("article a")).to_have_text(["Which word?"])


def test_a_transcript_holds_every_page_in_order_with_its_proof(site, asked, monkeypatch):
    monkeypatch.setattr(transcripts, "PAGE_SIZE", 1)
    site.admin.scoped(subject="another").answer("Not hers?")
    correction = Review(verdict="REVIEW_VERDICT_CORRECTED", correction="It is a horse.", note="Private.")
    site.admin.scoped(end_user="bo").audit.review(asked, correction)
    ask_about_a_restricted_document(site)

    page = site.sign_in("admin")
    send(page, "transcript", "Show", customer=CUSTOMER)
    expect(page.locator(".asked")).to_have_text(["Which word?", "Which secret word?"])
    expect(page.locator("article").first).to_contain_text("It is zebra. open.md, version 1")
    expect(page.locator("article .notice")).to_contain_text("It is a horse.")
    assert not any(words in page.content() for words in ("Private.", "may be withheld"))
    expect(page.locator("#proof")).to_contain_text("signature")
    assert fits_a_phone(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export with proof").click()
    exported = download.value.path().read_text()
    assert "Which secret word?" in exported
    assert "Not hers?" not in exported

    page = site.sign_in("review")
    send(page, "transcript", "Show", customer=CUSTOMER)
    expect(page.locator(".asked")).to_have_text(["Which word?"])
    expect(page.locator(".notice.warn")).to_contain_text("may be withheld")


def test_a_request_opens_with_its_reasons_and_the_passages_that_the_reader_may_see(site, asked):
    site.script.docs = [Doc("open.md", [Line("It is a horse.", support=0.1)])]
    refused = site.admin.answer("Which animal?").request_id
    restricted = ask_about_a_restricted_document(site)
    page = site.sign_in("admin")
    page.goto(f"/requests/{refused}")
    expect(page.locator("#why")).to_contain_text("Why it was refused")
    expect(page.locator("#why")).to_contain_text("No answer was given")
    expect(page.locator("#passages blockquote")).to_have_text("The word is zebra.")
    expect(page.locator(".tree")).to_be_hidden()
    page.get_by_text("Technical trace").click()
    expect(page.locator(".tree")).to_contain_text("support (0.100) is below the policy's minimum of 0.25")
    expect(fact(page, "IsSup")).to_be_visible()
    assert fits_a_phone(page)

    page.goto(f"/requests/{restricted}")
    expect(page.locator("#passages")).to_contain_text("Your groups may not read")
    expect(page.locator("#passages")).not_to_contain_text("okapi")
    page = site.sign_in("review", groups=["legal"])
    page.goto(f"/requests/{restricted}")
    expect(page.locator("#passages")).to_contain_text("The word is okapi.")


def test_a_request_offers_only_what_the_role_allows_and_lists_reviews_and_readers(site, asked):
    page = site.sign_in("ask")
    own = site.admin.scoped(end_user=page.locator("a.who bdi").last.inner_text()).answer("Which word?")
    page.goto(f"/requests/{own.request_id}")
    expect(page.locator("#why")).to_contain_text("the passages support it")
    expect(page.locator("main form, main a[href^='/export'], #readers")).to_have_count(0)

    audit = site.admin.scoped(end_user="bo").audit
    audit.review(asked, Review(verdict="REVIEW_VERDICT_REJECTED", this_request_only=True))
    audit.review(asked, Review(verdict="REVIEW_VERDICT_WITHDRAWN"))
    page = site.sign_in("review")
    reader = page.locator("a.who bdi").last.inner_text()
    page.goto(f"/requests/{asked}")
    expect(page.locator(".remark")).to_contain_text(["For this request only", "Withdrawn"])
    expect(page.locator("#readers dl")).to_contain_text(f"opened {reader}")
    audit.erase(Target(request_id=asked))
    page.reload()
    expect(page.locator("#readers")).to_contain_text("name not kept after erasure")
    expect(page.locator("#readers")).not_to_contain_text("no name given")
