import pytest

from tests.frontends.cli.process import failure, lines, rows, selfrag
from tests.support.scripted import Doc, Line


@pytest.fixture
def verify(script, gateway_address):
    script.docs = [Doc("a.md", [Line("A fact."), Line("A lie.", support=0.01)], text="Stored words.")]
    return lambda *arguments, **options: selfrag("verify", "--server", gateway_address, *arguments, **options)


def test_a_batch_gives_support_and_a_verdict_for_each_id(verify):
    batch = lines(
        {"id": "true", "claim": "A fact.", "evidence": ["Words."], "label": "ignored"},
        {"id": "false", "claim": "A fact. A lie.", "evidence": ["Words."]},
        {"id": "no evidence", "claim": "A fact.", "evidence": []},
        {"id": "collection", "claim": "A fact."},
    )
    result = verify("--batch", "-", "--json", stdin=batch)
    assert (result.returncode, result.stderr) == (0, "")
    assert [(row["id"], row["support"], row["supported"]) for row in rows(result)] == [
        ("true", 0.9, True),
        ("false", 0.01, False),
        ("no evidence", 0, False),
        ("collection", 0.9, True),
    ]


def test_a_person_gets_a_line_for_each_sentence_and_the_sources(verify):
    assert verify("A fact. A lie.").stdout == (
        "0.90 supported: A fact. [1]\n0.01 not supported: A lie.\n\n"
        "[1] a.md (version 1)\n    “Stored words.”\n"
    )


def test_evidence_on_the_command_line_replaces_the_collection(verify):
    [result] = rows(verify("A fact.", "--evidence", "First.", "--evidence", "Second.", "--json"))
    assert [citation["quote"] for citation in result["segments"][0]["citations"]] == ["First.", "Second."]


def test_evidence_that_is_no_list_gets_one_line(verify):
    batch = lines({"id": 1, "claim": "A fact.", "evidence": "Words."})
    assert "line 1: 'evidence' must be a list" in failure(verify("--batch", "-", stdin=batch))


def test_an_empty_batch_is_not_passed_over_in_silence(verify):
    result = verify("--batch", "-", "--json")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "warning: - has no rows\n")


def test_given_evidence_is_named_by_its_place(verify):
    shown = verify("A fact.", "--evidence", "First.", "--evidence", "Second.").stdout
    assert "[1] evidence 1\n    “First.”\n\n[2] evidence 2\n" in shown
