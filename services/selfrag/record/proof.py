"""Verifies a chain with public keys alone, an event at a time."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from selfrag.errors import BrokenChainError, PreconditionError
from selfrag.record import chain
from selfrag.record.chain import Json
from selfrag.record.signatures import PublicKeys, signature_fault

_HEADER = {"format", "tenant", "sequence", "previous_hash", "digest", "hash"}
_SHAPES = (_HEADER, _HEADER | {"body"}, _HEADER | {"body", "salt", "text"})


@dataclass(frozen=True)
class Proof:
    tenant: str
    first_sequence: int
    last_sequence: int
    """The last event that the checkpoint signs. With no events, it is one less than the first."""
    signed_time: str
    bodies: int
    texts: int
    receipts: int


@dataclass(frozen=True)
class ExportProof(Proof):
    """With what the export's checkpoint says that it holds. Older exports state no filter and no count."""

    whole: bool
    filter: Json | None
    requests: int | None
    withheld: bool | None
    """Whether requests that match were left out, because the reviewer's groups may not read them."""


class GapError(BrokenChainError):
    def __init__(self, expected: int, found: int) -> None:
        span = f"event {expected} is" if found == expected + 1 else f"events {expected} to {found - 1} are"
        super().__init__(f"{span} missing")
        self.expected = expected


class Verifier:
    """Takes one tenant's events in order, and checkpoints after the events that they sign."""

    def __init__(self, keys: PublicKeys, receipts: Sequence[Json] = ()) -> None:
        self._keys = keys
        self._receipts: dict[int, list[Json]] = {}
        for receipt in receipts:
            if fault := signature_fault(keys, receipt):
                raise BrokenChainError(f"the receipt for event {receipt['sequence']} {fault}")
            self._receipts.setdefault(receipt["sequence"], []).append(receipt)
        self._matched = 0
        self.tenant = ""
        self.first = 0
        self.last = 0
        self._hash = chain.GENESIS
        self._signed: tuple[Json, int, int] | None = None
        self._bodies = self._texts = 0

    def add(self, record: Json) -> None:
        self._check_record(record)
        sequence = record["sequence"]
        if not self.first:
            self.tenant, self.first, self.last = record["tenant"], sequence, sequence - 1
            self._hash = chain.GENESIS if sequence == 1 else record["previous_hash"]
        if record["tenant"] != self.tenant:
            raise BrokenChainError(f"event {self.last + 1} was replaced by one of another tenant")
        if sequence <= self.last:
            raise BrokenChainError(
                f"event {sequence} is out of order or repeated: it follows event {self.last}"
            )
        if sequence > self.last + 1:
            raise GapError(self.last + 1, sequence)
        if record["previous_hash"] != self._hash:
            raise BrokenChainError(
                f"event {self.last or 1} was edited: event {sequence} does not follow from it"
            )
        self.last, self._hash = sequence, record["hash"]
        self._bodies += "body" in record
        self._texts += "text" in record
        for receipt in self._receipts.pop(sequence, ()):
            self._compare(receipt, "receipt")
            self._matched += 1

    def checkpoint(self, checkpoint: Json) -> None:
        if fault := signature_fault(self._keys, checkpoint):
            raise BrokenChainError(f"the checkpoint after event {self.last} {fault}")
        if checkpoint["sequence"] > self.last:
            raise BrokenChainError(
                f"event {self.last + 1} is missing: the events are cut off before {checkpoint['sequence']}"
            )
        if checkpoint["sequence"] < self.last:
            raise BrokenChainError(
                f"event {checkpoint['sequence'] + 1} was added after the checkpoint was signed"
            )
        self._compare(checkpoint, "checkpoint")
        self._signed = checkpoint, self._bodies, self._texts

    def finish(self) -> Proof:
        """Return what the last checkpoint proved. Events after it are consistent, but nobody signed them."""
        if self._signed is None:
            raise BrokenChainError(f"it is cut off after event {self.last}: there is no signed checkpoint")
        if self._receipts and max(self._receipts) > self.last:
            raise BrokenChainError(
                f"it is cut off after event {self.last}: a receipt is for event {max(self._receipts)}"
            )
        if self._receipts:
            raise PreconditionError(
                f"a receipt is for event {min(self._receipts)}, before the first one here"
            )
        checkpoint, bodies, texts = self._signed
        return Proof(
            checkpoint["tenant"],
            self.first or 1,
            checkpoint["sequence"],
            checkpoint["time"],
            bodies,
            texts,
            self._matched,
        )

    def _compare(self, checkpoint: Json, kind: str) -> None:
        if self.first and checkpoint["tenant"] != self.tenant:
            raise BrokenChainError(f"the {kind} for event {self.last} is of another tenant")
        if checkpoint["hash"] != self._hash:
            proved = self._signed[0]["sequence"] if self._signed else self.first - 1
            raise BrokenChainError(
                f"event {self.last} differs from its {kind}: rewriting began after event {proved}"
            )

    def _check_record(self, record: Json) -> None:
        sequence = record.get("sequence")
        position = self.last + 1 if self.first else sequence
        try:
            fault = _fault(record)
        except (AttributeError, RecursionError, TypeError, ValueError):
            fault = "its fields have the wrong types"
        if fault:
            raise BrokenChainError(
                f"event {position if isinstance(position, int) else 1} was edited: {fault}"
            )


def verify_export(lines: Iterable[str], keys: PublicKeys, receipts: Sequence[Json] = ()) -> ExportProof:
    """Check an export, which must end in the checkpoint that was signed for it."""
    verifier, contents, removals = Verifier(keys, receipts), chain.Contents(), _Removals()
    records = _parse(lines, verifier)
    checkpoint: Json = {}
    for record in records:
        if set(record) == {"format", "checkpoint"} and record["format"] == chain.FORMAT:
            checkpoint = record["checkpoint"] if isinstance(record["checkpoint"], dict) else {}
            verifier.checkpoint(checkpoint)
            if next(records, None) is not None:
                raise BrokenChainError(f"lines were added after the checkpoint for event {verifier.last}")
            _check_contents(checkpoint, verifier, contents, removals)
            break
        try:
            verifier.add(record)
        except GapError as gap:
            if any(later.get("sequence") == gap.expected for later in records):
                raise BrokenChainError(f"event {gap.expected} is out of order") from None
            raise
        contents.add(record["sequence"], body="body" in record, text="text" in record)
        try:
            removals.add(record)
        except (AttributeError, OverflowError, TypeError, ValueError):
            raise BrokenChainError(f"event {verifier.last} was edited: its body is not an event") from None
    stated: Json = {name: checkpoint.get(name) for name in ("whole", "filter", "requests", "withheld")}
    return ExportProof(**asdict(verifier.finish()), **stated)


def parse_line(line: str | bytes) -> Json:
    """Parse strictly: with a repeated key, a person and a program could read different values."""
    record = json.loads(line, object_pairs_hook=_without_repeats)
    if not isinstance(record, dict):
        raise ValueError("not an object")
    return record


class _Removals:
    """Finds bodies and texts that are gone with no retention or erasure event to account for them."""

    def __init__(self) -> None:
        self._first_bodiless = self._last_bodiless = 0
        self._bodiless = self._retired = 0
        self._first = 0
        # One byte per event is smaller than a set, since in an export without text most events are flagged.
        self._textless = bytearray()

    def add(self, record: Json) -> None:
        sequence, body = record["sequence"], record.get("body")
        self._first = self._first or sequence
        self._textless.append(body is not None and "commitment" in body and "text" not in record)
        if body is None:
            self._first_bodiless, self._last_bodiless = self._first_bodiless or sequence, sequence
            self._bodiless += 1
            return
        for erased in map(int, body.get("erasure", {}).get("sequences", ())):
            if self._first <= erased < sequence:
                self._textless[erased - self._first] = False
        self._retired += int(body.get("retention", {}).get("events", 0))
        through = int(body.get("retention", {}).get("through_sequence", 0))
        if through >= self._last_bodiless:
            self._first_bodiless = 0
        elif self._first_bodiless:
            self._first_bodiless = max(self._first_bodiless, through + 1)

    def fault(self, *, with_text: bool) -> str:
        if self._first_bodiless:
            return f"event {self._first_bodiless} has lost its body, and no retention event accounts for that"
        # Retention skips held events, so its range alone would excuse their loss. Check the count too.
        if self._bodiless > self._retired:
            return f"{self._bodiless} events lack a body, and retention events account for {self._retired}"
        if with_text and (at := self._textless.find(1)) >= 0:
            return f"event {self._first + at} has lost its text, and no erasure event accounts for that"
        return ""


def _check_contents(
    checkpoint: Json, verifier: Verifier, contents: chain.Contents, removals: _Removals
) -> None:
    if "contents" not in checkpoint:
        raise BrokenChainError(
            f"it is cut off after event {verifier.last}: its checkpoint is not an export's"
        )
    if verifier.first > checkpoint["first_sequence"]:
        raise GapError(checkpoint["first_sequence"], verifier.first)
    if checkpoint["whole"] and (fault := removals.fault(with_text=checkpoint["with_text"])):
        raise BrokenChainError(fault)
    if checkpoint["contents"] != contents.hex():
        raise BrokenChainError("a body or a text was removed or added after the export was signed")


def _fault(record: Json) -> str:
    if set(record) not in _SHAPES or type(record["sequence"]) is not int or record["format"] != chain.FORMAT:
        return f"it is not an event of format {chain.FORMAT}"
    if record["hash"] != chain.link(
        record["tenant"], record["sequence"], record["previous_hash"], record["digest"]
    ):
        return "its header does not match its hash"
    if "body" in record and chain.digest(chain.canonical(record["body"])) != record["digest"]:
        return "its body does not match its digest"
    if "text" in record:
        salt = bytes.fromhex(record["salt"])
        committed = chain.commitment(salt, chain.canonical(record["text"]))
        # HMAC pads its key with zeros, so the salt's length and spelling are checked as well.
        if committed != record["body"].get("commitment") or len(salt) != 32 or salt.hex() != record["salt"]:
            return "its text does not match its commitment"
    return ""


def _parse(lines: Iterable[str], verifier: Verifier) -> Iterator[Json]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield parse_line(line)
            except (RecursionError, ValueError):
                raise BrokenChainError(
                    f"event {verifier.last + 1} was edited or cut off: line {number} is not a JSON object"
                ) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> Mapping[str, Any]:
    if len(found := dict(pairs)) != len(pairs):
        raise ValueError("a key is repeated")
    return found
