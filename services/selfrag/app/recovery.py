"""Goes on after a database was lost, and puts that on the record."""

import asyncio
from contextlib import ExitStack, closing, suppress

from selfrag.audit import service as audit
from selfrag.audit.log import Log
from selfrag.audit.store.writer import Writer
from selfrag.errors import PreconditionError
from selfrag.finetune.store import open_store
from selfrag.record.events import new_event
from selfrag.retrieval import service as retrieval
from selfrag.retrieval.store import builds
from selfrag.runtime.data_folder import DataFolder
from selfrag.runtime.database import Database, MissingDatabaseError, open_database
from selfrag.runtime.key_file import KeyFile
from selfrag.runtime.register import LostStoreError, Register, Store, open_register
from selfrag.runtime.scope import DEFAULT_TENANT
from selfrag.runtime.settings import Settings
from selfrag.v1.events_pb2 import Loss
from selfrag.v1.scope_pb2 import Scope


def accept_loss(settings: Settings, reason: str, reviewer: str) -> list[Loss]:
    """Return what was lost. The register is reset last, so nothing is accepted before it is recorded."""
    with ExitStack() as stack:
        if not (settings.database_url and settings.retrieval.qdrant_url):
            stack.enter_context(DataFolder(settings.data_dir).locked())
        register = stack.enter_context(open_register(settings))
        indexes = stack.enter_context(closing(retrieval.open_indexes(settings)))
        log_store, document_store = audit.log_store(settings), retrieval.document_store(indexes)
        faults = {store: fault for store in (log_store, document_store) if (fault := _fault(register, store))}
        if not faults:
            raise PreconditionError("no database is lost; `selfrag doctor` checks the keys and the index")

        def database(store: Store) -> Database:
            engine = open_database(settings, store.name, store.migrations)
            stack.callback(engine.dispose)
            return Database(engine, store.name)

        log = Log(database(log_store), KeyFile.of(settings))
        asyncio.run(audit.require_keys(log, settings))
        tenants = {DEFAULT_TENANT, *asyncio.run(log.tenants())}
        for store in (log_store, document_store):
            tenants |= {tenant for tenant, _ in register.positions(store.name) or {}}
        lengths = {
            tenant: length for (tenant, _), length in (register.positions(log_store.name) or {}).items()
        }
        losses = [Loss(store=store.name, fault=fault, reason=reason) for store, fault in faults.items()]

        def record(writer: Writer) -> int:
            kept, scope = writer.sequence, Scope(end_user=reviewer)
            events = [new_event(scope, "", loss=loss) for loss in losses]
            for event in events:
                event.loss.known_sequence = lengths.get(writer.tenant, 0)
            writer.append(events)
            return kept

        kept = {tenant: asyncio.run(log.write(tenant, record))[0] for tenant in sorted(tenants)}
        if log_store in faults:
            with suppress(MissingDatabaseError), open_store(settings, create=False) as examples:
                for tenant, sequence in kept.items():
                    examples.rewind(tenant, sequence)
            register.reset(log_store, log.database)
        if document_store in faults:
            documents = database(document_store)
            with documents.writing() as connection:
                builds.discard_indexes(connection)
            register.reset(document_store, documents)
            # No erasure could find the lost documents' points. A server may hold another deployment's too.
            for name in indexes.names() if settings.retrieval.qdrant_url is None else ():
                indexes.drop(name)
        return losses


def _fault(register: Register, store: Store) -> str:
    try:
        register.open(store).dispose()
    except LostStoreError as error:
        return error.fault
    return ""
