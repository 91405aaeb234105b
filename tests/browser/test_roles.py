import pytest
from playwright.sync_api import expect


@pytest.mark.parametrize(("role", "pages"), [("ask", ["Ask"]), ("ingest", ["Documents"])])
def test_the_menu_offers_only_the_roles_pages(site, role, pages):
    expect(site.sign_in(role).locator("header nav a")).to_have_text(pages)
