"""Indexes as collections on a Qdrant server, which any number of replicas can share."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus

from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse

from selfrag.errors import InvalidInputError, PreconditionError, UnavailableError
from selfrag.retrieval.index import DENSE, KEY, SPARSE, TAGS, MissingIndexError, Point, Selector, Sparse
from selfrag.runtime.settings import RetrievalSettings

_TIMEOUT_SECONDS = 60


def connect(settings: RetrievalSettings) -> "QdrantStore":
    # A mounted secret often ends with a line break, and the error about such a header quotes it.
    key = settings.qdrant_api_key.get_secret_value().strip() if settings.qdrant_api_key else None
    try:
        client = QdrantClient(
            url=settings.qdrant_url, api_key=key, timeout=_TIMEOUT_SECONDS, check_compatibility=False
        )
    except ValueError:
        raise InvalidInputError("SELFRAG_RETRIEVAL__QDRANT_URL is not an http or https URL") from None
    return QdrantStore(client)


class QdrantStore:
    def __init__(self, client: QdrantClient) -> None:
        self._client = client

    def create(self, name: str, width: int) -> None:
        with _using(name) as collection:
            self._client.create_collection(
                collection,
                vectors_config={DENSE: models.VectorParams(size=width, distance=models.Distance.COSINE)},
                sparse_vectors_config={SPARSE: models.SparseVectorParams(modifier=models.Modifier.IDF)},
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
                search_params=among_readable if isinstance(vector, Sparse) else None,
                limit=limit,
                with_payload=False,
            )
        return [(str(hit.id).replace("-", ""), hit.score) for hit in response.points]

    def close(self) -> None:
        self._client.close()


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
        raise UnavailableError(f"Qdrant answered {error.status_code} {error.reason_phrase}") from error
    except (ApiException, QdrantException) as error:
        raise UnavailableError(f"cannot use Qdrant: {str(error).strip()[:200]}") from error
    except ValueError as error:
        # The client's local mode reports a missing collection this way.
        if "not found" in str(error):
            raise MissingIndexError(name) from error
        raise


def _sparse(vector: Sparse) -> models.SparseVector:
    return models.SparseVector(indices=vector.indices, values=vector.values)


def _all_of(field: str, *choices: Sequence[str]) -> models.Filter:
    return models.Filter(
        must=[models.FieldCondition(key=field, match=models.MatchAny(any=list(values))) for values in choices]
    )
