"""What the speed comparisons share, so that each side gets the same weights and the same chunks."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from selfrag.generation.embedded import DEFAULT_MODEL
from selfrag.retrieval.chunking import chunk, embedding_text
from selfrag.retrieval.embedder import ModelEmbedder
from selfrag.retrieval.formats import parse_text
from selfrag.runtime.settings import load_settings

SETTINGS = load_settings()
GENERATOR = SETTINGS.generation.model or DEFAULT_MODEL
EMBEDDER = SETTINGS.retrieval.embedder


def read_rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def write_rows(path: Path, rows: Iterable[dict]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def chunks_of(documents: Iterable[dict]) -> list[str]:
    """The texts that selfrag embeds for these documents."""
    embedder, texts = ModelEmbedder(SETTINGS), []
    for document in documents:
        parsed, title = parse_text(document["text"]), document.get("title") or ""
        for each in chunk(parsed, title, embedder.count_tokens, embedder.chunk_tokens()):
            texts.append(embedding_text(title, each.section, parsed.text[each.start : each.end]))
    return texts


def timed(answer: Callable[[str], dict], questions: list[dict]) -> list[dict]:
    answer("What is the first of these documents about?")
    results = []
    for row in questions:
        started = time.perf_counter()
        result = answer(row["question"])
        results.append(result | {"id": row["id"], "seconds": time.perf_counter() - started})
    return results


def print_table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(map(str, row)), "|")
