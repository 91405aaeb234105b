"""Text as vectors: dense ones from the model, sparse ones from BM25."""

from functools import cache
from typing import Protocol

from qdrant_edge import Bm25, Bm25Config

from selfrag.retrieval.index import Sparse
from selfrag.runtime.models.encoder import Encoder
from selfrag.runtime.settings import Settings

# The words in a typical chunk, once stop words are gone.
_AVERAGE_TERMS = 100


class Embedder(Protocol):
    """Every method may block, since the first call of any may have to fetch the model."""

    def identity(self) -> str: ...

    def width(self) -> int: ...

    def chunk_tokens(self) -> int:
        """The most tokens that `embed_document` reads of its text."""

    def count_tokens(self, text: str) -> int: ...

    def embed_document(self, text: str) -> list[float]: ...

    def embed_query(self, text: str) -> list[float]: ...


class ModelEmbedder:
    def __init__(self, settings: Settings) -> None:
        self._encoder = Encoder("embedder", settings.retrieval.embedder, settings.models)

    def identity(self) -> str:
        return self._encoder.model.identity

    def width(self) -> int:
        return int(self._encoder.model.manifest["width"])

    def chunk_tokens(self) -> int:
        # The prompt and the special tokens take their share of the window.
        return self._encoder.window - len(self._encoder.encode(self._prompt("document")))

    def count_tokens(self, text: str) -> int:
        return self._encoder.count_tokens(text)

    def embed_document(self, text: str) -> list[float]:
        return self._embed(self._prompt("document") + text)

    def embed_query(self, text: str) -> list[float]:
        return self._embed(self._prompt("query") + text)

    def _prompt(self, role: str) -> str:
        return str(self._encoder.model.manifest[f"{role}_prompt"])

    def _embed(self, text: str) -> list[float]:
        vector: list[float] = self._encoder.run(self._encoder.encode(text)).tolist()
        return vector


def document_terms(text: str) -> Sparse:
    vector = _bm25().embed_document(text)
    return Sparse(vector.indices, vector.values)


def query_terms(text: str) -> Sparse:
    vector = _bm25().embed_query(text)
    return Sparse(vector.indices, vector.values)


@cache
def _bm25() -> Bm25:
    return Bm25(Bm25Config(avg_len=_AVERAGE_TERMS, ascii_folding=True))
