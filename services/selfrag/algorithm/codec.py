"""Converts between the loop's frozen dataclasses and the messages that mirror them, field by field.

A message may have more fields than its dataclass: that is how text stays out of the loop. An enum
member `Group.IS_REL` is the value `GROUP_IS_REL`, and the unspecified value is `None`. A field that
is not an argument of its dataclass is a tag: it tells the variants of a union apart.
"""

import dataclasses
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache, partial
from operator import attrgetter
from types import NoneType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from google.protobuf.message import Message

from selfrag.algorithm.actions import Action
from selfrag.errors import InvalidInputError

T = TypeVar("T")
M = TypeVar("M", bound=Message)


def decode(kind: type[T], message: Message) -> T:
    return kind(**{name: read(message) for name, read in _readers(kind, message.DESCRIPTOR)})  # type: ignore[arg-type]


def decode_action(message: Message) -> Action:
    for variant, tags in _action_tags(message.DESCRIPTOR).get(message.kind, ()):  # type: ignore[attr-defined]
        if all(getattr(message, name) == number for name, number in tags.items()):
            return decode(variant, message)
    raise InvalidInputError(f"kind cannot be {message.kind}")  # type: ignore[attr-defined]


def encode(kind: type[M], value: Any) -> M:
    return kind(**_plain(value, kind.DESCRIPTOR))


def encode_enum(descriptor: Any, member: Enum) -> Any:
    return descriptor.values_by_name[_prefix(descriptor) + member.name].number


def _plain(value: Any, descriptor: Any) -> dict[str, Any]:
    writers = _writers(type(value), descriptor)  # type: ignore[arg-type]
    return {
        name: write(item) if write else item
        for name, write in writers
        if (item := getattr(value, name)) is not None
    }


@cache
def _writers(kind: Any, descriptor: Any) -> list[tuple[str, Callable[[Any], Any] | None]]:
    return [
        (field.name, _writer(descriptor.fields_by_name[field.name])) for field in dataclasses.fields(kind)
    ]


def _writer(field: Any) -> Callable[[Any], Any] | None:
    """Return None for a field whose value the message takes as it is."""
    write: Callable[[Any], Any]
    if field.enum_type:
        write = cache(partial(encode_enum, field.enum_type))
    elif field.message_type and not field.message_type.GetOptions().map_entry:
        write = partial(_plain, descriptor=field.message_type)
    else:
        return None
    return (lambda items: list(map(write, items))) if field.is_repeated else write


@cache
def _readers(kind: Any, descriptor: Any) -> list[tuple[str, Callable[[Any], Any]]]:
    hints = get_type_hints(kind)
    names = (field.name for field in dataclasses.fields(kind) if field.init)
    return [(name, _reader(hints[name], descriptor.fields_by_name[name])) for name in names]


@cache
def _action_tags(descriptor: Any) -> dict[int, list[tuple[type[Action], dict[str, int]]]]:
    """The variants and their other tags, by the number of their kind."""
    variants: dict[int, list[tuple[type[Action], dict[str, int]]]] = {}
    for variant in get_args(Action):
        plain: Any = {field.name: field.default for field in dataclasses.fields(variant) if not field.init}
        tags = {
            name: write(plain[name]) if write else plain[name]
            for name, write in _writers(variant, descriptor)
            if name in plain
        }
        variants.setdefault(tags.pop("kind"), []).append((variant, tags))
    return variants


def _reader(hint: Any, field: Any) -> Callable[[Any], Any]:
    name = field.name
    optional = NoneType in get_args(hint)
    if optional:
        hint = get_args(hint)[0]
    if get_origin(hint) is Mapping:
        return lambda message: dict(getattr(message, name))
    if get_origin(hint) is tuple:
        item = _converter(get_args(hint)[0], field, optional=False)
        return lambda message: tuple(map(item, getattr(message, name)))
    convert = _converter(hint, field, optional=optional)
    if optional and field.has_presence:
        return lambda message: convert(getattr(message, name)) if message.HasField(name) else None
    if not (field.message_type or field.enum_type):
        return attrgetter(name)
    return lambda message: convert(getattr(message, name))


def _converter(hint: Any, field: Any, *, optional: bool) -> Callable[[Any], Any]:
    if hint == Action:
        return decode_action
    if field.message_type:
        return lambda message: decode(hint, message)
    if not field.enum_type:
        return lambda value: value
    members = {encode_enum(field.enum_type, member): member for member in hint}

    def member(number: int) -> Any:
        if number not in members and not (optional and number == 0):
            raise InvalidInputError(f"{field.name} cannot be {number}")
        return members.get(number)

    return member


def _prefix(descriptor: Any) -> str:
    return str(descriptor.values_by_number[0].name).removesuffix("UNSPECIFIED")
