"""Self-RAG as a LangGraph loop: grade each passage, generate, then grade the answer.

The graph has the shape of LangGraph's Self-RAG example, with changes that all save it time. A grade is
one word rather than JSON. One grade covers the answer's support and its use, since the default generator
refuses nearly every answer that it sees without the passages. A failed answer leads to a new query, since
greedy decoding would only repeat it, and after one new query the graph abstains.
"""

from collections.abc import Callable
from functools import partial
from typing import TypedDict

from speed_rival import PASSAGES, TASK, Generator, serve_answers
from speed_shared import EMBEDDER

# isort: split
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import Runnable
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_huggingface import HuggingFaceEmbeddings
from langgraph.graph import END, START, StateGraph

_SEARCHES = 2
_ANSWER = "{context}\n\n" + TASK + " {question}"
_REWRITE = "Question: {question}\n\nWrite the same question in different words."
# Worded as the default generator's training tasks are. Asked "Yes or no?", it refuses most right answers.
_OPTIONS = "\nOPTIONS:\n- yes\n- no"
_RELEVANT = '{passage}\n\nIs the question "{question}" answered by the text above?' + _OPTIONS
_CORRECT = (
    '{context}\n\nQuestion: "{question}"\n\nAnswer: "{answer}"\n\n'
    "Is this answer correct, according to the text?" + _OPTIONS
)


class State(TypedDict, total=False):
    question: str
    query: str
    searches: int
    passages: list[str]
    context: str
    answer: str


def build(chunks: list[str]) -> Callable[[str], str]:
    store = InMemoryVectorStore.from_texts(chunks, HuggingFaceEmbeddings(model_name=EMBEDDER))
    retriever, generator = store.as_retriever(search_kwargs={"k": PASSAGES}), Generator()

    def chain(template: str, generate: Callable[[str], str] = generator) -> Runnable:
        return PromptTemplate.from_template(template) | (lambda prompt: generate(prompt.to_string()))

    def grader(template: str) -> Runnable:
        return chain(template, partial(generator, max_new_tokens=1)) | (lambda word: word.lower() == "yes")

    write, reword = chain(_ANSWER), chain(_REWRITE)
    relevant, correct = grader(_RELEVANT), grader(_CORRECT)

    def retrieve(state: State) -> State:
        found = retriever.invoke(state["query"])
        return {"passages": [document.page_content for document in found], "searches": state["searches"] + 1}

    def grade_passages(state: State) -> State:
        kept = [passage for passage in state["passages"] if relevant.invoke(state | {"passage": passage})]
        return {"context": "\n\n".join(kept)}

    def after_passages(state: State) -> str:
        return "generate" if state["context"] else after_failure(state)

    def after_answer(state: State) -> str:
        return END if correct.invoke(state) else after_failure(state)

    def after_failure(state: State) -> str:
        return "rewrite" if state["searches"] < _SEARCHES else "abstain"

    graph = StateGraph(State)
    graph.add_node("retrieve", retrieve)
    graph.add_node("grade_passages", grade_passages)
    graph.add_node("generate", lambda state: {"answer": write.invoke(state)})
    graph.add_node("rewrite", lambda state: {"query": reword.invoke(state)})
    graph.add_node("abstain", lambda _: {"answer": ""})
    graph.add_edge(START, "retrieve")
    graph.add_edge("retrieve", "grade_passages")
    graph.add_conditional_edges("grade_passages", after_passages)
    graph.add_conditional_edges("generate", after_answer)
    graph.add_edge("rewrite", "retrieve")
    graph.add_edge("abstain", END)
    loop = graph.compile()
    return lambda question: loop.invoke({"question": question, "query": question, "searches": 0})["answer"]


if __name__ == "__main__":
    serve_answers(build)
