"""Text as vectors: dense ones from the model, sparse ones from BM25."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Protocol

from qdrant_edge import Bm25, Bm25Config

from selfrag.errors import PreconditionError
from selfrag.inference.encoder import Encoder
from selfrag.runtime.settings import ModelSettings

# The words in a typical chunk, once stop words are gone.
_AVERAGE_TERMS = 100
# The critics read a whole chunk, and a longer one would slow every answer.
_CHUNK_TOKENS = 256

_BM25 = Bm25(Bm25Config(avg_len=_AVERAGE_TERMS, ascii_folding=True))
document_terms, query_terms = _BM25.embed_document, _BM25.embed_query


class Embedder(Protocol):
    """Every method may block, since the first call of any may have to fetch the model."""

    def identity(self) -> str: ...

    def width(self) -> int: ...

    def chunk_tokens(self) -> int:
        """The most tokens in a chunk, all of which `embed_document` reads."""

    def count_tokens(self, text: str) -> int: ...

    def embed_document(self, text: str) -> list[float]: ...

    def embed_query(self, text: str) -> list[float]: ...


class ModelEmbedder(Encoder):
    def __init__(self, name: str, settings: ModelSettings) -> None:
        super().__init__("embedder", name, settings)

    def identity(self) -> str:
        return self.model.identity

    def width(self) -> int:
        return int(self.model.manifest["width"])

    def chunk_tokens(self) -> int:
        # The prompt and the special tokens take their share of the window.
        return min(self.window, _CHUNK_TOKENS) - len(self.encode(self._prompt("document")))

    def embed_document(self, text: str) -> list[float]:
        return list(self.embed(self._prompt("document") + text).tolist())

    def embed_query(self, text: str) -> list[float]:
        return list(self.embed(self._prompt("query") + text).tolist())

    def _prompt(self, role: str) -> str:
        return str(self.model.manifest[f"{role}_prompt"])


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
