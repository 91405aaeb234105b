"""`selfrag documents` and `selfrag search`."""

import json

import pytest

from tests.frontends.cli.documents import selfrag_fixture, write  # noqa: F401
from tests.frontends.cli.process import json_output


@pytest.fixture(autouse=True)
def corpus(selfrag):
    records = [
        {"_id": "fees", "title": "Fees", "text": "The transfer fee is 5.", "metadata": {"team": "bank"}},
        {"_id": "leave", "title": "Leave", "text": "Parental leave is paid.", "metadata": {"team": "hr"}},
    ]
    write({"corpus.jsonl": records})
    selfrag("ingest", "corpus.jsonl")


def test_list_and_collections_print_a_line_each(selfrag):
    assert selfrag("documents", "list").stdout.splitlines() == [
        "ID     VERSION  CHUNKS  TITLE",
        "fees   1        1       Fees",
        "leave  1        1       Leave",
    ]
    assert selfrag("documents", "collections").stdout.splitlines()[1].split() == ["default", "2", "words@1"]


def test_delete_names_an_unknown_id_and_still_deletes_the_rest(selfrag):
    result = selfrag("documents", "delete", "absent", "fees")
    assert (result.returncode, result.stdout) == (1, "deleted fees\n")
    assert result.stderr == "error: no document 'absent' in the collection 'default'\n"
    assert selfrag("documents", "show", "fees").returncode == 1
    old = selfrag("documents", "show", "fees", "--version", "1").stdout
    assert "1 (replaced or deleted)" in old
    assert old.endswith("\n\nThe transfer fee is 5.\n")


def test_show_names_a_documents_dates_and_what_it_supersedes(selfrag):
    dates = {"effective_from": "2025-01-01", "effective_until": "2025-12-31"}
    write({"new.jsonl": [{"_id": "new", "text": "The fee is 6.", "supersedes": ["fees"], **dates}]})
    selfrag("ingest", "new.jsonl")
    shown = selfrag("documents", "show", "new").stdout
    assert "in force: from 2025-01-01 until 2025-12-31\nreplaces: fees\n" in shown
    assert "in force:" not in selfrag("documents", "show", "fees").stdout


def test_reindex_reports_what_it_rebuilt(selfrag):
    assert json_output(selfrag("documents", "reindex", "--json")) == {"documents": 2, "chunks": 2}


def test_an_unknown_collection_is_one_line(selfrag):
    result = selfrag("search", "fee", collection="typo")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "selfrag ingest --collection typo" in result.stderr


def test_search_prints_passages_best_first(selfrag):
    lines = selfrag("search", "transfer fee", "--limit", "1", "--dense").stdout.splitlines()
    assert (lines[0].startswith("1. fees  version 1"), lines[1:]) == (True, ["   The transfer fee is 5.", ""])


def test_a_repeated_filter_key_means_any_of_its_values(selfrag):
    def found(*filters):
        passages = json_output(
            selfrag("search", "fee", "--json", *(f"--filter={condition}" for condition in filters))
        )["passages"]
        return [passage["document_id"] for passage in passages]

    assert (found("team=hr"), found("team=hr", "team=bank"), found("team=x")) == (
        ["leave"],
        ["fees", "leave"],
        [],
    )


def test_a_batch_gives_a_line_for_each_query_and_names_a_refused_one(selfrag):
    write(
        {
            "q.jsonl": [
                {"id": 1, "query": "leave", "x": 0},
                {"id": "e", "query": ""},
                {"id": "b", "query": "fee"},
            ]
        }
    )
    result = selfrag("search", "--batch", "q.jsonl", "--json", "--limit", "1")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(row["id"], row["passages"][0]["document_id"]) for row in rows] == [(1, "leave"), ("b", "fees")]
    assert (result.returncode, "id 'e': the query is empty" in result.stderr) == (1, True)


def test_search_takes_either_text_or_a_batch(selfrag):
    assert selfrag("search").returncode == selfrag("search", "fee", "--batch", "q.jsonl").returncode == 2


def test_users_text_cannot_steer_the_terminal(selfrag):
    trick = "[red]x[/nope] \x1b]0;title\x07"
    write({"odd.jsonl": [{"_id": "[/b]", "title": trick, "text": trick, "metadata": {trick: trick}}]})
    selfrag("ingest", "odd.jsonl")
    for command in (("documents", "list"), ("documents", "show", "[/b]"), ("search", "title")):
        out = selfrag(*command).stdout
        assert "[red]x[/nope]" in out
        assert not {"\x1b", "\x07"} & set(out)
