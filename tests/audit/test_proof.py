"""What a verifier with the public key alone can prove, of the log in its database."""

import json

import pytest

import selfrag
from selfrag import BrokenChainError
from selfrag.audit.service import open_log
from selfrag.record import chain
from selfrag.record.proof import verify_export
from selfrag.runtime.key_file import KeyFile
from selfrag.runtime.settings import Settings
from selfrag.v1.events_pb2 import RequestFilter, Review


def test_an_intact_log_proves_its_range_and_its_receipts(log):
    answers = [log.ask(), log.ask()]
    proof = log.verify(receipts=[answer.receipt for answer in answers])
    # The export's own read is the last event.
    assert (proof.first_sequence, proof.last_sequence, proof.receipts) == (
        1,
        answers[1].receipt.sequence + 1,
        2,
    )


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (
            "UPDATE audit_records SET body = replace(body, '0.9', '0.8') WHERE sequence = 4",
            "event 4 was edited",
        ),
        ("UPDATE audit_records SET body = 'junk' WHERE sequence = 4", "event 4 was edited"),
        ("DELETE FROM audit_records WHERE sequence IN (5, 6)", "events 5 to 6 are missing"),
        ("DELETE FROM audit_records WHERE sequence = 1", "event 1 is missing"),
        ("DELETE FROM audit_records WHERE sequence > 9", "events 10 to .* are missing"),
        ("UPDATE audit_records SET body = NULL WHERE sequence = 4", "event 4 has lost its body"),
        ("DELETE FROM audit_texts WHERE sequence = 5", "event 5 has lost its text"),
        (
            "UPDATE audit_texts SET sealed = (SELECT sealed FROM audit_texts WHERE sequence = 1) "
            "WHERE sequence = 5",
            "event 5 was edited: its text",
        ),
        ('UPDATE audit_chains SET head = replace(head, \'"hash": "\', \'"hash": "0\')', "false signature"),
        ("UPDATE audit_chains SET head = NULL", "events after its signed head"),
    ],
)
def test_tampering_with_the_database_is_named(log, statement, message):
    log.ask()
    log.sql(statement)
    with pytest.raises(BrokenChainError, match=message):
        log.verify()


def test_an_export_without_text_still_accounts_for_every_body(embedded):
    embedded.ask()
    assert embedded.verify(embedded.audit.export(omit_text=True)).texts == 0
    embedded.sql("UPDATE audit_records SET body = NULL WHERE sequence = 4")
    with pytest.raises(BrokenChainError, match="event 4 has lost its body"):
        embedded.verify(embedded.audit.export(omit_text=True))


def test_a_chain_that_is_rewritten_with_fresh_hashes_is_not_signed_anew(embedded):
    embedded.ask()
    previous = chain.GENESIS
    for sequence, body in embedded.sql("SELECT sequence, body FROM audit_records ORDER BY sequence"):
        body = body.replace('"[Relevant]":0.9', '"[Relevant]":0.1')
        row = {"p": previous, "b": body, "d": chain.digest(body), "s": sequence}
        previous = chain.link("default", sequence, previous, row["d"])
        embedded.sql(
            "UPDATE audit_records SET previous_hash=:p, body=:b, digest=:d, hash=:h WHERE sequence = :s",
            h=previous,
            **row,
        )
    with pytest.raises(BrokenChainError, match="differs from its checkpoint"):
        embedded.verify(embedded.audit.export(omit_text=True))
    with pytest.raises(BrokenChainError, match="does not follow"):
        embedded.verify()


def test_only_a_receipt_shows_that_the_log_was_rolled_back(embedded):
    kept = embedded.ask()
    [(head,)] = embedded.sql("SELECT head FROM audit_chains")
    lost = embedded.ask()
    for table in ("audit_records", "audit_texts", "audit_tags", "audit_requests"):
        embedded.sql(f"DELETE FROM {table} WHERE sequence > :last", last=kept.receipt.sequence)
    embedded.sql("UPDATE audit_chains SET head = :head", head=head)
    embedded.verify(receipts=[kept.receipt])
    with pytest.raises(BrokenChainError, match=f"cut off .* a receipt is for event {lost.receipt.sequence}"):
        embedded.verify(receipts=[lost.receipt])
    embedded.ask()
    with pytest.raises(BrokenChainError, match="differs from its receipt"):
        embedded.verify(receipts=[lost.receipt])


def test_an_edited_event_is_never_shown_as_if_it_were_true(embedded):
    answer = embedded.ask()
    embedded.sql("UPDATE audit_records SET body = replace(body, 'OUTCOME_SUPPORTED', 'OUTCOME_ABSTAINED')")
    for read in (embedded.client.get_answer, embedded.audit.get_request):
        with pytest.raises(BrokenChainError, match="was edited"):
            read(answer.request_id)


def test_a_subjects_export_holds_their_requests_and_reviews_and_nobody_elses(log):
    log.ask("Before, by another", subject="other")
    theirs = log.ask("Their question", subject="customer")
    log.ask("After, by another", subject="other")
    log.audit.review(theirs.request_id, Review(verdict="REVIEW_VERDICT_CORRECTED", correction="It is 300."))
    log.audit.list_requests(RequestFilter(subject="other"))
    lines = list(log.audit.export(RequestFilter(subject="customer")))
    text = "\n".join(lines)
    assert all(words in text for words in ("Their question", "It is 500.", "The limit is 500.", "It is 300."))
    assert "other" not in text
    assert {r["body"]["request_id"] for r in map(json.loads, lines) if "body" in r} == {theirs.request_id}
    assert log.verify(lines, [theirs.receipt]).first_sequence > 1


def test_an_export_that_matches_nothing_still_verifies(embedded):
    embedded.ask()
    assert embedded.verify(embedded.audit.export(RequestFilter(subject="nobody"))).bodies == 0


def test_tenants_have_chains_of_their_own(log):
    log.ask("Of tenant a", tenant="a")
    other = log.ask(tenant="b")
    assert "Of tenant a" not in "".join(log.client.scoped(tenant="b").audit.export())
    with pytest.raises(selfrag.NotFoundError):
        log.client.scoped(tenant="a").audit.get_request(other.request_id)
    with pytest.raises(BrokenChainError, match="another tenant"):
        log.verify(log.client.scoped(tenant="a").audit.export(), [other.receipt])


def test_rotation_needs_no_restart_and_keeps_the_old_text_and_receipts(log):
    old = log.ask("Before")
    KeyFile.of(log.settings).rotate()
    new = log.ask("After")
    assert old.receipt.key_id != new.receipt.key_id
    assert log.verify(receipts=[old.receipt, new.receipt]).receipts == 2
    assert [summary.question for summary in log.audit.list_requests().requests] == ["After", "Before"]


async def test_keys_are_private_and_lost_ones_are_not_silently_replaced(embedded):
    embedded.ask()
    path = embedded.data_dir / "keys.json"
    assert path.stat().st_mode & 0o077 == 0
    path.unlink()
    with pytest.raises(selfrag.PreconditionError, match="cannot read the audit key file"):
        async with open_log(embedded.settings):
            pass


def test_a_shared_database_needs_supplied_keys():
    with pytest.raises(selfrag.PreconditionError, match="SELFRAG_AUDIT__KEYS_FILE"):
        KeyFile.of(Settings(database_url="postgresql://db/selfrag"))


def test_a_later_call_about_a_request_puts_no_other_subject_in_its_export(embedded):
    theirs = embedded.ask(end_user="agent", subject="customer")
    moved_on = embedded.client.scoped(end_user="agent", subject="OTHER", labels={"ticket": "OTHER"})
    moved_on.get_answer(theirs.request_id)
    moved_on.send_feedback(theirs.request_id, comment="Thanks")
    text = "".join(embedded.audit.export(RequestFilter(subject="customer")))
    assert ("Thanks" in text, "OTHER" in text) == (True, False)


@pytest.mark.parametrize("body", [5, {"erasure": 5}, {"retention": {"through_sequence": "x"}}])
def test_a_forged_body_of_the_wrong_shape_is_an_edit(body):
    digest = chain.digest(chain.canonical(body))
    header = {"format": 1, "tenant": "t", "sequence": 1, "previous_hash": chain.GENESIS, "digest": digest}
    line = json.dumps(header | {"hash": chain.link("t", 1, chain.GENESIS, digest), "body": body})
    with pytest.raises(BrokenChainError, match="event 1 was edited"):
        verify_export([line], {})
