"""Builds the consumer from the settings, and runs it."""

import logging
import threading
import time
from collections import Counter
from contextlib import AbstractContextManager, ExitStack, nullcontext

from selfrag.client import Client
from selfrag.client.credentials import credentials
from selfrag.errors import (
    InvalidInputError,
    PermissionDeniedError,
    SelfRagError,
    UnauthenticatedError,
    UnavailableError,
)
from selfrag.finetune.curation.curator import Curator
from selfrag.finetune.curation.redaction import NameModel
from selfrag.finetune.curation.table_consumer import consume_table
from selfrag.finetune.store import open_store
from selfrag.runtime.settings import Settings
from selfrag.runtime.telemetry import report_gauge

_RETRY_SECONDS = 5
# This is logged in place of the error's own message, which may quote a name.
_NO_KEY = "the gateway needs a SELFRAG_TOKEN with the ask and review roles; see docs/guides/security.md"

logger = logging.getLogger(__name__)


def curate(
    settings: Settings, client: Client, stop: threading.Event, *, follow: bool = False
) -> Counter[str]:
    """Catch up once or, with `follow`, keep going. Return the number of examples of each origin."""
    wanted = settings.finetune
    with ExitStack() as stack:
        store = stack.enter_context(open_store(settings))
        teacher = (
            stack.enter_context(Client(wanted.teacher, **credentials(settings))) if wanted.teacher else None
        )
        curator = Curator(wanted, store, client, teacher, NameModel(wanted.name_model))
        if settings.kafka.brokers:
            from selfrag.finetune.curation.kafka_consumer import consume_topic

            if not follow:
                _await_relay(client, settings.kafka.timeout_seconds)
            consume_topic(curator, settings, stop, follow=follow)
        else:
            consume_table(curator, store, client, stop, follow=follow)
        return +curator.counts


def serve(settings: Settings, client: Client, stop: threading.Event) -> None:
    """Keep curating, and retry after outages of the gateway, the broker or the database."""
    with _gauging_lag(settings):
        while not stop.is_set():
            try:
                curate(settings, client, stop, follow=True)
            except InvalidInputError:
                raise
            except SelfRagError as error:
                refused = isinstance(error, (PermissionDeniedError, UnauthenticatedError))
                logger.warning("Curation waits: %s", _NO_KEY if refused else error)
                stop.wait(_RETRY_SECONDS)


def _gauging_lag(settings: Settings) -> AbstractContextManager[object]:
    if not settings.kafka.brokers:
        return nullcontext()
    from selfrag.client.topic import group_lag

    return report_gauge("consumer.lag", lambda: group_lag(settings.kafka, settings.finetune.consumer_group))


def _await_relay(client: Client, seconds: float) -> None:
    """Wait until the relay has published to the broker every event that is in the log now."""
    head, deadline = client.audit.status().head.sequence, time.monotonic() + seconds
    while (status := client.audit.status()).HasField("published_sequence"):
        if status.published_sequence >= head:
            return
        if time.monotonic() > deadline:
            raise UnavailableError(f"the relay is {head - status.published_sequence} events behind the log")
        time.sleep(0.2)
