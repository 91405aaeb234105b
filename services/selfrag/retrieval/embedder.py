"""Text as vectors: dense ones from the model, sparse ones from BM25."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Protocol

from qdrant_edge import Bm25, Bm25Config

from selfrag.errors import PreconditionError
from selfrag.inference.encoder import Encoder
from selfrag.retrieval.index import Sparse
from selfrag.runtime.settings import ModelSettings

# The words in a typical chunk, once stop words are gone.
_AVERAGE_TERMS = 100
# The critics read a whole chunk, and a longer one would slow every answer.
_CHUNK_TOKENS = 256


class Embedder(Protocol):
    """Every method may block, since the first call of any may have to fetch the model."""

    def identity(self) -> str: ...

    def width(self) -> int: ...

    def chunk_tokens(self) -> int:
        """The most tokens in a chunk, all of which `embed_document` reads."""

    def count_tokens(self, text: str) -> int: ...

    def embed_document(self, text: str) -> list[float]: ...

    def embed_query(self, text: str) -> list[float]: ...


class ModelEmbedder:
    def __init__(self, name: str, settings: ModelSettings) -> None:
        self._encoder = Encoder("embedder", name, settings)

    def identity(self) -> str:
        return self._encoder.model.identity

    def width(self) -> int:
        return int(self._encoder.model.manifest["width"])

    def chunk_tokens(self) -> int:
        # The prompt and the special tokens take their share of the window.
        return min(self._encoder.window, _CHUNK_TOKENS) - len(self._encoder.encode(self._prompt("document")))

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


class Embedders:
    """The embedder for new indexes, and those that built the older ones."""

    def __init__(self, default: Embedder, load: Callable[[str], Embedder]) -> None:
        self.default = default
        self._load = cache(load)

    def find(self, identity: str) -> Embedder | None:
        """Return the embedder with this "name@revision", if it can be loaded. This may block."""
        name, _, revision = identity.rpartition("@")
        if identity == self.default.identity():
            return self.default
        # A local folder's identity holds no path, so only the setting can name it.
        if revision.startswith("sha256:"):
            return None
        # The model cache holds a model under the name that first loaded it, with or without the revision.
        for embedder in map(self._load, (name, identity)):
            with suppress(PreconditionError):
                if embedder.identity() == identity:
                    return embedder
        return None


def document_terms(text: str) -> Sparse:
    vector = _bm25().embed_document(text)
    return Sparse(vector.indices, vector.values)


def query_terms(text: str) -> Sparse:
    vector = _bm25().embed_query(text)
    return Sparse(vector.indices, vector.values)


@cache
def _bm25() -> Bm25:
    return Bm25(Bm25Config(avg_len=_AVERAGE_TERMS, ascii_folding=True))
