"""Indexes as collections on a Qdrant server, which any number of replicas can share."""

import logging
import ssl
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse

from selfrag.errors import InvalidInputError, PreconditionError, UnavailableError
from selfrag.retrieval.index import (
    DENSE,
    HNSW_BUILD_CANDIDATES,
    HNSW_LINKS,
    KEY,
    MIN_RESCORED,
    SPARSE,
    TAGS,
    MissingIndexError,
    Point,
    Selector,
    Sparse,
)
from selfrag.runtime.settings import RetrievalSettings
from selfrag.runtime.tls import read_authority

_TIMEOUT_SECONDS = 60
QDRANT_PORT = 6333
_FIRST_WITH_SCOPED_IDF = (1, 19)
_HNSW = models.HnswConfigDiff(m=HNSW_LINKS, ef_construct=HNSW_BUILD_CANDIDATES)
# The size of the server's graphs is not known here, so this is what the embedded index's largest need.
_SEARCH_CANDIDATES = 800
_INT8 = models.ScalarQuantization(scalar=models.ScalarQuantizationConfig(type=models.ScalarType.INT8))

logger = logging.getLogger(__name__)


def connect(settings: RetrievalSettings) -> "QdrantStore":
    # A mounted secret often ends with a line break, and the error about such a header quotes it.
    key = settings.qdrant_api_key.get_secret_value().strip() if settings.qdrant_api_key else None
    authority = (
        read_authority(settings.qdrant_ca_file).decode(errors="ignore") if settings.qdrant_ca_file else None
    )
    verify = ssl.create_default_context(cadata=authority) if authority else True
    url = settings.qdrant_url or ""
    try:
        # A URL with no port may mean the scheme's own, as behind an ingress, or Qdrant's.
        clients = [
            QdrantClient(
                url,
                port=port,
                api_key=key,
                timeout=_TIMEOUT_SECONDS,
                check_compatibility=False,
                verify=verify,
            )
            for port in ([None] if urlsplit(url).port else [None, QDRANT_PORT])
        ]
    except ValueError:
        raise InvalidInputError("SELFRAG_RETRIEVAL__QDRANT_URL is not an http or https URL") from None
    return QdrantStore(*clients, replication_factor=settings.qdrant_replication_factor)


class QdrantStore:
    """Uses the first of its clients that reaches a Qdrant server."""

    def __init__(self, *clients: QdrantClient, replication_factor: int | None = None) -> None:
        self._clients = clients
        self._replication_factor = replication_factor

    @cached_property
    def _client(self) -> QdrantClient:
        *others, client = self._clients
        client = next(filter(_is_qdrant, others), client)
        version = client.info().version
        if tuple(map(int, version.split(".")[:2])) < _FIRST_WITH_SCOPED_IDF:
            logger.warning("Qdrant %s lets restricted documents affect BM25 scores; upgrade to 1.19", version)
        return client

    def create(self, name: str, width: int) -> None:
        with _using(name) as collection:
            self._client.create_collection(
                collection,
                vectors_config={DENSE: models.VectorParams(size=width, distance=models.Distance.COSINE)},
                sparse_vectors_config={SPARSE: models.SparseVectorParams(modifier=models.Modifier.IDF)},
                hnsw_config=_HNSW,
                quantization_config=_INT8,
                replication_factor=self._replication_factor,
            )
            for field in (KEY, TAGS):
                self._client.create_payload_index(collection, field, models.PayloadSchemaType.KEYWORD)

    def drop(self, name: str) -> None:
        with suppress(MissingIndexError), _using(name) as collection:
            self._client.delete_collection(collection)

    def add(self, name: str, points: Sequence[Point]) -> None:
        converted = [
            models.PointStruct(
                id=str(uuid.UUID(point.id)),
                vector={DENSE: point.dense, SPARSE: _sparse(point.sparse)},
                payload={KEY: point.key, TAGS: point.tags},
            )
            for point in points
        ]
        with _using(name) as collection:
            self._client.upsert(collection, converted, wait=True)

    def remove(self, name: str, keys: Sequence[str]) -> None:
        with _using(name) as collection:
            self._client.delete(collection, _all_of(KEY, keys), wait=True)

    def names(self) -> list[str]:
        with _using("") as prefix:
            found = [collection.name for collection in self._client.get_collections().collections]
        return [name.removeprefix(prefix) for name in found if name.startswith(prefix)]

    def vectors(self, name: str, ids: Sequence[str]) -> list[list[float]]:
        with _using(name) as collection:
            wanted = [str(uuid.UUID(point_id)) for point_id in ids]
            points: list[Any] = self._client.retrieve(collection, wanted, False, [DENSE])
        return [point.vector[DENSE] for point in points if DENSE in (point.vector or {})]

    def count(self, name: str) -> int:
        with _using(name) as collection:
            return self._client.count(collection, exact=True).count

    def nearest(
        self, name: str, vector: list[float] | Sparse, selector: Selector, limit: int
    ) -> list[tuple[str, float]]:
        among_readable = models.SearchParams(
            idf=models.IdfCorpusParams(corpus=_all_of(TAGS, selector.readers))
        )
        with _using(name) as collection:
            response = self._client.query_points(
                collection,
                _sparse(vector) if isinstance(vector, Sparse) else vector,
                using=SPARSE if isinstance(vector, Sparse) else DENSE,
                query_filter=_all_of(TAGS, selector.readers, *selector.conditions),
                search_params=among_readable if isinstance(vector, Sparse) else _in_graph(limit),
                limit=limit,
                with_payload=False,
            )
        return [(str(hit.id).replace("-", ""), hit.score) for hit in response.points]

    def close(self) -> None:
        for client in self._clients:
            client.close()


def _is_qdrant(client: QdrantClient) -> bool:
    try:
        return bool(client.info())
    except (ApiException, ValueError):
        return False


@contextmanager
def _using(name: str) -> Iterator[str]:
    """Give an index's name on the server, and turn the client's errors into ours."""
    try:
        yield f"selfrag-{name}"
    except UnexpectedResponse as error:
        if error.status_code == HTTPStatus.NOT_FOUND:
            raise MissingIndexError(name) from error
        if error.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise PreconditionError(
                "Qdrant refused the call; check SELFRAG_RETRIEVAL__QDRANT_API_KEY"
            ) from error
        cause = " ".join(error.content.decode(errors="replace").split())[:300]
        kind = PreconditionError if error.status_code == HTTPStatus.BAD_REQUEST else UnavailableError
        raise kind(f"Qdrant answered {error.status_code}: {cause}") from error
    except (ApiException, QdrantException) as error:
        raise UnavailableError(f"cannot use Qdrant: {str(error).strip()[:200]}") from error
    except ValueError as error:
        # The client's local mode reports a missing collection this way.
        if "not found" in str(error):
            raise MissingIndexError(name) from error
        raise


def _in_graph(limit: int) -> models.SearchParams:
    oversampling = max(1, MIN_RESCORED / limit)
    return models.SearchParams(
        hnsw_ef=_SEARCH_CANDIDATES,
        quantization=models.QuantizationSearchParams(rescore=True, oversampling=oversampling),
        acorn=models.AcornSearchParams(enable=True),
    )


def _sparse(vector: Sparse) -> models.SparseVector:
    return models.SparseVector(indices=vector.indices, values=vector.values)


def _all_of(field: str, *choices: Sequence[str]) -> models.Filter:
    return models.Filter(
        must=[models.FieldCondition(key=field, match=models.MatchAny(any=list(values))) for values in choices]
    )
