import sqlite3
from contextlib import closing

import pytest

from selfrag.frontends.console.plots import Timeline, plots
from selfrag.frontends.console.quality import Quality
from selfrag.v1.audit_pb2 import Bucket
from selfrag.v1.events_pb2 import Target
from tests.frontends.browsing import store


def tamper(deployment, statement, tenant):
    with closing(sqlite3.connect(deployment.folder / "audit.db", timeout=30)) as database, database:
        assert database.execute(statement, [tenant]).rowcount == 1


def test_an_empty_tenant_has_axes_and_says_that_it_is_empty(web):
    page = web.get("/overview")
    assert page.texts("//svg/text[@class='none']") == ["No questions in this period"] * 4
    assert "100%" in page.texts("//svg/text")
    assert "no events yet" in page.text


def test_the_totals_plots_and_chain_follow_the_record(web, client, script):
    store(client, script)
    client.answer("One?")
    script.docs[0].relevance = 0.0
    client.answer("Two?")
    client.audit.place_hold(Target(everything=True), "An inquiry.")
    head = client.audit.status().head
    for path in web.get("/overview").find("//nav[@aria-label='Period']//@href"):
        page = web.get(path)
        totals = {"Questions": "2", "Retrieved": "100%", "Abstained": "50%", "Failed": "0%"}
        chain = {"Head": head.hash, "Key": head.key_id, "Kafka": "not configured", "Legal holds": "1"}
        assert (totals | chain | {"Retention": "365 days"}).items() <= page.facts.items()
        assert len(page.find("//svg[.//circle]")) == 4
        assert f"Intact: events 1 to {head.sequence} " in page.text
    assert web.get("/overview", period="ever").status == 400


def test_the_check_states_only_the_range_that_it_proved(web, client, script, monkeypatch):
    monkeypatch.setattr("selfrag.frontends.console.overview.CHECKED_EVENTS", 5)
    store(client, script)
    last = client.answer("Why?").receipt.sequence
    page = web.get("/overview")
    assert f"Partly checked: events {last - 4} to {last} " in page.text
    assert not page.find("//*[@class='notice good']")


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("UPDATE audit_records SET body = '{}' WHERE sequence = 4 AND tenant = ?", "event 4 was edited"),
        ("DELETE FROM audit_records WHERE sequence = 4 AND tenant = ?", "event 4 is missing"),
        ("DELETE FROM audit_records WHERE sequence = 1 AND tenant = ?", "event 1 is missing"),
        ("DELETE FROM audit_texts WHERE sequence = 1 AND tenant = ?", "event 1 has lost its text"),
        ("UPDATE audit_chains SET head = '{}' WHERE tenant = ?", "the head of the audit log"),
    ],
)
def test_a_broken_chain_is_named(web, client, script, deployment, tenant, statement, words):
    store(client, script)
    client.answer("Why?")
    tamper(deployment, statement, tenant)
    page = web.get("/overview")
    assert words in page.alert
    assert "Intact" not in page.text


def test_a_body_that_is_gone_is_not_passed_over(web, client, script, deployment, tenant):
    store(client, script)
    tamper(deployment, "UPDATE audit_records SET body = NULL WHERE sequence = 2 AND tenant = ?", tenant)
    assert "event 2 has lost its body" in web.get("/overview").alert


def test_points_are_placed_by_time_and_value_and_a_gap_is_not_bridged():
    def bucket(hour, **fields):
        return Bucket(start_time={"seconds": hour * 3600}, questions=4, **fields)

    buckets = [
        bucket(0, retrieved=4, mean_support=0.0, mean_seconds=2, max_seconds=7),
        bucket(1, retrieved=1),
        bucket(3, retrieved=0),
    ]
    retrieval, support, _, latency = plots(buckets, Timeline(0, 3600, 4))
    assert [(point.x, point.y) for point in retrieval.series[0].points] == [
        (12.5, 0),
        (37.5, 75),
        (87.5, 100),
    ]
    assert [(left.slot, right.slot) for left, right in retrieval.series[0].lines] == [(0, 1)]
    assert [point.y for point in support.series[0].points] == [100]
    assert [label for _, label in latency.y_ticks] == ["0 ms", "2.0 s", "4.0 s", "6.0 s", "8.0 s"]
    assert [series.points[0].y for series in latency.series] == [75, 12.5]
    assert retrieval.x_ticks[-1] == (87.5, "03:00")


def test_the_interval_is_wilsons():
    sample = Quality.of(
        [Bucket(sampled_reviewed=60, sampled_wrong=4), Bucket(sampled_reviewed=40, sampled_wrong=6)]
    )
    assert sample.wrong_interval == pytest.approx((0.0552, 0.1744), abs=1e-4)
