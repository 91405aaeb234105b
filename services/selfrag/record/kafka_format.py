"""The messages on the topic: CloudEvents 1.0 in structured JSON, whose data is a line of an export."""

import json
import re
from dataclasses import dataclass

from selfrag.errors import InvalidInputError
from selfrag.record import chain
from selfrag.record.chain import Json
from selfrag.record.events import join
from selfrag.record.proof import parse_line
from selfrag.v1.events_pb2 import Event

SOURCE = "/selfrag/audit"
TYPE_PREFIX = "selfrag.audit.v1."
CHECKPOINT = "checkpoint"
HEADER = "header"

_KINDS = [field.name for field in Event.DESCRIPTOR.oneofs_by_name["payload"].fields]
_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-[0-9a-f]{16}-01")


@dataclass(frozen=True)
class Message:
    key: bytes
    value: bytes
    headers: list[tuple[str, bytes]]


@dataclass(frozen=True)
class Delivery:
    """A decoded message. Nothing in it has been verified."""

    tenant: str
    sequence: int
    kind: str
    """The name of the event's payload, HEADER or CHECKPOINT."""
    data: Json
    """The record, or the signed checkpoint."""
    omission: Json | None = None
    """The relay's signed statement that it left the body out."""

    def event(self) -> Event:
        return join(self.data.get("body", {}), self.data.get("text"))


def encode_record(tenant: str, sequence: int, line: str, body: Json, omission: Json | None = None) -> Message:
    """The CloudEvent's attributes are read from `body`, because the line may leave the body out."""
    attributes = {"time": body.get("time"), "subject": body.get("request_id")}
    scope = body.get("scope", {})
    # An untraced call has no span id. The sequence stands in, so a resent message has the same bytes.
    parent = f"00-{scope.get('trace_id')}-{scope.get('span_id') or f'{sequence:016x}'}-01"
    if _TRACEPARENT.fullmatch(parent):
        attributes["traceparent"] = parent
    if omission:
        attributes["omission"] = f"{omission['key_id']}:{omission['signature']}"
    return _encode(tenant, sequence, _kind(body), line, attributes)


def encode_checkpoint(head: Json) -> Message:
    line = json.dumps({"format": chain.FORMAT, "checkpoint": head}, separators=(",", ":"))
    return _encode(head["tenant"], head["sequence"], CHECKPOINT, line, {"time": head["time"]})


def unsigned_omission(tenant: str, sequence: int) -> Json:
    # An omission is signed like a checkpoint. Its empty hash stops it from being mistaken for one.
    return {"tenant": tenant, "sequence": sequence, "hash": "", "omitted": "body"}


def decode(value: bytes | None) -> Delivery:
    """Raises InvalidInputError for a message that is not the relay's."""
    try:
        envelope = parse_line(value or b"")
        data = envelope["data"]
        if CHECKPOINT in data:
            kind, data = CHECKPOINT, data[CHECKPOINT]
        else:
            kind = _kind(data.get("body"))
        tenant, sequence = data["tenant"], data["sequence"]
        if not (tenant.isascii() and type(sequence) is int and 0 < sequence < 2**63):
            raise ValueError("no place in a chain")
        if envelope["id"] != _id(tenant, sequence, kind):
            raise ValueError("another message's id")
        key_id, _, signature = envelope.get("omission", "").partition(":")
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise InvalidInputError("the message is not a selfrag audit event") from None
    omission = unsigned_omission(tenant, sequence) | {"key_id": key_id, "signature": signature}
    return Delivery(tenant, sequence, kind, data, omission if signature else None)


def _encode(tenant: str, sequence: int, kind: str, line: str, attributes: Json) -> Message:
    envelope = {
        "specversion": "1.0",
        "id": _id(tenant, sequence, kind),
        "source": SOURCE,
        "type": TYPE_PREFIX + kind,
        "tenant": tenant,
        **{name: value for name, value in attributes.items() if value},
        "datacontenttype": "application/json",
    }
    headers = [("content-type", b"application/cloudevents+json; charset=UTF-8")]
    if "traceparent" in envelope:
        headers.append(("traceparent", envelope["traceparent"].encode()))
    # The line is spliced in, so the body keeps the very bytes that were hashed.
    value = f'{json.dumps(envelope, separators=(",", ":"))[:-1]},"data":{line}}}'
    return Message(envelope.get("subject", tenant).encode(), value.encode(), headers)


def _id(tenant: str, sequence: int, kind: str) -> str:
    return f"{tenant}/checkpoint/{sequence}" if kind == CHECKPOINT else f"{tenant}/{sequence}"


def _kind(body: object) -> str:
    return next((kind for kind in _KINDS if kind in body), HEADER) if isinstance(body, dict) else HEADER
