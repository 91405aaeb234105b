"""Streams the chain, a page at a time."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from functools import partial

import sqlalchemy as sa
from google.protobuf.json_format import MessageToDict

from selfrag.audit.log import Log
from selfrag.audit.store import audiences, reading, search
from selfrag.audit.store.writer import read_head, unsigned_checkpoint
from selfrag.errors import BrokenChainError
from selfrag.record import chain
from selfrag.record.chain import Json
from selfrag.record.proof import verify_export
from selfrag.runtime.key_file import Keys
from selfrag.v1.audit_pb2 import ChainCheck, ExportRequest, LoggedEvent
from selfrag.v1.scope_pb2 import Scope

Matcher = Callable[[sa.Connection, Keys], search.Condition]

_PAGE_SIZE = 500
_MESSAGE_CHARACTERS = 1_000_000
_POLL_SECONDS = 0.25


async def export(log: Log, request: ExportRequest, matcher: Matcher | None) -> AsyncIterator[list[str]]:
    """Yield lines up to the head, and then a checkpoint that also signs how much they show.

    The head is read with the last page, so an erasure that happens during the export is included.
    """
    tenant, contents = request.scope.tenant, chain.Contents()
    held: set[str] = set()
    withheld = False

    def start(connection: sa.Connection, keys: Keys) -> int:
        head, first = int(read_head(connection, keys, tenant)["sequence"]), 1
        if matcher:
            matches = search.oldest(connection, matcher(connection, keys), 0, 1)
            first = matches[0]["sequence"] if matches else head
        return max(1, min(max(first, request.from_sequence), head))

    def page(after: int, connection: sa.Connection, keys: Keys) -> tuple[list[str], int, Json]:
        nonlocal withheld
        records, lines = reading.after(connection, tenant, after, _PAGE_SIZE), []
        ids = {record.request_id for record in records if record.request_id}
        shown = search.among(connection, matcher(connection, keys), ids) if matcher else ids
        unreadable = (
            set() if request.omit_text else audiences.unreadable(connection, keys, request.scope, ids)
        )
        withheld = withheld or bool(shown & unreadable)
        held.update(shown - unreadable)
        for record in records:
            body = record.body is not None and (matcher is None or record.request_id in shown)
            body = body and record.request_id not in unreadable
            text = body and record.sealed is not None and not request.omit_text
            contents.add(record.sequence, body=body, text=text)
            lines.append(record.line(keys, body=body, text=text))
        return lines, records[-1].sequence if records else after, read_head(connection, keys, tenant)

    first = await log.read(start)
    after, full = first - 1, True
    while full:
        lines, after, head = await log.read(partial(page, after))
        full = len(lines) == _PAGE_SIZE
        for part in _as_messages(lines):
            yield part
    # The hash comes from the signed head and never from the rows, which are what is being proved.
    fields = unsigned_checkpoint(tenant, head["sequence"], head["hash"]) | {
        "first_sequence": first,
        "contents": contents.hex(),
        "whole": matcher is None and not withheld,
        "filter": _stated(request),
        "requests": len(held),
        "withheld": withheld,
        "with_text": not request.omit_text,
    }
    yield [json.dumps({"format": chain.FORMAT, "checkpoint": log.key_file.keys().sign(fields)})]


def _stated(request: ExportRequest) -> Json:
    """An export without text names only the filter's fields, since their values may be people's names."""
    fields = MessageToDict(request.filter, preserving_proto_field_name=True)
    return dict.fromkeys(fields, "(omitted)") if request.omit_text else fields


async def check(log: Log, tenant: str, first_sequence: int) -> ChainCheck:
    """Verify the events from there on. Their text is checked too, and does not leave the service."""
    request = ExportRequest(scope=Scope(tenant=tenant), from_sequence=first_sequence)
    try:
        lines = [line async for part in export(log, request, None) for line in part]
        proof = await asyncio.to_thread(verify_export, lines, log.key_file.keys().public)
    except BrokenChainError as error:
        return ChainCheck(fault=str(error))
    return ChainCheck(
        first_sequence=proof.first_sequence, last_sequence=proof.last_sequence, bodies=proof.bodies
    )


async def tail(log: Log, scope: Scope, after: int, *, follow: bool) -> AsyncIterator[list[LoggedEvent]]:
    def page(after: int, connection: sa.Connection, keys: Keys) -> tuple[list[LoggedEvent], int]:
        records = reading.after(connection, scope.tenant, after, _PAGE_SIZE // 10)
        unreadable = audiences.unreadable(
            connection, keys, scope, [record.request_id or "" for record in records]
        )
        events = [
            record.event(keys)
            for record in records
            if record.body is not None and record.request_id not in unreadable
        ]
        return events, records[-1].sequence if records else after

    while True:
        events, last = await log.read(partial(page, after))
        if events:
            yield events
        if last == after:
            if not follow:
                return
            await asyncio.sleep(_POLL_SECONDS)
        after = last


def _as_messages(lines: list[str]) -> list[list[str]]:
    """Group lines into messages that any gRPC client accepts with its default limit."""
    parts: list[list[str]] = []
    size = _MESSAGE_CHARACTERS
    for line in lines:
        if (size := size + len(line)) > _MESSAGE_CHARACTERS:
            parts.append([])
            size = len(line)
        parts[-1].append(line)
    return parts
