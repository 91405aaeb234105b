import json

from playwright.sync_api import expect

from selfrag.record.proof import verify_export
from selfrag.record.signatures import from_pem
from selfrag.v1.events_pb2 import Review, Target
from tests.frontends.browsing import store
from tests.support.scripted import Line


def search(page, **fields):
    page.goto("/requests")
    for name, value in fields.items():
        control = page.locator(f"[name={name}]")
        control.select_option(value) if name in ("rating", "verdict") else control.fill(value)
    page.get_by_role("button", name="Search").click()
    page.wait_for_url("**/requests?*")
    return page.locator("tbody a")


def test_an_export_matches_the_form_and_states_its_filter_count_and_what_was_withheld(site):
    store(site.admin, site.script)
    for subject in ("customer-1", "customer-1", "customer-2"):
        site.admin.scoped(subject=subject).answer("Why?")
    staff = site.admin.scoped(subject="customer-1", groups=["staff"])
    store(staff, site.script, allowed_groups=["staff"])
    staff.answer("And the secret?")

    page = site.sign_in("review")
    page.goto("/requests")
    page.get_by_label("Subject").fill("customer-1")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export with proof").click()
    assert "-subject-customer-1-2-requests-some-withheld-" in download.value.suggested_filename
    text = download.value.path().read_text()
    proof = verify_export(text.split("\n"), from_pem(site.admin.audit.status().public_keys))
    assert (proof.filter["subject"], proof.requests, proof.withheld) == ("customer-1", 2, True)
    assert "customer-2" not in text

    expect(search(page, subject="customer-1")).to_have_count(2)
    expect(page.locator("main")).to_contain_text("Some requests are withheld")
    expect(search(page, subject="customer-2")).to_have_count(1)
    expect(page.locator("main")).not_to_contain_text("withheld")


def test_search_finds_what_it_shows(site):
    store(site.admin, site.script, Line("A fact.", support=0.8667))
    rated, rejected = (site.admin.answer(question).request_id for question in ("Rated?", "Rejected?"))
    site.admin.send_feedback(rated, helpful=True)
    site.admin.audit.review(rejected, Review(verdict="REVIEW_VERDICT_REJECTED"))
    site.admin.answer("Plainly?", plain=True)
    page = site.sign_in("review")
    expect(search(page, min_support="0.87", max_support="0.87")).to_have_text(["Rejected?", "Rated?"])
    expect(page.locator("#total")).to_have_text("2 requests")
    expect(search(page, rating="helpful")).to_have_text(["Rated?"])
    expect(search(page, verdict="rejected")).to_have_text(["Rejected?"])
    expect(search(page, document="a.md", version="1")).to_have_text(["Plainly?", "Rejected?", "Rated?"])
    expect(search(page, to="2020-01-01")).to_have_count(0)
    expect(page.get_by_label("To (UTC)")).to_have_attribute("type", "date")


def test_looking_up_an_erased_subject_does_not_write_the_name_back(site):
    store(site.admin, site.script)
    site.admin.scoped(subject="customer-1", labels={"account": "customer-1"}).answer("Why?")
    site.admin.audit.erase(Target(subject="customer-1"))
    page = site.sign_in("review")
    expect(search(page, subject="customer-1", label="account=customer-1")).to_have_count(0)
    with page.expect_download():
        page.get_by_role("button", name="Export with proof").click()
    lines = list(site.admin.audit.export())
    assert "customer-1" not in "".join(lines)
    methods = [json.loads(line).get("body", {}).get("read", {}).get("method") for line in lines]
    assert {"ListRequests", "Export"} <= set(methods)


def test_damage_shows_on_overview_and_does_not_stop_search(site):
    store(site.admin, site.script)
    site.admin.answer("First?")
    site.admin.answer("Second?")
    page = site.sign_in("review")
    page.goto("/overview")
    expect(page.locator("#chain .notice.good")).to_be_visible()
    site.sql("DELETE FROM audit_texts WHERE tenant = :tenant AND sequence = 1")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("has lost its text")
    first = "SELECT min(sequence) FROM audit_requests WHERE tenant = :tenant AND outcome > 0"
    site.sql(f"UPDATE audit_records SET body = '{{}}' WHERE tenant = :tenant AND sequence = ({first})")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("was edited")
    expect(search(page)).to_have_text(["Second?", "Answer"])
    expect(page.locator("tbody tr").last).to_contain_text("record damaged")
