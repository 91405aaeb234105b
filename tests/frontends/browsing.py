"""A console on a free port, and a way to use its pages over plain HTTP."""

from contextlib import contextmanager

import httpx2
from lxml import html

from selfrag.app.embedded import in_background
from selfrag.frontends.server import serve_http
from selfrag.runtime.settings import Settings
from selfrag.v1.documents_pb2 import DocumentInput
from tests.support.scripted import Doc, Line

HOSTILE = "\"'></textarea><script>alert(1)</script><img src=x onerror=alert(1)>{{7*7}}&amp;"


@contextmanager
def console_at(gateway, **console):
    """Yield the URL of a console in front of the gateway."""
    settings = Settings(console={"listen": "127.0.0.1:0"} | console)
    with in_background(serve_http(settings, gateway)) as url:
        yield url


class Page:
    def __init__(self, response):
        self.response = response
        self.status = response.status_code
        self.path = response.url.path
        self.root = html.fromstring(response.text)

    def find(self, path):
        return self.root.xpath(path)

    def texts(self, path):
        return [" ".join(element.text_content().split()) for element in self.find(path)]

    def link(self, words):
        return self.find(f"//a[contains(., '{words}')]/@href")[0]

    @property
    def text(self):
        return self.texts("//main")[0]

    @property
    def alert(self):
        return " ".join(self.texts("//*[@role='alert']"))

    @property
    def facts(self):
        return dict(zip(self.texts("//dt"), self.texts("//dd"), strict=True))

    def form(self, action):
        """What a browser would send of the first form whose action ends so."""
        form = next(form for form in self.root.forms if form.action.endswith(action))
        return form.action, {name: value or "" for name, value in reversed(form.form_values())}


class Web:
    def __init__(self, http):
        self.http = http

    def get(self, path, **query):
        return Page(self.http.get(path, params=query or None))

    def post(self, path, **fields):
        return Page(self.http.post(path, data=fields))

    def submit(self, page, action, **fields):
        path, filled = page.form(action)
        return self.post(path, **filled | fields)

    def ask(self, question="Why?", **fields):
        return self.submit(self.get("/"), "/answers", question=question, **fields)


@contextmanager
def browsing(url):
    with httpx2.Client(base_url=url, follow_redirects=True, trust_env=False, timeout=60) as http:
        yield Web(http)


def store(client, script, *lines, name="a.md", text="The first sentence. The second sentence.", **fields):
    """Store a document, and make these lines the answer that is written from it."""
    [change] = client.upsert([DocumentInput(id=name, text=text, **fields)])
    assert not change.error
    script.docs = [Doc(name, list(lines) or [Line("A fact.")])]


def recorded_question(client):
    """The latest question on the record, as the gateway got it."""
    events = client.audit.get_request(client.audit.list_requests().requests[0].request_id).events
    return next(logged.event.request.answer for logged in events if logged.event.HasField("request"))
