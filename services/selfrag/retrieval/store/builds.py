"""The transactions that put a newly built index into service."""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from selfrag.errors import ConflictError
from selfrag.retrieval.entities import ChunkedVersion, Collection, new_key
from selfrag.retrieval.store import claims, collections, reads, writes
from selfrag.retrieval.store.tables import chunks, versions
from selfrag.v1 import documents_pb2 as pb


def begin(connection: sa.Connection, build: Collection) -> None:
    claims.create(connection, build.namespace, build.index_name, {build.index_name: None})


def renew(connection: sa.Connection, build: Collection) -> None:
    _require(claims.renew(connection, build.index_name, [build.index_name]))


def create_collection(connection: sa.Connection, build: Collection) -> Collection:
    """Make the collection, with an empty index. If another call made it first, return that one."""
    _require(claims.consume(connection, build.index_name, [build.index_name]))
    collections.insert(connection, build)
    collection = collections.lock(connection, build.namespace)
    if collection.index_name != build.index_name:
        claims.discard(connection, build.namespace, build.index_name, [build.index_name])
    return collection


def add(connection: sa.Connection, build: Collection, bodies: Sequence[ChunkedVersion]) -> None:
    renew(connection, build)
    writes.insert_chunks(connection, build.namespace, build.index_name, bodies)


def activate(
    connection: sa.Connection, build: Collection, built: dict[str, int]
) -> pb.ReindexResponse | None:
    """Switch to the build, given its chunk counts by key. None if it lacks a current version."""
    namespace, name = build.namespace, build.index_name
    locked = collections.lock(connection, namespace)
    current = reads.current_keys(connection, namespace)
    if not current <= built.keys():
        return None
    _require(claims.consume(connection, name, [name]))
    for outdated in built.keys() - current:
        connection.execute(chunks.delete().where(chunks.c.key == outdated))
        claims.discard(connection, namespace, name, [outdated])
    if current:
        recount = versions.update().where(versions.c.key == sa.bindparam("version_key"))
        connection.execute(recount, [{"version_key": key, "chunks": built[key]} for key in current])
    claims.discard(connection, namespace, locked.index_name, [locked.index_name])
    activated = replace(build, revision=locked.revision, chunks=sum(built[key] for key in current))
    collections.advance(connection, activated)
    return pb.ReindexResponse(documents=len(current), chunks=activated.chunks)


def discard_indexes(connection: sa.Connection) -> None:
    """Give every collection an index that does not exist, so that it is refused until it is re-indexed."""
    for namespace in collections.namespaces(connection):
        locked = collections.lock(connection, namespace)
        claims.discard(connection, namespace, locked.index_name, [locked.index_name])
        collections.advance(connection, replace(locked, index_name=new_key()))


def _require(claimed_keys: set[str]) -> None:
    if not claimed_keys:
        raise ConflictError("building the index stalled for too long and was given up; try again")
