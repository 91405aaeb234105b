import os
import shutil
from email.message import EmailMessage
from pathlib import Path

import pytest

from selfrag.frontends.cli import uploads
from selfrag.retrieval.formats.limits import MAX_FILE_BYTES
from selfrag.v1 import documents_pb2 as pb
from tests.frontends.cli.documents import selfrag_fixture, write  # noqa: F401
from tests.frontends.cli.process import json_output

FOUR = {f"docs/{name}.md": f"About {name}." for name in ("a", "b", "c", "sub/d")}


def ids(selfrag, *options):
    return [
        document["id"]
        for document in json_output(selfrag("documents", "list", "--json", *options))["documents"]
    ]


def counts(result):
    names = "created", "updated", "unchanged", "deleted", "skipped", "failed"
    return {name: json_output(result)[name] for name in names if json_output(result)[name]}


def test_ids_are_paths_below_the_folder_and_clutter_is_skipped(selfrag):
    clutter = dict.fromkeys(("docs/.git/x.md", "docs/.env.txt", "docs/~$plan.docx", "docs/logo.png"), "x")
    write({"docs/NOTES.TXT": "Notes.", "docs/hr/leave days.md": "Leave."} | clutter)
    Path("docs/loop").symlink_to(".")
    result = selfrag("ingest", "docs", "--json")
    assert (result.returncode, counts(result)) == (0, {"created": 2, "skipped": 5})
    assert ids(selfrag) == ["NOTES.TXT", "hr/leave days.md"]
    reasons = {skip["name"]: skip["reason"] for skip in json_output(result)["skips"]}
    assert set(reasons) == {"docs/.git", "docs/.env.txt", "docs/~$plan.docx", "docs/logo.png", "docs/loop"}
    assert reasons["docs/~$plan.docx"] == "it is an Office lock file"
    assert result.stderr.splitlines() == [f"skipped: {name}: {reason}" for name, reason in reasons.items()]


def test_a_part_that_could_not_be_read_is_named_and_the_rest_goes_in(selfrag):
    message = EmailMessage()
    message.set_content("The new rates are attached.")
    message.add_attachment(b"damaged", maintype="application", subtype="zip", filename="rates.xlsx")
    write({"docs/rates.eml": message.as_string()})
    result = selfrag("ingest", "docs", "--json")
    assert (result.returncode, counts(result)) == (0, {"created": 1})
    [found] = json_output(result)["warnings"]
    assert (found["name"], "rates.xlsx" in found["warning"]) == ("docs/rates.eml", True)
    assert result.stderr == f"warning: docs/rates.eml: {found['warning']}\n"


def test_a_second_run_updates_only_what_changed_however_the_folder_is_named(selfrag):
    write(FOUR)
    selfrag("ingest", "docs")
    write({"docs/a.md": "Changed."})
    Path("link").symlink_to("docs")
    assert (
        selfrag("ingest", "link/").stdout == "Documents: 0 created, 1 updated, 3 unchanged. New chunks: 1.\n"
    )


def test_bad_files_are_named_and_the_rest_go_in(selfrag):
    write({"docs/good.md": "Good.", "docs/empty.md": "", "docs/broken.pdf": "%PDF-", "logo.png": "x"})
    with Path("docs/huge.txt").open("wb") as huge:
        huge.truncate(MAX_FILE_BYTES + 1)
    Path("docs/dangling.md").symlink_to("nowhere")
    os.mkfifo("docs/pipe.txt")
    result = selfrag("ingest", "docs", "logo.png", "absent", "--json")
    causes = {failure["name"]: failure["error"] for failure in json_output(result)["failures"]}
    assert (result.returncode, counts(result), ids(selfrag)) == (1, {"created": 1, "failed": 7}, ["good.md"])
    assert "empty" in causes["docs/empty.md"]
    assert "over the limit" in causes["docs/huge.txt"]
    assert "unsupported" in causes["logo.png"]
    assert "No such file" in causes["absent"]
    assert all(f"error: {name}: " in result.stderr for name in causes)


def test_a_name_that_is_not_utf8_costs_only_its_file(selfrag):
    write({"docs/good.md": "Good."})
    try:
        write({os.fsdecode(b"docs/caf\xe9.md"): "Text."})
    except (OSError, UnicodeError):
        pytest.skip("this file system takes only Unicode names")
    result = selfrag("ingest", "docs", "--json")
    assert counts(result) == {"created": 1, "failed": 1}
    assert "caf\\xe9.md: its name is not valid UTF-8" in result.stderr


def test_an_empty_folder_or_path_is_an_error(selfrag):
    Path("docs").mkdir()
    assert "no supported files" in selfrag("ingest", "docs").stderr
    assert selfrag("ingest", "").returncode == 2


def test_a_readme_from_another_folder_needs_a_prefix_or_replace(selfrag):
    write({"one/README.md": "One.", "two/README.md": "Two."})
    selfrag("ingest", "one")
    refused = selfrag("ingest", "two")
    assert (refused.returncode, "--prefix" in refused.stderr, "--replace" in refused.stderr) == (
        1,
        True,
        True,
    )
    assert selfrag("ingest", "two", "--prefix", "two/").returncode == 0
    assert json_output(selfrag("documents", "show", "README.md", "--json"))["text"] == "One."
    assert counts(selfrag("ingest", "two", "--replace", "--json")) == {"updated": 1}
    assert ids(selfrag) == ["README.md", "two/README.md"]


@pytest.mark.parametrize("option", ["--replace", "--dry-run"])
def test_two_files_of_one_run_cannot_share_an_id_but_one_may_be_named_twice(selfrag, option):
    write({"one/README.md": "One.", "two/README.md": "Two."})
    result = selfrag("ingest", "one", "one/README.md", "two", option, "--json")
    assert counts(result) == {"created": 1, "failed": 1}


def test_json_lines_keep_their_ids_and_text_and_a_bad_line_costs_only_itself(selfrag):
    first = {"_id": 7, "title": "T", "text": " # Not *Markdown*\r\n", "url": "u", "metadata": {"year": 2024}}
    bad = ["{oops", {"text": "No id."}, {"_id": "x"}, {"_id": "y", "text": 1}, {"_id": "7", "text": "Again."}]
    write(
        {"c.jsonl": [first, *bad, {"_id": "z", "text": ""}, {"_id": "last", "title": None, "text": "Last."}]}
    )
    result = selfrag("ingest", "c.jsonl", "--json", "--metadata", "team=hr")
    assert (result.returncode, counts(result)) == (1, {"created": 2, "failed": 6})
    assert all(f"c.jsonl, line {number}: " in result.stderr for number in range(2, 8))
    stored = json_output(selfrag("documents", "show", "7", "--json"))
    assert (stored["text"], stored["title"], stored["url"]) == (first["text"], "T", "u")
    assert stored["metadata"] == {"year": "2024", "team": "hr"}


def test_an_id_in_another_json_lines_file_makes_a_new_version(selfrag):
    write({"d/1.jsonl": [{"_id": "a", "text": "500"}], "d/2.jsonl": [{"_id": "a", "text": "400"}]})
    write({"3.jsonl": [{"_id": "a", "text": "300"}]})
    assert counts(selfrag("ingest", "d", "3.jsonl", "--json")) == {"created": 1, "updated": 2}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_line_numbers_hold_when_a_corpus_is_read_in_pieces(selfrag, monkeypatch, encoding):
    lines = [f'{{"_id": "{n}", "text": "Gebühr {n} €"}}' for n in range(9)]
    write({"c.jsonl": "\r\n".join([*lines, "", "{oops"]).encode(encoding)})
    result = selfrag("ingest", "c.jsonl", "--json")
    assert (json_output(result)["created"], "line 11: " in result.stderr) == (9, True)


def test_batches_are_bounded_in_count_and_bytes():
    def sizes(texts):
        documents = (pb.DocumentInput(id=str(n), text=text) for n, text in enumerate(texts))
        return [
            len(batch) for batch in uploads.batches(uploads.Upload("", document, 0) for document in documents)
        ]

    assert sizes(["x"] * (uploads.BATCH_DOCUMENTS + 1)) == [uploads.BATCH_DOCUMENTS, 1]
    assert sizes(["x", "x" * uploads.BATCH_BYTES, "x", "x"]) == [1, 1, 2]


def test_a_url_prefix_is_joined_to_the_path(selfrag):
    write({"docs/a b.md": "Text."})
    selfrag("ingest", "docs", "--prefix", "hr/", "--url-prefix", "https://wiki.test/")
    assert (
        json_output(selfrag("documents", "show", "hr/a b.md", "--json"))["url"]
        == "https://wiki.test/a%20b.md"
    )


def test_sync_removes_what_left_this_folder_and_a_dry_run_only_says_so(selfrag):
    write(FOUR | {"other/e.md": "Elsewhere."})
    assert counts(selfrag("ingest", "docs", "--sync", "--dry-run", "--json", collection="new")) == {
        "created": 4
    }
    selfrag("ingest", "docs", "other")
    Path("docs/a.md").rename("docs/z.md")
    assert "would delete a.md" in selfrag("ingest", "docs", "--sync", "--dry-run").stdout
    assert "a.md" in ids(selfrag)
    assert json_output(selfrag("ingest", "docs", "--sync", "--json"))["deleted_ids"] == ["a.md"]
    assert ids(selfrag) == ["b.md", "c.md", "e.md", "sub/d.md", "z.md"]


@pytest.mark.parametrize("newcomers", [0, 9])
def test_sync_refuses_a_mass_deletion_unless_allowed(selfrag, newcomers):
    write(FOUR)
    selfrag("ingest", "docs")
    shutil.rmtree("docs")
    Path("docs").mkdir()
    write({f"docs/{n}.md": "Another disk's file." for n in range(newcomers)})
    refused = selfrag("ingest", "docs", "--sync")
    assert (refused.returncode, "--allow-mass-deletion" in refused.stderr, "a.md" in ids(selfrag)) == (
        1,
        True,
        True,
    )
    assert json_output(selfrag("ingest", "docs", "--sync", "--allow-mass-deletion", "--json"))["deleted"] == 4


def test_sync_keeps_a_file_that_no_longer_parses_or_is_skipped(selfrag):
    write(FOUR | {"docs/.hidden.md": "Named on purpose."})
    selfrag("ingest", "docs", "docs/.hidden.md")
    write({"docs/a.md": ""})
    assert counts(selfrag("ingest", "docs", "--sync", "--json")) == {
        "unchanged": 3,
        "skipped": 1,
        "failed": 1,
    }
    assert len(ids(selfrag)) == 5


def test_sync_keeps_what_is_in_an_unreadable_subfolder(selfrag, monkeypatch):
    write(FOUR)
    selfrag("ingest", "docs")
    scandir = os.scandir

    def refusing(path):  # File modes do not stop root.
        if str(path).endswith("sub"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        result = selfrag("ingest", "docs", "--sync", "--allow-mass-deletion")
    assert (result.returncode, "docs/sub: cannot read" in result.stderr, len(ids(selfrag))) == (1, True, 4)


def test_syncing_one_file_leaves_its_siblings(selfrag):
    write(FOUR)
    selfrag("ingest", "docs")
    Path("docs/b.md").unlink()
    assert counts(selfrag("ingest", "docs/a.md", "--sync", "--json")) == {"unchanged": 1}


def test_sync_stays_within_its_prefix_and_sees_the_groups_that_it_ingests_with(selfrag):
    write(FOUR)
    selfrag("ingest", "docs", "--prefix", "old/")
    options = "ingest", "docs", "--prefix", "hr/", "--allowed-group", "hr", "--sync", "--json"
    selfrag(*options)
    Path("docs/a.md").unlink()
    assert json_output(selfrag(*options))["deleted_ids"] == ["hr/a.md"]
    assert (len(ids(selfrag)), len(ids(selfrag, "--group", "hr"))) == (4, 7)


@pytest.mark.parametrize("path", ["docs", "docs/c.jsonl"])
def test_sync_removes_a_departed_record_only_when_every_line_is_readable(selfrag, path):
    records = [{"_id": name, "text": "Text."} for name in "abc"]
    write({"docs/c.jsonl": records})
    selfrag("ingest", path)
    write({"docs/c.jsonl": [*records[:2], '{"_id": "c", "te']})
    assert json_output(selfrag("ingest", path, "--sync", "--json"))["deleted"] == 0
    write({"docs/c.jsonl": records[:2]})
    assert json_output(selfrag("ingest", path, "--sync", "--json"))["deleted_ids"] == ["c"]
