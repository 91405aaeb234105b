"""Verifies a tenant's chain as the topic has it: out of order, repeated, and perhaps partly expired."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass

from selfrag.client.topic import Scan, Spool, open_consumer
from selfrag.errors import BrokenChainError, InvalidInputError, NotFoundError, PreconditionError
from selfrag.record.chain import Json
from selfrag.record.kafka_format import CHECKPOINT, Delivery, decode
from selfrag.record.proof import GapError, Proof, Verifier
from selfrag.record.signatures import PublicKeys, signature_fault
from selfrag.runtime.settings import KafkaSettings


@dataclass(frozen=True)
class TopicProof(Proof):
    unsigned: int
    """Events after the last checkpoint or receipt."""
    stranded: int
    """Events before the first sequence, cut off from the rest by expiry."""
    duplicates: int
    unreadable: int
    """Messages that are no tenant's."""


@dataclass
class _Reading:
    events: int = 0
    duplicates: int = 0
    unreadable: int = 0
    signed: int = 0
    """The last sequence that a checkpoint or a receipt is for."""
    horizon: float = 0
    """Expiry can account for the absence of events before this one."""


def verify_topic(
    settings: KafkaSettings, tenant: str, keys: PublicKeys, receipts: Sequence[Json] = ()
) -> TopicProof:
    walk = _Walk(keys, receipts)
    with closing(Spool()) as spool:
        reading = _read(settings, tenant, spool)
        if not (reading.events or reading.signed or receipts):
            raise NotFoundError(f"the topic {settings.topic} has no event of the tenant {tenant}")
        for receipt in receipts:
            if receipt["tenant"] != tenant:
                raise InvalidInputError(f"a receipt is for the tenant {receipt['tenant']}; pass --tenant")
            reading.signed = max(reading.signed, receipt["sequence"])
            spool.add(Delivery(tenant, receipt["sequence"], CHECKPOINT, receipt))
        for forms in spool.ordered(tenant):
            (walk.checkpoint if forms[0].kind == CHECKPOINT else walk.event)(forms, reading)
        proof = walk.finish(reading)
        _account_for_bodies(spool, proof, keys, walk.retired)
    proved = proof.last_sequence - proof.first_sequence + 1
    return TopicProof(
        **asdict(proof),
        unsigned=walk.unsigned,
        stranded=reading.events - proved - walk.unsigned,
        duplicates=reading.duplicates,
        unreadable=reading.unreadable,
    )


def _read(settings: KafkaSettings, tenant: str, spool: Spool) -> _Reading:
    reading = _Reading()
    oldest: dict[int, int] = {}
    # With no reset, expiry that overtakes the reading is an error, and cannot pass for a hole.
    with open_consumer(settings, auto_offset_reset="none") as consumer:
        scan = Scan(consumer, settings)
        # Partitions' ends are not read at one instant. A checkpoint's events were acknowledged before
        # it was sent, so a second pass is sure to reach those of every checkpoint in the first.
        for first_pass in (True, False):
            for message in scan.to_end():
                try:
                    delivery = decode(message.value)
                except InvalidInputError:
                    reading.unreadable += 1
                    continue
                if delivery.tenant != tenant:
                    continue
                if delivery.kind != CHECKPOINT:
                    oldest.setdefault(message.partition, delivery.sequence)
                    new = spool.add(delivery)
                    reading.events += new
                    reading.duplicates += not new
                elif first_pass:
                    spool.add(delivery)
                    reading.signed = max(reading.signed, delivery.sequence)
    # A partition loses its oldest messages first, so it can only have lost events before those it has.
    reading.horizon = max((oldest.get(partition, math.inf) for partition in scan.expired), default=0)
    return reading


class _Walk:
    """Feeds a Verifier, and starts a new one after each hole that expiry accounts for."""

    def __init__(self, keys: PublicKeys, receipts: Sequence[Json]) -> None:
        self._keys = keys
        self._receipts = receipts
        self._verifier = Verifier(keys, receipts)
        self.unsigned = 0
        self.retired = 0
        """The last event that retention may have touched."""

    def event(self, forms: list[Delivery], reading: _Reading) -> None:
        sequence, expected = forms[0].sequence, self._verifier.last + 1
        if sequence > expected and expected <= reading.signed:
            if min(sequence, reading.signed + 1) > reading.horizon:
                raise GapError(expected, sequence)
            self._verifier, self.retired = Verifier(self._keys, self._receipts), 0
        record = self._fullest(forms)
        self.unsigned += sequence > reading.signed
        # Beyond the last checkpoint, a hole may be an event that is still on its way.
        follows = sequence == expected or sequence <= reading.signed
        (self._verifier if follows else Verifier(self._keys)).add(record)
        # Anybody can extend a chain, so only a retention event that is signed for counts.
        if sequence <= reading.signed:
            self.retired = max(self.retired, _through(record))

    def checkpoint(self, forms: list[Delivery], reading: _Reading) -> None:
        sequence = forms[0].sequence
        for form in forms:
            if fault := signature_fault(self._keys, form.data):
                raise BrokenChainError(f"the checkpoint for event {sequence} {fault}")
            if sequence == self._verifier.last:
                self._verifier.checkpoint(form.data)

    def finish(self, reading: _Reading) -> Proof:
        last = self._verifier.last
        if last < reading.signed < reading.horizon:
            raise PreconditionError(
                f"nothing can be proved: event {reading.signed}, the last one that is signed for, "
                "is not on the topic, and the broker may have expired it"
            )
        if last < reading.signed:
            raise BrokenChainError(
                f"event {last + 1} is missing: the events are cut off before {reading.signed}, "
                "which is signed for"
            )
        return self._verifier.finish()

    def _fullest(self, forms: list[Delivery]) -> Json:
        records = [form.data for form in forms]
        if len(records) > 1:
            differs = f"event {forms[0].sequence} has a duplicate that differs"
            try:
                for record in records:
                    Verifier(self._keys).add(record)
            except BrokenChainError as error:
                raise BrokenChainError(f"{differs}: {error}") from None
            if len({record["hash"] for record in records}) > 1:
                raise BrokenChainError(f"{differs}: it has another hash")
        return max(records, key=len)


def _through(record: Json) -> int:
    try:
        return int(record["body"]["retention"]["through_sequence"])
    except (KeyError, TypeError, ValueError):
        return 0


def _account_for_bodies(spool: Spool, proof: Proof, keys: PublicKeys, retired: int) -> None:
    """The chain holds without its bodies, so blanking one out would otherwise pass."""
    if proof.bodies == proof.last_sequence - proof.first_sequence + 1:
        return
    for forms in spool.ordered(proof.tenant, after=max(retired, proof.first_sequence - 1)):
        if forms[0].kind == CHECKPOINT or forms[0].sequence > proof.last_sequence:
            continue
        if not any(
            "body" in form.data or (form.omission and not signature_fault(keys, form.omission))
            for form in forms
        ):
            raise BrokenChainError(
                f"event {forms[0].sequence} has lost its body, and no retention event accounts for that"
            )
