import json

import pytest

from selfrag.record.proof import verify_export
from selfrag.record.signatures import from_pem
from tests.frontends.browsing import store
from tests.support.scripted import Line

FOUND = "//tbody//a"


@pytest.fixture
def record(client, script):
    store(client, script, Line("Old.", support=0.9))
    client.scoped(end_user="user-1", subject="customer-1", labels={"ticket": "a=1", "team": "x"}).answer(
        "one"
    )
    store(client, script, Line("New.", support=0.3), text="Another text.")
    client.scoped(end_user="user-2", subject="customer-2", labels={"team": "x"}).answer("two")
    script.docs[0].relevance = 0.0
    client.answer("three")
    client.verify("New.", ["Evidence."])


def test_every_filter_narrows_the_search(web, record):
    everything = ["three", "two", "one"]
    searches = [
        ({}, everything),
        ({"from": "1h", "to": "2999-01-01"}, everything),
        ({"from": "2999-01-01"}, []),
        ({"to": "2000-01-01"}, []),
        ({"user": " user-1 "}, ["one"]),
        ({"subject": "customer-2"}, ["two"]),
        ({"label": "team=x"}, ["two", "one"]),
        ({"label": ["team=x", "ticket=a=1", ""]}, ["one"]),
        ({"model": "scripted"}, everything),
        ({"model": "scripted@2"}, []),
        ({"outcome": "abstained"}, ["three"]),
        ({"outcome": "partially supported"}, ["two"]),
        ({"min_support": "0.5"}, ["one"]),
        ({"max_support": "0.5"}, ["two"]),
        ({"max_support": "0"}, []),
        ({"rating": "unhelpful"}, []),
        ({"verdict": "not reviewed"}, everything),
        ({"verdict": "rejected"}, []),
        ({"document": "a.md"}, ["two", "one"]),
        ({"document": "a.md", "version": "1"}, ["one"]),
        ({"collection": "other"}, []),
        ({"call": "Verify"}, ["New."]),
        ({"call": "all"}, ["New.", "three", "two", "UpsertDocuments", "one", "UpsertDocuments"]),
    ]
    blank = web.get("/requests").form("/requests")[1]
    for query, expected in searches:
        page = web.get("/requests", **blank | query)
        assert (page.status, page.texts(FOUND)) == (200, expected), query


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"from": "yesterday"}, "is not a time"),
        ({"to": "9999-12-31"}, "is not a time"),
        ({"from": "2026-02-02", "to": "2026-01-01"}, "ends before it starts"),
        ({"label": "ticket"}, "KEY=VALUE"),
        ({"outcome": "fine"}, "no outcome"),
        ({"outcome": "inferred"}, "no outcome"),
        ({"rating": "fine"}, "no rating"),
        ({"verdict": "withdrawn"}, "no verdict"),
        ({"call": "Dance"}, "no kind of call"),
        ({"min_support": "high"}, "from 0 to 1"),
        ({"min_support": "nan"}, "from 0 to 1"),
        ({"max_support": "70"}, "from 0 to 1"),
        ({"version": "3"}, "needs its document"),
        ({"document": "a.md", "version": "0"}, "whole number"),
        ({"document": "a.md", "version": "9" * 12}, "whole number"),
    ],
)
def test_a_bad_filter_is_named_and_kept_and_exports_nothing(web, query, words):
    page = web.get("/requests", **query)
    assert (page.status, words in page.alert) == (400, True)
    assert query.items() <= page.form("/requests")[1].items()
    assert web.get("/export", **query).status == 400


def test_a_filter_that_would_be_dropped_is_refused(web):
    assert "no filter 'subjekt'" in web.get("/export", subjekt="customer-1").alert
    assert "two values" in web.get("/export", label=["a=1", "a=2"]).alert
    assert web.get("/requests", page="x").status == 400


def test_pages_keep_the_filter(web, client, script, monkeypatch):
    monkeypatch.setattr("selfrag.frontends.console.searching.PAGE_SIZE", 2)
    store(client, script)
    for at, subject in enumerate(["other", "a&b", "a&b", "a&b"]):
        client.scoped(subject=subject).answer(f"q{at}")
    first = web.get("/requests", subject="a&b")
    second = web.get(first.link("Older"))
    assert (first.texts(FOUND), second.texts(FOUND)) == (["q3", "q2"], ["q1"])
    assert not second.find("//a[@rel='next']")
    assert web.get(second.link("Newest")).texts(FOUND) == ["q3", "q2"]
    assert second.form("/requests") == first.form("/requests")
    assert first.texts("//*[@id='total']") == second.texts("//*[@id='total']") == ["3 requests"]


def test_the_export_holds_what_was_found_and_verifies(web, client, record):
    response = web.http.get("/export", params=web.get("/requests", subject="customer-1").form("/requests")[1])
    assert response.headers["content-disposition"].startswith("attachment")
    assert verify_export(response.text.split("\n"), from_pem(client.audit.status().public_keys)).texts
    assert ("customer-1" in response.text, "customer-2" in response.text) == (True, False)


def test_one_request_exports_alone(web, record):
    request = web.get(web.get("/requests").link("two"))
    lines = map(json.loads, web.http.get(request.link("Export")).text.splitlines())
    assert {line["body"]["request_id"] for line in lines if "body" in line} == {request.path.split("/")[-1]}
