from playwright.sync_api import expect

from selfrag.v1.documents_pb2 import DocumentInput, Edition, File
from tests.browser.test_asking import ask
from tests.frontends.browsing import HOSTILE, store
from tests.support.scripted import Doc, Line

LEAVE = """---
effective: soon
---
# Leave

## Sabbaticals

A sabbatical needs:

- five years of service
  - without a break
- a manager's consent

1. Fill in the form.
2. Wait.
"""


def upload(page, files):
    chosen = [
        {"name": name, "mimeType": "text/plain", "buffer": text.encode()} for name, text in files.items()
    ]
    page.locator("input[type=file]").set_input_files(chosen)
    with page.expect_navigation():
        page.get_by_role("button", name="Upload").click()
    return page.locator(".changes > li")


def test_documents_are_uploaded_read_with_their_structure_replaced_and_deleted(site):
    page = site.sign_in("ask", "ingest")
    page.goto("/documents")
    page.get_by_label("Folder").fill("hr")
    large = f"<!-- {'x' * 2**21} --><p>Fees are low.</p>"
    changes = upload(page, {"leave.md": LEAVE, "fees.html": large, "photo.gif": "GIF89a"})
    expect(changes).to_contain_text(["'effective' was ignored", "stored as version 1", "unsupported suffix"])
    page.get_by_label("Only partly read").check()
    page.get_by_role("button", name="Show").click()
    expect(page.locator("tbody a")).to_have_text(["hr/leave.md"])

    site.script.docs = [Doc("hr/leave.md", [Line("Five years.")]), Doc("hr/fees.html", relevance=0)]
    page.goto("/")
    ask(page, "What does a sabbatical need?")
    page.locator("a.sentence").click()
    expect(page.locator(".document :is(h2, h3)")).to_have_text(["Leave", "Sabbaticals"])
    expect(page.locator(".document li li")).to_have_text("without a break")
    expect(page.locator(".document li.own-marker")).to_have_text(["1. Fill in the form.", "2. Wait."])
    expect(page.locator("mark#quote")).to_be_visible()

    page.get_by_role("link", name="The document and its history").click()
    expect(page.locator(".warnings")).to_contain_text("'effective' was ignored")
    page.get_by_text("Upload a new version").click()
    expect(upload(page, {"draft.md": f"`{HOSTILE}`"})).to_contain_text("hr/leave.md is stored as version 2")
    page.get_by_role("link", name="hr/leave.md").click()
    expect(page.locator(".document")).to_have_text(HOSTILE)
    page.get_by_role("link", name="Version 1").click()
    expect(page.locator("main")).to_contain_text("has since been replaced")
    page.get_by_role("link", name="Version 2").click()
    page.get_by_text("Delete…").click()
    assert site.admin.get_document("hr/leave.md").current
    page.get_by_role("button", name="Yes, delete it").click()
    expect(page.locator("tbody a")).to_have_text(["hr/fees.html"])


def test_an_upload_keeps_the_settings_of_a_document_that_the_uploader_cannot_see(site):
    settings = {"allowed_groups": ["hr"], "metadata": {"year": "2025"}, "url": "https://docs.example/pay"}
    settings |= {"source": "/srv/hr", "edition": Edition(effective_from="2025-01-01")}
    site.admin.upsert([DocumentInput(id="pay.md", file=File(name="pay.md", data=b"Pay is low."), **settings)])
    page = site.sign_in("ingest")
    settings["metadata"] |= {"owner": "ana"}
    for version in (2, 3):
        page.get_by_label("Metadata").fill("owner=ana" if version == 2 else "")
        expect(upload(page, {"pay.md": f"Pay is {version}."})).to_contain_text(f"version {version}")
        stored = site.admin.scoped(groups=["hr"]).get_document("pay.md")
        assert {name: getattr(stored, name) for name in settings} == settings
        expect(page.locator("tbody a")).to_have_count(0)
        site.admin.delete("pay.md")

    page.get_by_label("Keep none of those").check()
    upload(page, {"pay.md": "Pay is public."})
    page.get_by_role("link", name="pay.md").click()
    expect(page.locator(".versions li")).to_contain_text(["Version 4"])
    expect(page.locator(".versions li")).to_have_count(1)
    expect(page.locator("dl")).to_contain_text("everyone in the tenant")


def test_no_role_is_offered_a_link_or_a_form_that_it_may_not_use(site):
    store(site.admin, site.script)
    answer = site.admin.scoped(end_user="ana").answer("Why?").request_id
    paths = ["/", "/absent", "/documents", "/documents/view?id=a.md", "/identity"]
    paths += [f"/answers/{answer}", f"/requests/{answer}/sources/1"]
    needs = {"/answers": "ask", "/feedback": "ask", "/documents": "ingest", "/delete": "ingest"}
    for role, start in {"ask": "/", "ingest": "/documents", "review": "/queue"}.items():
        page = site.sign_in(role, end_user="ana")
        page.goto("/")
        assert page.url == site.url.rstrip("/") + start
        links = set()
        for path in paths:
            page.goto(path)
            links |= set(page.eval_on_selector_all("a[href^='/']", "all => all.map(a => a.href)"))
            for action, needed in needs.items():
                assert needed == role or not page.locator(f"form[method=post][action$='{action}']").count()
        assert not [link for link in links if page.request.get(link).status == 403], role
