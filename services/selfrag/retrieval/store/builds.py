"""The transactions that put a newly built index into service."""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from selfrag.errors import ConflictError
from selfrag.retrieval.records import Chunked, Collection
from selfrag.retrieval.store import claims, collections, reads, writes
from selfrag.retrieval.store.tables import chunks, versions
from selfrag.v1 import documents_pb2 as pb


def begin(connection: sa.Connection, build: Collection) -> None:
    claims.stake(connection, build.place, build.index_name, {build.index_name: None})


def renew(connection: sa.Connection, build: Collection) -> None:
    _require(claims.renew(connection, build.index_name, [build.index_name]))


def found(connection: sa.Connection, build: Collection) -> Collection:
    """Make the collection, with an empty index. If another call was first, return that call's."""
    _require(claims.consume(connection, build.index_name, [build.index_name]))
    if not collections.insert(connection, build):
        claims.discard(connection, build.place, build.index_name, [build.index_name])
    return collections.lock(connection, build.place)


def add(connection: sa.Connection, build: Collection, bodies: Sequence[Chunked]) -> None:
    renew(connection, build)
    writes.insert_chunks(connection, build.place, build.index_name, bodies)


def adopt(connection: sa.Connection, build: Collection, built: dict[str, int]) -> pb.ReindexResponse | None:
    """Switch to the build, given its chunk counts by key. None if it lacks a current version."""
    place, name = build.place, build.index_name
    locked = collections.lock(connection, place)
    current = reads.current_keys(connection, place)
    if not current <= built.keys():
        return None
    _require(claims.consume(connection, name, [name]))
    for outdated in built.keys() - current:
        connection.execute(chunks.delete().where(chunks.c.key == outdated))
        claims.discard(connection, place, name, [outdated])
    if current:
        recount = versions.update().where(versions.c.key == sa.bindparam("version_key"))
        connection.execute(recount, [{"version_key": key, "chunks": built[key]} for key in current])
    claims.discard(connection, place, locked.index_name, [locked.index_name])
    adopted = replace(build, revision=locked.revision, chunks=sum(built[key] for key in current))
    collections.advance(connection, adopted)
    return pb.ReindexResponse(documents=len(current), chunks=adopted.chunks)


def _require(standing: set[str]) -> None:
    if not standing:
        raise ConflictError("building the index stalled for too long and was given up; try again")
