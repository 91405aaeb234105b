from playwright.sync_api import expect

from selfrag.v1.trace_pb2 import ABSTENTION_REASON_REJECTED
from tests.frontends.browsing import store


def test_a_verdict_changes_the_next_answer_unless_it_is_kept_to_its_request_or_withdrawn(site):
    store(site.admin, site.script)
    page = site.sign_in("review")
    page.goto(f"/requests/{site.admin.answer('Why?').request_id}")

    def review(verdict, correction="", only=False):
        remarks = page.locator(".remark").count()
        page.get_by_label(verdict, exact=True).check()
        if correction:
            page.get_by_label("The right answer").fill(correction)
        page.get_by_label("Keep it to this request").set_checked(only)
        page.get_by_role("button", name="Record review").click()
        expect(page.locator(".remark")).to_have_count(remarks + 1)
        return site.admin.answer("Why?")

    assert review("Correct", "Because of your own case.", only=True).text == "A fact."
    assert review("Correct", "Because.").text == "Because."
    assert review("Reject").abstention.reason == ABSTENTION_REASON_REJECTED
    assert review("Withdraw").text == "A fact."


def test_who_opened_a_request_includes_its_exports(site):
    store(site.admin, site.script)
    request_id = site.admin.answer("Why?").request_id
    list(site.admin.scoped(end_user="auditor").audit.export())
    page = site.sign_in("review")
    page.goto(f"/requests/{request_id}")
    expect(page.locator(".readers dt:has-text('exported') + dd")).to_have_text("auditor")
