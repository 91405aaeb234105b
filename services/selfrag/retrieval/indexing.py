"""Chunks and embeds a version's content, for both ingestion and re-indexing."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from itertools import islice

from selfrag.inference.worker import infer
from selfrag.retrieval.chunking import chunk, embedding_text
from selfrag.retrieval.embedder import Embedder, document_terms
from selfrag.retrieval.entities import ChunkedVersion, Content, new_key
from selfrag.retrieval.index import Point
from selfrag.retrieval.index.tags import tags_of

# Enough to make a write's fixed cost small beside the embedding, and few enough to bound memory.
POINTS_PER_WRITE = 256
# A question's next model call waits behind at most this many chunks.
_CHUNKS_PER_CALL = 2


def chunk_version(embedder: Embedder, key: str, content: Content) -> ChunkedVersion:
    pieces = chunk(content.parsed, content.heading, embedder.count_tokens, embedder.chunk_tokens())
    return ChunkedVersion(key, content, {new_key(): piece for piece in pieces})


async def embed(
    embedder: Embedder, index_name: str, bodies: Sequence[ChunkedVersion]
) -> AsyncIterator[list[Point]]:
    """Yield the versions' points, in batches of about POINTS_PER_WRITE."""
    points = _points(embedder, index_name, bodies)
    batch: list[Point] = []
    while embedded := await infer(lambda: list(islice(points, _CHUNKS_PER_CALL))):
        batch += embedded
        if len(batch) >= POINTS_PER_WRITE:
            yield batch
            batch = []
    if batch:
        yield batch


def _points(embedder: Embedder, index_name: str, bodies: Iterable[ChunkedVersion]) -> Iterator[Point]:
    for body in bodies:
        content = body.content
        tags = tags_of(index_name, content.groups, content.metadata)
        for passage_id, piece in body.chunks.items():
            text = embedding_text(content.heading, content.parsed.text, piece)
            yield Point(passage_id, body.key, tags, embedder.embed_document(text), document_terms(text))
