"""Plain RAG with no framework: sentence-transformers, a matrix product, and transformers."""

from collections.abc import Callable

from speed_rival import PASSAGES, TASK, Generator, serve_answers
from speed_shared import EMBEDDER

# isort: split
from sentence_transformers import SentenceTransformer


def build(chunks: list[str]) -> Callable[[str], str]:
    embedder, generate = SentenceTransformer(EMBEDDER), Generator()
    vectors = embedder.encode_document(chunks, normalize_embeddings=True)

    def answer(question: str) -> str:
        nearest = (-vectors @ embedder.encode_query(question)).argsort()[:PASSAGES]
        return generate("".join(f"{chunks[at]}\n\n" for at in nearest) + f"{TASK} {question}")

    return answer


if __name__ == "__main__":
    serve_answers(build)
