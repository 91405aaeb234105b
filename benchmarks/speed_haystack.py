"""A plain RAG pipeline in Haystack: embed the question, retrieve from memory, fill a prompt, generate."""

from collections.abc import Callable

from speed_rival import PASSAGES, TASK, Generator, serve_answers
from speed_shared import EMBEDDER

# isort: split
from haystack import Document, Pipeline, component
from haystack.components.builders import PromptBuilder
from haystack.components.retrievers.in_memory import InMemoryEmbeddingRetriever
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack_integrations.components.embedders.sentence_transformers import (
    SentenceTransformersDocumentEmbedder,
    SentenceTransformersTextEmbedder,
)

_TEMPLATE = "{% for document in documents %}{{ document.content }}\n\n{% endfor %}" + TASK + " {{ question }}"


@component
class LocalGenerator:
    def __init__(self) -> None:
        self._generate = Generator()

    @component.output_types(replies=list[str])
    def run(self, prompt: str) -> dict:
        return {"replies": [self._generate(prompt)]}


def build(chunks: list[str]) -> Callable[[str], str]:
    store = InMemoryDocumentStore(embedding_similarity_function="cosine")
    indexer = SentenceTransformersDocumentEmbedder(model=EMBEDDER, progress_bar=False)
    indexer.warm_up()
    documents = [Document(id=str(number), content=text) for number, text in enumerate(chunks)]
    store.write_documents(indexer.run(documents)["documents"])

    pipeline = Pipeline()
    pipeline.add_component("embedder", SentenceTransformersTextEmbedder(model=EMBEDDER, progress_bar=False))
    pipeline.add_component("retriever", InMemoryEmbeddingRetriever(store, top_k=PASSAGES))
    pipeline.add_component("prompt", PromptBuilder(_TEMPLATE, required_variables="*"))
    pipeline.add_component("generator", LocalGenerator())
    pipeline.connect("embedder.embedding", "retriever.query_embedding")
    pipeline.connect("retriever.documents", "prompt.documents")
    pipeline.connect("prompt.prompt", "generator.prompt")

    def answer(question: str) -> str:
        outputs = pipeline.run({"embedder": {"text": question}, "prompt": {"question": question}})
        return outputs["generator"]["replies"][0]

    return answer


if __name__ == "__main__":
    serve_answers(build)
