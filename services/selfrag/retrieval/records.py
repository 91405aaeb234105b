"""The values that the parts of the retrieval service hand each other."""

import uuid
from dataclasses import dataclass

from selfrag.retrieval.chunking import Chunk
from selfrag.retrieval.formats import Parsed


def new_key() -> str:
    """A random id, which says nothing about what it names."""
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Place:
    """A tenant's collection, whether or not it exists."""

    tenant: str
    collection: str


@dataclass(frozen=True)
class Collection:
    place: Place
    embedder: str
    index_name: str
    index_format: int
    # Rises with every change that could alter a search's result.
    revision: int
    chunks: int


@dataclass(frozen=True)
class Head:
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


@dataclass(frozen=True)
class Chunked:
    """One version, cut for the index. `key` names the version, and `chunks` is by passage id."""

    key: str
    content: Content
    chunks: dict[str, Chunk]


@dataclass(frozen=True)
class Draft:
    """A document on its way in. `body` is None when it equals the current version."""

    document_id: str
    key: str
    source: str
    digest: str
    # The current version's key when the draft was made, which the switch compares.
    base: str | None
    body: Chunked | None
