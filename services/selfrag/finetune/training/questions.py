"""Writes questions and answers from a collection, for a deployment that has no traffic to learn from.

A model writes them, and `annotate` has the critics check each answer before anything is learnt from it.
"""

import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice

from selfrag.client import Client
from selfrag.evaluation.grading import mentions
from selfrag.finetune.training.alterations import altered
from selfrag.finetune.training.files import Row
from selfrag.text.passages import punctuated, sentences
from selfrag.text.structure import plain_blocks
from selfrag.text.words import is_content_word, stems, words
from selfrag.v1.documents_pb2 import Document
from selfrag.v1.passage_pb2 import Block, Passage

Complete = Callable[[str, str], str]
"""Takes a prompt and the opening of a reply, and returns the whole reply."""

_MARKER = re.compile(r"\A(?:[-*+•◦▪]|\d{1,2}[.)])\s+")
_SENTENCE_WORDS = range(8, 50)
_LIST_ITEMS = range(2, 7)
_LIST_WORDS = 70
_FACT_WORDS = 12
_SHARED_WORDS = 2
_AUXILIARIES = ("can", "may", "must", "should", "will", "is", "are")
_KINDS = ("fact", "list", "fact", "verdict")


@dataclass(frozen=True)
class Source:
    """The text that one question is about."""

    kind: str
    document: Document
    text: str
    items: tuple[str, ...] = ()
    """For a list, whose lead-in is `text`."""


def choose_sources(client: Client, count: int, seed: int = 0) -> list[Source]:
    """Sample sentences and lists. Restricted documents are left out, since a model can repeat them."""
    chance = random.Random(seed)
    listed = sorted(document.id for document in client.list_documents() if not document.allowed_groups)
    documents = map(client.get_document, chance.sample(listed, min(count, len(listed))))
    found = [source for document in documents for source in _sources(document)]
    chance.shuffle(found)
    lists, statements = (iter([s for s in found if bool(s.items) is wanted]) for wanted in (True, False))
    chosen = []
    for at in range(count):
        kind = _KINDS[at % len(_KINDS)]
        if kind == "list" and (source := next(lists, None)):
            chosen.append(source)
        else:
            kind = "fact" if kind == "list" else kind
            chosen += [Source(kind, source.document, source.text) for source in islice(statements, 1)]
    return chosen


def write_question(source: Source, complete: Complete) -> Row | None:
    """Return a row of a file of questions, or None if the model wrote nothing usable."""
    text = statement = " ".join([source.text, *source.items])
    opening, chance = "", random.Random(text)
    if source.kind == "verdict":
        # Half are asked of an altered statement, or every answer would be yes.
        statement = chance.choice([text, altered(text, source.document.text, chance) or text])
        opening = next((word for word in words(text) if word in _AUXILIARIES), "does").capitalize()
    question = complete(f"Turn this statement into a question: {statement}", opening)
    asked = f"{text}\n\nAnswer this question based on the text: {question}"
    if source.kind == "list":
        answer = " ".join(source.items)
    elif source.kind == "verdict":
        verdict = complete(f"{asked}\nOPTIONS:\n- Yes\n- No", "").capitalize()
        answer = f"{verdict}. {text}" if verdict in ("Yes", "No") else ""
    else:
        answer = complete(asked, "")
        answer = answer if len(words(answer)) <= _FACT_WORDS and mentions(text, [answer]) else ""
    # A question such as "What is the main idea?" could not be searched for.
    specific = sum(map(is_content_word, stems(question) & stems(text))) >= _SHARED_WORDS
    if not (specific and question.endswith("?") and stems(answer) - stems(question)):
        return None
    row = {"question": question, "answers": [answer], "gold_ids": [source.document.id]}
    return row | {"long": source.kind != "fact", "kind": source.kind, "labelled_by": "model"}


def _sources(document: Document) -> Iterator[Source]:
    # A document's structure leaves out its plain paragraphs.
    marked = list(document.structure)
    plain = (
        Block(start=block.start, end=block.end)
        for block in plain_blocks(document.text)
        if not any(other.start < block.end and block.start < other.end for other in marked)
    )
    whole = Passage(text=document.text, blocks=sorted([*marked, *plain], key=lambda block: block.start))
    for lead_ins, group in groupby(sentences(whole), key=lambda sentence: sentence.lead_ins):
        texts = [_MARKER.sub("", s.text) for s in group if s.block.kind != "heading"]
        if lead_ins and len(texts) in _LIST_ITEMS and len(words(" ".join(texts))) <= _LIST_WORDS:
            yield Source("list", document, lead_ins[-1].text, tuple(map(punctuated, texts)))
        elif not lead_ins:
            yield from (
                Source("fact", document, text) for text in texts if len(words(text)) in _SENTENCE_WORDS
            )
