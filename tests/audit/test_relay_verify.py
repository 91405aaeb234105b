"""Verification of topics that are written here, a message at a time, to have each fault."""

import json
import random
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from selfrag.client.topic import Scan, Spool
from selfrag.client.topic_proof import verify_topic
from selfrag.errors import BrokenChainError, InvalidInputError, NotFoundError, PreconditionError
from selfrag.record import chain, signatures
from selfrag.record import kafka_format as messages
from tests.frontends.cli.process import failure, selfrag

KEY, OTHER_KEY = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
KEYS = {signatures.key_id(KEY.public_key()): KEY.public_key()}


def records(bodies=None, tenant="default"):
    """Twelve events by sequence. `bodies` replaces some of theirs."""
    made, previous = {}, chain.GENESIS
    for sequence in range(1, 13):
        body = (bodies or {}).get(sequence, {"request_id": f"r{sequence}", "step": {}})
        header = {"previous_hash": previous, "digest": chain.digest(chain.canonical(body))}
        previous = chain.link(tenant, sequence, previous, header["digest"])
        made[sequence] = {"format": 1, "tenant": tenant, "sequence": sequence, **header}
        made[sequence] |= {"hash": previous, "body": body}
    return made


TRUE = records()
FORGED = records({5: {"step": {"forged": True}}})


def head(sequence, among=TRUE, key=KEY):
    place = {name: among[sequence][name] for name in ("tenant", "sequence", "hash")}
    return signatures.sign(key, place | {"time": "2026-01-01T00:00:00Z"})


def event(record, omission=None):
    place = record["tenant"], record["sequence"]
    return record["sequence"] % 3, messages.encode_record(*place, json.dumps(record), {}, omission).value


def checkpoint(*arguments, **options):
    return 0, messages.encode_checkpoint(head(*arguments, **options)).value


def stream(among=TRUE, without=()):
    return [event(record) for sequence, record in among.items() if sequence not in without]


def bare(record):
    return {name: value for name, value in record.items() if name != "body"}


def omitted(sequence, key=KEY):
    return signatures.sign(key, messages.unsigned_omission("default", sequence))


@pytest.fixture
def verify(topic):
    def run(values, receipts=()):
        topic.create()
        topic.write(values)
        return verify_topic(topic.settings, "default", KEYS, receipts)

    return run


@pytest.fixture
def verify_expired(mock_cluster):
    """Each partition loses so many of its messages: 0 has 3, 6, 9 and 12; 1 has 1, 4, 7 and 10."""

    def run(values, lost, receipts=()):
        topic = mock_cluster.topic()
        topic.write(values, one_by_one=True)
        for partition, count in lost.items():
            mock_cluster.expire(topic, partition, count)
        return verify_topic(topic.settings, "default", KEYS, receipts)

    return run


def test_order_repeats_other_tenants_and_foreign_messages_do_not_matter(verify):
    values = [*stream(), *stream()[:4], event(bare(TRUE[7])), checkpoint(4), checkpoint(12), checkpoint(12)]
    values += [*stream(records(tenant="other"), without=[2]), (1, b"\xff"), (2, b'{"data":[]}')]
    random.Random(1).shuffle(values)
    proof = verify(values, [head(6)])
    assert (proof.first_sequence, proof.last_sequence, proof.bodies, proof.receipts) == (1, 12, 12, 1)
    assert (proof.duplicates, proof.unreadable, proof.unsigned, proof.stranded) == (5, 2, 0, 0)


def test_events_after_the_last_checkpoint_are_counted_and_may_still_be_arriving(verify):
    proof = verify([*stream(without=[10]), checkpoint(8)])
    assert (proof.last_sequence, proof.bodies, proof.unsigned) == (8, 8, 3)


def test_a_receipt_proves_events_that_no_checkpoint_covers_yet(verify):
    proof = verify([*stream(), checkpoint(4)], [head(11)])
    assert (proof.last_sequence, proof.unsigned) == (11, 1)


def test_a_checkpoint_that_outruns_its_events_while_the_topic_is_read_is_no_hole(verify, topic, monkeypatch):
    to_end, late = Scan.to_end, [[checkpoint(12)], [event(TRUE[7])]]

    def racing(scan):
        yield from to_end(scan)
        topic.write(late.pop())

    monkeypatch.setattr(Scan, "to_end", racing)
    assert verify([*stream(without=[7]), checkpoint(9)]).last_sequence == 9


EDITED = TRUE[5] | {"body": {"step": {"forged": True}}}
RETIRING = records({12: {"retention": {"through_sequence": "5"}}})
FAULTS = {
    "event 5 was edited": [*stream(TRUE | {5: EDITED}, without=[9]), checkpoint(12)],
    "event 5 is missing": [*stream(without=[5, 9]), checkpoint(12)],
    "events 1 to 2 are missing": [*stream(without=[1, 2]), checkpoint(12)],
    "event 8 is missing": [*stream(without=[8]), checkpoint(8)],
    "event 11 is missing: the events are cut off": [*stream(without=[11, 12]), checkpoint(12)],
    "event 5 has a duplicate that differs: event 5 was edited": [*stream(), event(EDITED), checkpoint(12)],
    "event 5 has a duplicate that differs: it has another": [*stream(), event(FORGED[5]), checkpoint(12)],
    "rewriting began after event 4": [*stream(FORGED), checkpoint(4), checkpoint(12)],
    "checkpoint for event 12 is signed by the key": [*stream(FORGED), checkpoint(12, FORGED, OTHER_KEY)],
    "there is no signed checkpoint": stream(),
    "event 5 has lost its body": [*stream(TRUE | {5: bare(TRUE[5])}), checkpoint(12)],
    "event 6 has lost its body": [*stream(without=[6]), event(bare(TRUE[6]), omitted(7)), checkpoint(12)],
    "event 4 has lost its body": [*stream(RETIRING | {4: bare(TRUE[4])}), checkpoint(11)],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_first_fault_is_named(verify, fault):
    with pytest.raises(BrokenChainError, match=fault):
        verify(FAULTS[fault])


def test_only_a_receipt_shows_that_the_end_was_cut_off_with_its_checkpoint(verify):
    with pytest.raises(BrokenChainError, match="event 9 is missing: the events are cut off before 12"):
        verify([*stream(without=range(9, 13)), checkpoint(8)], [head(12)])


def test_uneven_expiry_shortens_the_range_that_is_proved(verify_expired):
    proof = verify_expired([*stream(), checkpoint(3), checkpoint(12)], {0: 1, 1: 3})
    assert (proof.first_sequence, proof.last_sequence, proof.stranded) == (8, 12, 3)


def test_expiry_excuses_no_hole_after_what_it_could_have_taken(verify_expired):
    with pytest.raises(BrokenChainError, match="event 8 is missing"):
        verify_expired([*stream(without=[8]), checkpoint(12)], {1: 1})


def test_expiry_of_what_was_signed_for_proves_nothing(verify_expired):
    with pytest.raises(PreconditionError, match="nothing can be proved"):
        verify_expired([*stream(), checkpoint(10)], {1: 4})
    with pytest.raises(PreconditionError, match="a receipt is for event 1, before the first one here"):
        verify_expired([*stream(), checkpoint(12)], {1: 1}, [head(1)])


def test_an_absent_topic_or_tenant_proves_nothing(verify, topic):
    with pytest.raises(NotFoundError, match="there is no topic"):
        verify_topic(topic.settings, "default", KEYS)
    with pytest.raises(NotFoundError, match="no event of the tenant default"):
        verify(stream(records(tenant="other")))
    with pytest.raises(InvalidInputError, match="pass --tenant"):
        verify_topic(topic.settings, "other", KEYS, [head(1)])


def test_the_spool_knows_a_repeat_by_its_tenant_and_sequence():
    values = [event(TRUE[2]), checkpoint(2), event(records(tenant="other")[2]), event(bare(TRUE[2]))]
    with closing(Spool()) as spool:
        assert [spool.add(messages.decode(value)) for _, value in values] == [True, True, True, False]


def test_the_command_states_the_range_and_what_follows_it(topic, tmp_path):
    other = records(tenant="other")
    topic.create()
    topic.write([*stream(other), checkpoint(9, other)])
    (tmp_path / "public.pem").write_text(signatures.to_pem(KEYS.values()))
    command = "audit", "verify", "--kafka", "--key", tmp_path / "public.pem", "--tenant", "other"
    said = selfrag(*command, **topic.variables()).stdout
    assert "Intact: events 1 to 9 of the tenant other" in said
    assert "3 events follow the last checkpoint" in said
    assert "set SELFRAG_KAFKA__BROKERS" in failure(selfrag(*command))


def test_a_broker_that_is_down_is_one_line_and_none_of_the_librarys(mock_cluster, tmp_path):
    (tmp_path / "public.pem").write_text(signatures.to_pem(KEYS.values()))
    variables = mock_cluster.topic().variables(timeout_seconds=1)
    mock_cluster.stop()
    result = selfrag("audit", "verify", "--kafka", "--key", tmp_path / "public.pem", **variables)
    assert f"at {mock_cluster.address}" in failure(result)
