"""An upsert does not tell a key whether it has guessed a text that it may not read."""

import pytest

from selfrag.retrieval.changes import is_unchanged, written_by
from selfrag.retrieval.entities import CurrentVersion
from selfrag.v1.documents_pb2 import CHANGE_UNCHANGED, DocumentInput
from tests.gateway.identity.callers import holder


def salary(amount, name="pay", groups=("hr",), **fields):
    return DocumentInput(id=name, text=f"Ana earns {amount}.", allowed_groups=groups, **fields)


@pytest.mark.parametrize("dry_run", [True, False])
@pytest.mark.parametrize(
    ("roles", "own_groups", "groups"),
    [
        (["ingest"], [], ["hr"]),
        (["ingest", "ask"], ["staff"], ["hr"]),
        (["ingest"], ["hr"], ["hr"]),
        (["ingest"], [], []),
    ],
)
def test_a_right_guess_and_a_wrong_one_get_the_same_reply(root, roles, own_groups, groups, dry_run):
    root.upsert([salary(90, name, groups) for name in ("a", "b")])
    guesser = holder(root, *roles, groups=own_groups)
    right, wrong = guesser.upsert([salary(90, "a", groups), salary(80, "b", groups)], dry_run=dry_run)
    wrong.document_id = "a"
    assert right == wrong and right.version == 2


def test_writing_a_restricted_document_gives_no_right_to_compare_it_later(root):
    writer = holder(root, "ingest")
    assert [writer.upsert([salary(90)])[0].version for _ in range(2)] == [1, 2]


def test_a_document_is_unchanged_for_its_readers_and_for_a_member_who_wrote_it(root):
    writer = holder(root, "ingest", groups=["hr"])
    writer.upsert([salary(90)])
    for client in (writer, holder(root, "ingest", "ask", groups=["hr"]), holder(root, "admin"), writer):
        assert client.upsert([salary(90)])[0].change == CHANGE_UNCHANGED


def test_a_version_from_an_earlier_release_is_unchanged_for_a_key_in_its_groups():
    stored, sent = CurrentVersion("key", 1, "abc", "", 1), written_by("abc", "key:1")
    assert [is_unchanged(stored, sent, among) for among in ("any", "own", "none")] == [True, True, False]


def test_an_outsider_cannot_keep_a_documents_metadata_under_their_own_groups(root):
    root.upsert([salary(90, metadata={"case": "dismissal"}, url="https://hr.example/dismissal")])
    outsider = holder(root, "ingest", "ask", groups=["staff"])
    outsider.upsert([salary(0, groups=["staff"], keep_settings=True)])
    assert "dismissal" not in str(outsider.get_document("pay"))
