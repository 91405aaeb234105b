"""The consumer that is used without Kafka. It reads the audit log's table through the gateway."""

import json
import threading
from contextlib import closing
from itertools import islice, takewhile

from selfrag.client import Client
from selfrag.finetune.curation.curator import Curator, is_poison
from selfrag.finetune.store import Store
from selfrag.record.events import join

_PAGE = 500
_POLL_SECONDS = 2


def consume_table(
    curator: Curator, store: Store, client: Client, stop: threading.Event, *, follow: bool
) -> None:
    """Read the client's tenant up to its head as it is now or, with `follow`, until stopped."""
    tenant = client.keys.whoami().scope.tenant
    while True:
        end = client.audit.status().head.sequence
        while (cursor := store.cursor(tenant)) < end and not stop.is_set():
            with closing(client.audit.export(omit_text=True, from_sequence=cursor + 1)) as lines:
                page = list(islice(lines, min(_PAGE, end - cursor)))
            for line in takewhile(lambda _: not stop.is_set(), page):
                cursor += 1
                _handle(curator, store, tenant, cursor, line)
            store.advance(tenant, cursor)
        if not follow or stop.wait(_POLL_SECONDS):
            return


def _handle(curator: Curator, store: Store, tenant: str, sequence: int, line: str) -> None:
    try:
        curator.handle(tenant, sequence, join(json.loads(line).get("body", {})))
    except Exception as error:
        if not is_poison(error):
            raise
        store.add_dead_letter(tenant, sequence, type(error).__name__)
        curator.counts["dead letters"] += 1
