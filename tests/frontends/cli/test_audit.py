"""`selfrag audit`, as a reviewer runs it."""

import csv
import io
import json
from datetime import UTC, datetime

import pytest

from selfrag import Client, InvalidInputError, NotFoundError
from selfrag.frontends.cli.audit.spreadsheet import as_text
from selfrag.frontends.times import parse_time
from selfrag.v1.documents_pb2 import CHANGE_CREATED, CHANGE_DELETED, CHANGE_UPDATED, DocumentInput
from selfrag.v1.events_pb2 import RequestFilter, Target
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED
from tests.frontends.cli.process import failure, rows, selfrag
from tests.support.scripted import Doc, Line


@pytest.fixture
def audit(gateway_address, script):
    script.docs = [Doc("policy.md", [Line("It is 500.", support=0.6)])]
    return lambda *arguments: selfrag("audit", *arguments, "--server", gateway_address)


def test_a_regulator_verifies_one_customers_export_offline_with_the_public_key(audit, client, tmp_path):
    client.scoped(subject="other").answer("Not theirs")
    client.scoped(subject="c1").answer("Zoë's question")
    today, export, key = f"{datetime.now(UTC):%Y-%m-%d}", tmp_path / "export.jsonl", tmp_path / "key.pem"
    assert audit("export", "--subject", "c1", "--from", "1d", "--to", today, "--out", export).returncode == 0
    key.write_text(audit("keys", "public").stdout)
    text = export.read_text(encoding="utf-8")
    assert ("Zoë's question" in text, "Not theirs" in text) == (True, False)

    def verify():
        return selfrag("audit", "verify", export, "--key", key, SELFRAG_DATA_DIR=str(tmp_path / "none"))

    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        export.write_bytes(text.replace("\n", "\r\n").encode(encoding))
        assert verify().stdout.startswith("Intact: events 17 to ")
    export.write_text(text.replace("Zoë", "Zoe"), encoding="utf-8")
    assert failure(verify()) == "error: event 17 was edited: its text does not match its commitment"
    assert not (tmp_path / "none").exists()


def test_the_log_verifies_against_the_receipts_in_saved_answers(audit, gateway_address, tmp_path):
    saved = tmp_path / "answers.json"
    answer = selfrag("ask", "Q", "--json", "--server", gateway_address).stdout
    saved.write_text(answer + json.dumps(json.loads(answer)["receipt"], indent=2))
    [proof] = rows(audit("verify", "--receipt", saved, "--json"))
    assert (proof["intact"], proof["first_sequence"], proof["receipts"]) == (True, 1, 2)
    saved.write_text(answer.replace('"sequence": "', '"sequence": "1'))
    assert "false signature" in failure(audit("verify", "--receipt", saved))


def test_a_correction_can_be_kept_to_its_request_and_withdrawn(audit, client):
    request_id = client.answer("Q").request_id
    audit("review", request_id, "correct", "It is 300.", "--this-request-only")
    assert client.get_answer(request_id).later_review.correction == "It is 300."
    assert client.answer("Q").text == "It is 500."
    audit("review", request_id, "withdraw")
    assert not client.get_answer(request_id).HasField("later_review")


def test_list_show_review_tail_and_replay(audit, client):
    request_id = client.scoped(end_user="u1").answer("What is \x1b[31m the limit?").request_id
    assert [row["request_id"] for row in rows(audit("list", "--needs-review", "--user", "u1", "--json"))] == [
        request_id
    ]
    assert audit("review", request_id, "correct", "It is 300.", "--reviewer", "r1").returncode == 0
    shown = audit("show", request_id).stdout
    assert all(words in shown for words in ("It is 500. [1]", "→ accept:", "corrected It is 300. (by r1)"))
    assert "\x1b" not in shown
    assert [row["event"]["read"]["method"] for row in rows(audit("tail", "-n", 2, "--json"))] == [
        "GetRequest",
        "Tail",
    ]
    assert request_id in audit("tail").stdout.split()
    assert audit("replay").stdout.startswith("Replayed 1: 1 identical")
    assert audit("replay", "--policy", "strict", "--since", "30d").stdout.splitlines()[0] == (
        f"{request_id}  supported → undecided: it needs a generate step that was never recorded; "
        "it rejects c1 (IsSup 0.600 is below 0.8)"
    )


def test_a_hold_blocks_an_erasure(audit, client):
    request_id = client.scoped(subject="c1").answer("Q").request_id
    [hold] = rows(audit("holds", "place", "--subject", "c1", "--reason", "Case 12", "--json"))
    assert hold["id"] in failure(audit("erase", "--subject", "c1"))
    assert audit("holds", "release", hold["id"]).returncode == 0
    assert audit("erase", "--subject", "c1").stdout == "Erased the text of 6 events in 1 request.\n"
    shown = audit("show", request_id).stdout
    assert ("(erased) [1]" in shown, "“”" in shown.partition("├")[0]) == (True, False)
    assert "exactly one" in failure(audit("erase", "--subject", "c1", "--user", "u1"))


def test_csv_cells_stay_text(audit, client, script):
    script.docs = [Doc("a", [Line('=HYPERLINK("x"), "quoted"\nnext')])]
    client.scoped(subject="0012", end_user="@cmd").answer("Q")
    table = list(
        csv.DictReader(io.StringIO(audit("export", "--format", "csv").stdout.removeprefix("\ufeff")))
    )
    assert (table[0]["subject"], table[0]["end_user"]) == ("'0012", "'@cmd")
    [result] = [row for row in table if row["kind"] == "result"]
    assert result["detail"] == '\'=HYPERLINK("x"), "quoted"\nnext'
    assert (result["outcome"], result["sources"]) == ("supported", "a v1: The first sentence.")


@pytest.mark.parametrize("cell", ["=1+1", " =1", "\t+1", "-2", "@a", "＝1", "007", "1e5", "3/4", "'a"])
def test_a_cell_that_a_spreadsheet_would_change_is_guarded(cell):
    assert as_text(cell) == f"'{cell}"
    assert as_text(f"see {cell}") == f"see {cell}"


def test_times_are_utc_and_an_end_date_includes_its_day():
    assert parse_time("2026-03-31") == datetime(2026, 3, 31, tzinfo=UTC)
    assert parse_time("2026-03-31", end_of_day=True) == datetime(2026, 4, 1, tzinfo=UTC)
    assert parse_time("2026-03-31T14:00+02:00", end_of_day=True) == datetime(2026, 3, 31, 12, tzinfo=UTC)
    for ambiguous in ("01/02/2026", "yesterday", "99999999999d"):
        with pytest.raises(InvalidInputError, match="is not a time"):
            parse_time(ambiguous)


@pytest.mark.slow
def test_a_documents_life_on_real_models_and_stores(real_server):
    """Its changes are events, old answers keep their version, and erasure takes every version."""
    with Client(real_server, tenant="lifecycle", timeout=1200) as client:
        answers = []
        for limit in (500, 300):
            client.upsert([DocumentInput(id="limits", text=f"The daily transfer limit is {limit} euros.")])
            answers.append(client.answer("What is the daily transfer limit?"))
        assert ["500" in answer.text for answer in answers] == [True, False]
        relied = client.audit.list_requests(RequestFilter(document_id="limits", document_version=1)).requests
        assert [summary.request_id for summary in relied] == [answers[0].request_id]
        assert {replayed.result for replayed in client.audit.replay()} == {1}

        client.delete("limits")
        changes = [
            logged.event.document_change
            for logged in client.audit.tail(500)
            if logged.event.HasField("document_change")
        ]
        assert [(change.change, change.version) for change in changes] == [
            (CHANGE_CREATED, 1),
            (CHANGE_UPDATED, 2),
            (CHANGE_DELETED, 2),
        ]
        assert "500" in client.get_document("limits", 1).text

        erased = client.audit.erase(Target(document_id="limits"))
        # The two answers, and the call that read version 1.
        assert (erased.requests, erased.document_versions) == (3, 2)
        with pytest.raises(NotFoundError):
            client.get_document("limits", 1)
        assert "euros" not in "".join(client.audit.export())
        assert client.answer("What is the daily transfer limit?").outcome == OUTCOME_ABSTAINED
    assert selfrag("audit", "verify", "--server", real_server, "--tenant", "lifecycle").returncode == 0


def test_a_filter_that_is_empty_or_has_no_effect_is_refused(audit):
    assert "--subject is empty" in failure(audit("export", "--subject", ""))
    assert "--subject has no effect" in failure(audit("tail", "--subject", "c1"))
    assert "--subject has no effect" in failure(audit("verify", "--subject", "c1"))


def test_an_empty_file_name_or_key_never_falls_back_to_the_deployment(audit):
    assert failure(audit("verify", "")) == "error: FILE is empty"
    assert failure(audit("verify", "--key", "")) == "error: --key is empty"


def test_a_csv_export_or_an_empty_file_is_not_reported_as_tampering(audit, tmp_path):
    export = tmp_path / "export.csv"
    assert audit("export", "--out", export).returncode == 0
    assert "is a CSV export, which cannot be verified" in failure(audit("verify", export))
    export.write_text("")
    assert failure(audit("verify", export)) == f"error: {export} is empty"


def test_a_method_is_found_in_any_case_and_an_unknown_one_is_refused(audit, client):
    request_id = client.answer("Q").request_id
    client.verify("A fact.")
    for name in ("answer", "StreamAnswer"):
        assert [row["request_id"] for row in rows(audit("list", "--method", name, "--json"))] == [request_id]
    assert "not 'ask'" in failure(audit("list", "--method", "ask"))


def test_a_filter_that_matches_nothing_says_so(audit, client):
    client.scoped(subject="c-1").answer("Q")
    for command in ("list", "export"):
        assert "No request matches" in audit(command, "--subject", "c-2").stderr
        assert audit(command, "--subject", "c-1").stderr == ""
