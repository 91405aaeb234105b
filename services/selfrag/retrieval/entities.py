"""The value types that the retrieval service's modules share."""

import uuid
from dataclasses import dataclass
from typing import Literal, Self

from selfrag.retrieval.chunking import Chunk
from selfrag.retrieval.editions import Edition
from selfrag.retrieval.formats import Parsed
from selfrag.v1.scope_pb2 import Scope

Comparable = Literal["any", "own", "none"]


def new_key() -> str:
    """A random id, which says nothing about what it names."""
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Namespace:
    """A tenant's collection, whether or not it exists."""

    tenant: str
    collection: str

    @classmethod
    def of(cls, scope: Scope) -> Self:
        return cls(scope.tenant, scope.collection)


@dataclass(frozen=True)
class Collection:
    namespace: Namespace
    embedder: str
    index_name: str
    index_format: int
    # Rises with every change that could alter a search's result.
    revision: int
    chunks: int


@dataclass(frozen=True)
class CurrentVersion:
    """What a write needs to know about a document's current version."""

    key: str
    version: int
    digest: str
    source: str
    chunks: int


@dataclass(frozen=True)
class Content:
    """Everything that makes one version differ from another."""

    title: str
    parsed: Parsed
    url: str
    metadata: dict[str, str]
    groups: tuple[str, ...]
    folder: str
    edition: Edition

    @property
    def heading(self) -> str:
        """What each chunk is embedded under. "Germany/leave.md" says more than its title does."""
        return " > ".join(filter(None, [self.folder, self.title]))


@dataclass(frozen=True)
class ChunkedVersion:
    """A version split into chunks. `key` identifies the version, and `chunks` is keyed by passage id."""

    key: str
    content: Content
    chunks: dict[str, Chunk]


@dataclass(frozen=True)
class Draft:
    """A document that is being ingested. `body` is None when it is unchanged."""

    document_id: str
    key: str
    source: str
    digest: str
    # The current version's key when the draft was made. The commit fails if that has changed.
    base: str | None
    body: ChunkedVersion | None
    warnings: tuple[str, ...]
    # The versions with which it may be compared. `changes.comparable` explains why not all.
    comparable: Comparable
