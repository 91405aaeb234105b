"""A synthetic collection for the search benchmark, since embedding a million real chunks takes many hours.

A chunk's vector is the sum of parts that it shares with every chunk, its subject, its two topics and its
document, and a part of its own. Their variance falls off over the dimensions about as in the default
embedder's vectors. A chunk has 71 to 140 words, drawn by Zipf's law. A fifth of the documents are
restricted to one of 20 groups. `area` and `folder` follow the subject, so a filter on them usually
excludes the chunks nearest to a query, which is the hard case for a graph.
"""

import uuid
from dataclasses import replace

import numpy as np

from selfrag.retrieval.embedder import document_terms
from selfrag.retrieval.index import Point
from selfrag.retrieval.index.tags import tags_of
from selfrag.retrieval.store import collections, tables

WIDTH = 768
BATCH_CHUNKS = 1_000
GROUPS = [f"group{number}" for number in range(20)]
_DOCUMENT_CHUNKS, _CHUNK_WORDS = 10, 140
_SUBJECTS, _TOPICS = 100, 3_000
_WORDS = np.array([f"w{number}" for number in range(50_000)], object)
# The first 50 ranks would be stop words. The commonest word left is in a quarter of the chunks.
_CUMULATIVE = np.cumsum(1 / np.arange(51, 51 + len(_WORDS)))

_shared = np.random.default_rng(0)
_variances = np.exp(-np.arange(WIDTH) / 170) / (np.arange(WIDTH) + 2) ** 0.45
_AXES = np.sqrt(_variances / _variances.sum())[:, None] * np.linalg.qr(_shared.normal(size=(WIDTH, WIDTH)))[0]
_AXES = _AXES.astype(np.float32)


def _normal(random: np.random.Generator, rows: int, variance: float) -> np.ndarray:
    return variance**0.5 * random.standard_normal((rows, WIDTH), np.float32)


# Topic number n belongs to subject n % _SUBJECTS.
_CENTRES = np.tile(_normal(_shared, 1, 0.05) + _normal(_shared, _SUBJECTS, 0.15), (_TOPICS // _SUBJECTS, 1))
_CENTRES += _normal(_shared, _TOPICS, 0.2)


def _words(random: np.random.Generator, count: int) -> list[str]:
    return _WORDS[np.searchsorted(_CUMULATIVE, random.random(count) * _CUMULATIVE[-1])].tolist()


def _batch(number: int) -> tuple[np.ndarray, list[str], list[tuple[list[str], dict[str, str]]]]:
    """The chunks' vectors and texts, and each document's groups and metadata."""
    random, documents = np.random.default_rng([1, number]), BATCH_CHUNKS // _DOCUMENT_CHUNKS
    topics = random.integers(_TOPICS, size=(2, documents))
    centres = 0.85 * _CENTRES[topics[0]] + 0.45 * _CENTRES[topics[1]] + _normal(random, documents, 0.25)
    vectors = (np.repeat(centres, _DOCUMENT_CHUNKS, axis=0) + _normal(random, BATCH_CHUNKS, 0.35)) @ _AXES
    lengths = random.integers(_CHUNK_WORDS // 2, _CHUNK_WORDS, BATCH_CHUNKS) + 1
    labels = [
        (GROUPS[group : group + 1], {"area": str(topic % 10), "folder": str(topic % _SUBJECTS)})
        for topic, group in zip(topics[0], random.integers(5 * len(GROUPS), size=documents), strict=True)
    ]
    return vectors, [" ".join(_words(random, length)) for length in lengths], labels


def queries(chunks: int, count: int) -> dict[str, list[float]]:
    """Each query has a cosine of about 0.6 to one chunk. Three of its seven words come from that chunk."""
    random, found = np.random.default_rng(2), {}
    while len(found) < count:
        vectors, texts, _ = _batch(random.integers(chunks // BATCH_CHUNKS))
        for row in random.integers(BATCH_CHUNKS, size=min(10, count - len(found))):
            text = " ".join([*random.choice(texts[row].split(), 3), *_words(random, 4)])
            found[text] = (vectors[row] + _normal(random, 1, 1.8)[0] @ _AXES).tolist()
    return found


def store(connection, namespace, end: int) -> list[Point]:
    """Grow the collection's tables to `end` chunks, and return the points to index.

    Writing the rows directly takes a fraction of the time of an upsert. Search never reads `contents`.
    """
    collection = collections.find(connection, namespace)
    rows = {table: [] for table in (tables.versions, tables.documents, tables.readers, tables.chunks)}
    blank = dict.fromkeys(("digest", "title", "url", "source"), "")
    points = []
    for number in range(collection.chunks // BATCH_CHUNKS, end // BATCH_CHUNKS):
        vectors, texts, labels = _batch(number)
        for document, (groups, metadata) in enumerate(labels):
            key, name = uuid.uuid4().hex, f"{number}-{document}"
            version = {"key": key, "document_id": name, "version": 1, "metadata": metadata}
            rows[tables.versions].append(
                blank | version | {"chunks": _DOCUMENT_CHUNKS, "create_time": tables.now()}
            )
            rows[tables.documents].append({"document_id": name, "last_version": 1, "current_key": key})
            rows[tables.readers] += [{"key": key, "position": 0, "name": group} for group in groups]
            tags = tags_of(collection.index_name, groups, metadata)
            chunk = {"key": key, "index_name": collection.index_name, "section": []}
            for row in range(document * _DOCUMENT_CHUNKS, (document + 1) * _DOCUMENT_CHUNKS):
                text, start = texts[row], 1_000 * (row % _DOCUMENT_CHUNKS)
                points.append(Point(uuid.uuid4().hex, key, tags, vectors[row].tolist(), document_terms(text)))
                rows[tables.chunks].append(
                    chunk | {"id": points[-1].id, "start": start, "end": start + len(text), "text": text}
                )
    for table, values in rows.items():
        tables.insert_rows(connection, table, namespace, values)
    collections.advance(connection, replace(collection, chunks=end))
    return points
