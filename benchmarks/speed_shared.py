"""What the speed comparisons share, so that each side gets the same weights and the same chunks."""

from collections.abc import Iterable

from selfrag.generation.embedded import DEFAULT_MODEL
from selfrag.retrieval.chunking import chunk, embedding_text
from selfrag.retrieval.embedder import ModelEmbedder
from selfrag.retrieval.formats import parse_text
from selfrag.runtime.settings import load_settings

SETTINGS = load_settings()
GENERATOR = SETTINGS.generation.model or DEFAULT_MODEL
EMBEDDER = SETTINGS.retrieval.embedder


def chunks_of(documents: Iterable[dict]) -> list[str]:
    """The texts that selfrag embeds for these documents."""
    embedder, texts = ModelEmbedder(EMBEDDER, SETTINGS.models), []
    for document in documents:
        parsed, title = parse_text(document["text"]), document.get("title") or ""
        for piece in chunk(parsed, title, embedder.count_tokens, embedder.chunk_tokens()):
            texts.append(embedding_text(title, parsed.text, piece))
    return texts
