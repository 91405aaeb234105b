import logging
import socket

import pytest

from selfrag.v1.events_pb2 import RequestFilter
from tests.frontends.browsing import HOSTILE, browsing, console_at, store
from tests.support.scripted import Line

POSTS = ["/answers", "/answers/a1/feedback", "/requests/a1/review", "/identity"]


def test_hostile_text_stays_text_in_every_field_of_every_page(web, client, script, tenant):
    tags = {HOSTILE: HOSTILE}
    document = {"title": HOSTILE, "url": HOSTILE, "metadata": tags, "allowed_groups": [HOSTILE]}
    store(client, script, Line(HOSTILE, support=0.3), name=HOSTILE, text=HOSTILE, **document)
    client.scoped(labels=tags, groups=[HOSTILE]).answer(HOSTILE, where=tags)
    client.verify(HOSTILE, [HOSTILE], question=HOSTILE)
    pages = [web.post("/identity", tenant=HOSTILE, name=HOSTILE, groups=HOSTILE)]
    web.post("/identity", tenant=tenant, name=HOSTILE, groups=HOSTILE)
    answer = web.ask(HOSTILE, subject=HOSTILE)
    source = web.get(answer.link("version 1"))
    queue = web.get("/queue")
    pages += [answer, source, queue, web.get("/identity"), web.get(source.link("relied on"))]
    pages += [
        web.ask(HOSTILE, policy=HOSTILE, collection=HOSTILE),
        web.submit(answer, "/feedback", rating="unhelpful", comment=HOSTILE),
        web.post("/answers/x'\"<b>/feedback", comment=HOSTILE),
        web.submit(queue, "/review", verdict=HOSTILE, correction=HOSTILE, note=HOSTILE, back=HOSTILE),
        web.submit(queue, "/review", verdict="corrected", correction=HOSTILE, note=HOSTILE),
        web.get("/requests", **dict.fromkeys(web.get("/requests").form("/requests")[1], HOSTILE)),
        calls := web.get("/requests", call="all"),
        *map(web.get, calls.find("//tbody//@href")),
    ]
    for page in pages:
        assert page.status < 500
        assert HOSTILE in "".join([page.root.text_content(), *page.find("//@value")]), page.path
        assert not page.find("//script[not(starts-with(@src, '/static/')) or text()]"), page.path
        assert not page.find("//main//script | //@onerror | //main//img"), page.path
        assert all(href.startswith("/") for href in page.find("//@href | //@action | //@src")), page.path


@pytest.mark.parametrize(
    ("url", "linked"),
    [
        ("https://docs.example/a?b=1&c=2", True),
        ("HTTP://docs.example", True),
        ("javascript:alert(1)//https://docs.example", False),
        ("data:text/html,hello", False),
        ("//docs.example", False),
        ("https:/identity", False),
    ],
)
def test_only_a_web_url_becomes_a_link(web, client, script, url, linked):
    store(client, script, url=url)
    answer = web.ask()
    for page in (answer, web.get(answer.link("version 1"))):
        assert (url in page.text, url in page.find("//@href")) == (True, linked)


def test_every_response_forbids_inline_scripts_frames_and_caches(web):
    responses = [web.http.get(path) for path in ("/", "/export", "/static/base.css", "/absent", "/answers")]
    responses += [web.http.post("/answers", content=b"x" * (2**20 + 1))]
    assert [response.status_code for response in responses] == [200, 200, 200, 404, 405, 413]
    for response in responses:
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert response.headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_site_cannot_post(web, client, headers):
    for path in POSTS:
        assert web.http.post(path, data={"question": "Why?"}, headers=headers).status_code == 403
    assert not client.audit.list_requests(RequestFilter()).requests


def test_our_own_forms_pass_in_old_and_new_browsers(web, deployment):
    for headers in ({"Origin": deployment.url}, {"Sec-Fetch-Site": "same-origin"}):
        assert web.http.post("/identity", headers=headers).status_code == 200


def test_another_site_may_link_to_a_page_but_not_load_it_unseen(web):
    for destination, status in (("document", 200), ("image", 403), ("iframe", 403), ("empty", 403)):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        assert web.http.get("/requests", headers=headers).status_code == status


def test_only_known_host_names_are_served(web):
    for host in ("localhost:8051", "LOCALHOST", "[::1]:8051", "audit.example", "other.example"):
        assert web.http.get("/", headers={"Host": host}).status_code == 200
    for host in ("rebound.example", "localhost.rebound.example", "127.0.0.1.rebound.example", "a@localhost"):
        assert web.http.get("/", headers={"Host": host}).status_code in (400, 421)


def test_odd_bytes_get_a_page_and_no_crash(web):
    assert web.http.post("/answers", content=b"question=%ff%00\xfe&subject=%ed%a0%80").status_code < 500
    for path in (
        "/requests/%00",
        "/answers/%ff",
        "/requests?user=%ff%00",
        "/requests?model=%00",
        "/static/%00",
    ):
        assert web.http.get(path).status_code < 500
    for cookie in ("%ff&&=", "tenant=no+spaces", "name=" + "x" * 5000):
        assert web.http.get("/identity", headers={"Cookie": f"selfrag_identity={cookie}"}).status_code == 200


def test_no_request_is_logged(deployment, caplog):
    caplog.set_level(logging.INFO, "uvicorn")
    with console_at(deployment.gateway) as url, browsing(url) as web:
        web.get("/requests", subject="customer-1")
    assert "customer-1" not in caplog.text


def test_a_fault_in_the_console_is_a_page_without_its_details(web, monkeypatch):
    monkeypatch.setattr("selfrag.frontends.console.overview.plots", None)
    page = web.get("/overview")
    assert (page.status, "NoneType" in page.text, "log has the details" in page.alert) == (500, False, True)


def test_with_the_gateway_down_every_page_says_so_and_keeps_what_was_typed():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with console_at(f"127.0.0.1:{not_listening.getsockname()[1]}") as url, browsing(url) as web:
            for path in ("/requests", "/requests/a1", "/answers/a1", "/queue", "/overview", "/export"):
                page = web.get(path)
                assert (page.status, "cannot reach" in page.alert) == (503, True)
            for path, field in zip(POSTS, ("question", "comment", "note", "name"), strict=True):
                page = web.post(path, reviewer="r-1", **{field: "Typed."})
                assert (page.status, page.form(path)[1][field]) == (503, "Typed.")
