"""Keys, and clients and browsers that hold them."""

from contextlib import contextmanager

from selfrag.app.embedded import in_background
from selfrag.frontends.server import serve_http
from selfrag.runtime.settings import Settings
from selfrag.v1.documents_pb2 import DocumentInput
from selfrag.v1.keys_pb2 import ApiKey
from tests.frontends.browsing import browsing
from tests.support.scripted import Doc, Line

ROOT = "the-root-key-of-these-tests-0123456789"
AUTH = {"enabled": True, "root_key": ROOT}


def create(admin, *roles, name="test", **fields):
    return admin.keys.create(ApiKey(name=name, roles=[f"ROLE_{role.upper()}" for role in roles], **fields))


def holder(admin, *roles, **fields):
    """A client with a new key, which names no tenant."""
    return admin.with_token(create(admin, *roles, **fields).secret).scoped(tenant="")


def store(client, script, name, word, **fields):
    """Store a document whose text, and the answer written from it, hold the word."""
    [change] = client.upsert([DocumentInput(id=name, title=word, text=f"The word is {word}.", **fields)])
    assert not change.error
    script.docs = [Doc(name, [Line(f"It is {word}.")]), *script.docs]


def frontends_at(gateway, console=(), **settings):
    configured = Settings(auth=AUTH, console={"listen": "127.0.0.1:0", **dict(console)}, **settings)
    return in_background(serve_http(configured, gateway))


@contextmanager
def signed_in(url, secret):
    with browsing(url) as web:
        assert web.post("/sign-in", token=secret).status == 200
        yield web
