"""Splits an event into a body and erasable text, and joins them again.

Both halves have the shape of the event's protobuf JSON. A string goes to the text unless its field
is marked `impersonal`, so a field that is added later is erasable by default.

The JSON is written here because `json_format.MessageToDict` would change the hashed bytes (it writes 0, 3, 6
or 9 digits of a second, and the log always has 6), and alone takes twice as long as the whole split.
"""

import base64
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any, Literal

from google.protobuf.json_format import ParseDict
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from selfrag.record.chain import Json
from selfrag.v1 import options_pb2
from selfrag.v1.events_pb2 import Event
from selfrag.v1.scope_pb2 import Scope
from selfrag.v1.trace_pb2 import TraceEntry

# A request with this label repeats the words of the request that it names, and is erased with it.
SOURCE_LABEL = "selfrag.source"
# A shadow request's id is its live request's followed by this, so the link needs no key and outlasts erasure.
SHADOW_SUFFIX = "shadow"


@dataclass(frozen=True)
class Name:
    """A name that goes in the text, and the place in the body where its random id will be written."""

    kind: str
    value: str
    holder: Json
    key: str


@dataclass
class Split:
    body: Json = field(default_factory=dict)
    text: Json = field(default_factory=dict)
    names: list[Name] = field(default_factory=list)


Converter = Callable[[Any], Any]


def new_event(scope: Scope, request_id: str, **payload: Any) -> Event:
    event = Event(request_id=request_id, scope=scope, **payload)
    event.scope.ClearField("tenant")  # The header has it.
    event.time.FromMicroseconds(time.time_ns() // 1000)
    return event


def annotation(scope: Scope, request_id: str = "", **payload: Any) -> Event:
    """Build an event about a request or the log. It names the caller, but no subject.

    The caller's subject would leak into that request's export, or bring back a name that was erased.
    """
    event = new_event(scope, request_id, **payload)
    for name in ("subject", "labels", "groups"):
        event.scope.ClearField(name)
    return event


def trace_of(events: Iterable[Event]) -> list[TraceEntry]:
    kinds = ((event, event.WhichOneof("payload")) for event in events)
    return [
        TraceEntry(**{kind: getattr(event, kind)}) for event, kind in kinds if kind in ("step", "decision")
    ]


def split(event: Event) -> Split:
    names: list[Name] = []
    return Split(*_split(event, names), names)


def join(body: Json, text: Json | None = None) -> Event:
    return ParseDict(merged(body, text or {}), Event(), ignore_unknown_fields=True)


def merged(body: Any, text: Any) -> Any:
    if isinstance(body, dict) and isinstance(text, dict):
        return body | {key: merged(body.get(key), value) for key, value in text.items()}
    if isinstance(body, list) and isinstance(text, list):
        return list(map(merged, body, text))
    return text


def _split(message: Message, names: list[Name]) -> tuple[Json, Json]:
    """Return the message's body and text, and add the names that it holds to `names`."""
    body: Json = {}
    text: Json = {}
    for descriptor, value in message.ListFields():
        key, shape, convert, kind = _field_rule(descriptor)
        if shape == "body":
            body[key] = convert(value) if convert else value
        elif shape == "message":
            body[key], inner_text = _split(value, names)
            if inner_text:
                text[key] = inner_text
        elif shape == "text":
            text[key] = convert(value) if convert else value
            if kind:
                names.append(Name(kind, value, body, key))
        else:
            halves = [_split(item, names) for item in value]
            body[key] = [item_body for item_body, _ in halves]
            if any(inner_text for _, inner_text in halves):
                text[key] = [inner_text for _, inner_text in halves]
    return body, text


@cache
def _field_rule(
    descriptor: Any,
) -> tuple[str, Literal["body", "text", "message", "messages"], Converter | None, str]:
    """Return a field's JSON key, where it goes, its converter, and its kind of name if it has one."""
    inner, options = descriptor.message_type, descriptor.GetOptions().Extensions
    is_map = inner is not None and inner.GetOptions().map_entry
    if inner is not None and not is_map and inner.full_name != "google.protobuf.Timestamp":
        return descriptor.name, "messages" if descriptor.is_repeated else "message", None, ""
    convert = _converter(inner.fields_by_name["value"] if is_map else descriptor)
    if descriptor.is_repeated:
        convert = partial(_convert_map if is_map else _convert_list, convert or (lambda value: value))
    is_text = is_map or descriptor.type in (descriptor.TYPE_STRING, descriptor.TYPE_BYTES)
    personal = is_text and not options[options_pb2.impersonal]
    return descriptor.name, "text" if personal else "body", convert, options[options_pb2.name_kind]


def _convert_map(convert: Converter, values: Any) -> Json:
    return {key: convert(value) for key, value in values.items()}


def _convert_list(convert: Converter, values: Any) -> list[Any]:
    return list(map(convert, values))


def _converter(descriptor: Any) -> Converter | None:
    if descriptor.message_type:
        return lambda stamp: f"{_format_second(stamp.seconds)}.{stamp.nanos // 1000:06d}Z"
    if descriptor.enum_type:
        known = {value.number: value.name for value in descriptor.enum_type.values}
        return lambda number: known.get(number, number)
    converters: dict[int, Converter] = {
        descriptor.TYPE_DOUBLE: _number,
        descriptor.TYPE_INT64: str,
        descriptor.TYPE_BYTES: lambda data: base64.b64encode(data).decode(),
    }
    return converters.get(descriptor.type)


@lru_cache(16)
def _format_second(seconds: int) -> str:
    return Timestamp(seconds=seconds).ToJsonString().removesuffix("Z")


def _number(value: float) -> float | str:
    if math.isfinite(value):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
