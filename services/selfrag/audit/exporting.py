"""Streams the chain, a page at a time."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from functools import partial

import sqlalchemy as sa

from selfrag.audit.log import Log
from selfrag.audit.store import audiences, reading, search
from selfrag.audit.store.writer import read_head, unsigned_checkpoint
from selfrag.record import chain
from selfrag.record.chain import Json
from selfrag.runtime.key_file import Keys
from selfrag.v1.audit_pb2 import ExportRequest, LoggedEvent
from selfrag.v1.scope_pb2 import Scope

Matcher = Callable[[sa.Connection, Keys], search.Condition]

_PAGE_SIZE = 500
_MESSAGE_CHARACTERS = 1_000_000
_POLL_SECONDS = 0.25


async def export(log: Log, request: ExportRequest, matcher: Matcher | None) -> AsyncIterator[list[str]]:
    """Yield lines up to the head, and then a checkpoint that also signs how much they show.

    The head is read with the last page, so an erasure that happens during the export is included.
    """
    tenant, contents, whole = request.scope.tenant, chain.Contents(), matcher is None

    def start(connection: sa.Connection, keys: Keys) -> int:
        head, first = int(read_head(connection, keys, tenant)["sequence"]), 1
        if matcher:
            matches = search.oldest(connection, matcher(connection, keys), 0, 1)
            first = matches[0]["sequence"] if matches else head
        return max(1, min(max(first, request.from_sequence), head))

    def page(after: int, connection: sa.Connection, keys: Keys) -> tuple[list[str], int, Json]:
        nonlocal whole
        records, lines = reading.after(connection, tenant, after, _PAGE_SIZE), []
        ids = {record.request_id for record in records if record.request_id}
        shown = search.among(connection, matcher(connection, keys), ids) if matcher else None
        unreadable = (
            set() if request.omit_text else audiences.unreadable(connection, keys, request.scope, ids)
        )
        whole = whole and not unreadable
        for record in records:
            body = record.body is not None and (shown is None or record.request_id in shown)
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
        "whole": whole,
        "with_text": not request.omit_text,
    }
    yield [json.dumps({"format": chain.FORMAT, "checkpoint": log.key_file.keys().sign(fields)})]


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
