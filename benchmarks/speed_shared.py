"""What the speed comparisons share, so that each side gets the same weights and the same chunks."""

from collections.abc import Iterable
from pathlib import Path

from harness import read_rows

from selfrag.generation.embedded import DEFAULT_MODEL
from selfrag.retrieval.chunking import chunk, embedding_text
from selfrag.retrieval.embedder import ModelEmbedder
from selfrag.retrieval.formats import SUFFIXES, Parsed, parse_file, parse_text
from selfrag.runtime.settings import load_settings

SETTINGS = load_settings()
GENERATOR = SETTINGS.generation.model or DEFAULT_MODEL
EMBEDDER = SETTINGS.retrieval.embedder


def chunks_of(documents: Iterable[dict]) -> list[str]:
    """The texts that selfrag embeds for these documents."""
    return _chunks((row.get("title") or "", parse_text(row["text"])) for row in documents)


def chunks_in(path: Path) -> list[str]:
    """The same, for a JSON Lines corpus or a folder of files."""
    if path.is_file():
        return chunks_of(read_rows(path))
    files = (file for file in sorted(path.rglob("*")) if file.suffix in SUFFIXES)
    parsed = ((file, parse_file(file.name, file.read_bytes())) for file in files)
    return _chunks((document.title or file.stem, document) for file, document in parsed)


def _chunks(documents: Iterable[tuple[str, Parsed]]) -> list[str]:
    embedder = ModelEmbedder(EMBEDDER, SETTINGS.models)
    return [
        embedding_text(title, parsed.text, piece)
        for title, parsed in documents
        for piece in chunk(parsed, title, embedder.count_tokens, embedder.chunk_tokens())
    ]
