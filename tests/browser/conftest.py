"""The console in Chromium with sign-in on, over real documents and audit and scripted models."""

import secrets
from dataclasses import dataclass

import pytest
import sqlalchemy as sa
from playwright.sync_api import Browser

from selfrag import Client
from selfrag.audit.service import MIGRATIONS
from selfrag.runtime.database import open_database
from selfrag.runtime.key_file import KeyFile
from selfrag.runtime.settings import Settings
from tests.gateway.identity.callers import AUTH, ROOT, create, frontends_at
from tests.retrieval.harness import WordEmbedder
from tests.support.chromium import chromium
from tests.support.postgres import database_on
from tests.support.scripted import Script, gateway_with_documents


@dataclass
class Site:
    url: str
    script: Script
    admin: Client
    """The operator, in this test's own tenant."""
    options: dict
    browser: Browser

    def sql(self, statement):
        """Change the audit database behind the service's back. `:tenant` is this test's."""
        engine = open_database(Settings(**self.options), "audit", MIGRATIONS)
        with engine.begin() as connection:
            assert connection.execute(sa.text(statement), {"tenant": self.admin.scope.tenant}).rowcount
        engine.dispose()

    def sign_in(self, *roles, name="tester", **key):
        """Return a page of a new browser, signed in with a new key."""
        page = self.browser.new_context(base_url=self.url).new_page()
        page.set_default_timeout(20_000)
        page.goto("/")
        page.get_by_label("API key").fill(create(self.admin, *roles, name=name, **key).secret)
        page.get_by_role("button", name="Sign in").click()
        page.locator("a.who").wait_for()
        return page


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def options(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    if request.param == "sqlite":
        yield {"data_dir": folder}
        return
    KeyFile(folder / "keys.json").create()
    with database_on(request.getfixturevalue("postgres_server")) as url:
        yield {"data_dir": folder, "database_url": url, "audit": {"keys_file": folder / "keys.json"}}


@pytest.fixture(scope="module")
def served(options):
    script = Script()
    with (
        gateway_with_documents(script, embedder=WordEmbedder(window=400), auth=AUTH, **options) as gateway,
        frontends_at(gateway) as url,
        Client(gateway, token=ROOT, timeout=60) as root,
    ):
        yield url, script, root


@pytest.fixture
def site(served, options, browser):
    url, script, root = served
    vars(script).update(vars(Script()))
    yield Site(url, script, root.scoped(tenant=f"t{secrets.token_hex(4)}"), options, browser)
    for context in browser.contexts:
        context.close()
