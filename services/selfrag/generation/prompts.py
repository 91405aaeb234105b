"""Every prompt for an instruction model. A change here changes VERSION, which each step records."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

from selfrag.core import tokens
from selfrag.generation.engine import Prompt
from selfrag.v1.question_pb2 import Question, Turn

VERSION = hashlib.sha256(Path(__file__).read_text(encoding="utf-8").encode()).hexdigest()[:12]

UNANSWERABLE = "unanswerable"
# A request's kind shows in its opening and its end, and the rest would only cost time.
_GIST = 200


@dataclass(frozen=True)
class Poll:
    """A question to the model, whose label words stand for reflection tokens."""

    prompt: Prompt
    labels: Mapping[str, str]


def retrieve(question: Question) -> Poll:
    skip = ("write", "solve", "program", "translate", "pretend", "greet")
    labels = {"answer": tokens.RETRIEVAL} | dict.fromkeys(skip, tokens.NO_RETRIEVAL)
    text = (
        f'Message: "{_gist(question.text)}"\n\nWhat does the sender want us to do?\nOPTIONS:\n'
        "- answer a question\n- write a text\n- solve a math problem\n"
        "- program\n- translate\n- pretend\n- greet"
    )
    return Poll(Prompt(text), labels)


def suffices(question: Question, passages: Sequence[str]) -> Poll:
    text = (
        f"{_join(passages)}\n\nQuestion: {question.text}\nAnswer so far: {' '.join(question.prefix)}\n\n"
        "Does the text above hold the information that the question asks for? Yes or no?"
    )
    return Poll(Prompt(text), {"yes": tokens.CONTINUE, "no": tokens.RETRIEVAL})


def is_open(question: Question) -> Poll:
    labels = {"explanation": tokens.OPEN, "yes": tokens.OPEN} | dict.fromkeys(
        ("name", "number", "date", "place", "thing"), tokens.CLOSED
    )
    text = (
        f"Question: {_gist(question.text)}\n\nWhat kind of answer does this question ask for?\n"
        "OPTIONS:\n- explanation\n- name\n- number\n- date\n- place\n- thing\n- yes or no"
    )
    return Poll(Prompt(text), labels)


def answer(question: Question, history: Sequence[Turn], passages: Sequence[str], rejected: str) -> Prompt:
    reply = " ".join(question.prefix)
    if not passages:
        return Prompt(f"{_conversation(history)}{question.text}", reply)
    advice = f' The text does not support "{rejected}", so keep to its own words.' if rejected else ""
    return Prompt(
        f'Read this and answer the question. If the question is unanswerable, say "{UNANSWERABLE}".{advice}'
        f"\n\n{_join(passages)}\n\n{_conversation(history)}{question.text}",
        reply,
    )


def plain(question: Question, history: Sequence[Turn], passages: Sequence[str]) -> Prompt:
    task = f"Answer this question based on the text: {question.text}"
    return Prompt(f"{_join(passages)}\n\n{_conversation(history)}{task}")


def choose(question: Question, history: Sequence[Turn], passages: Sequence[str]) -> Poll:
    options = dict(zip(ascii_uppercase, question.choices, strict=False))
    listed = "\n".join(f"{letter}. {choice}" for letter, choice in options.items())
    text = f"{_join(passages)}\n\n{_conversation(history)}Question: {question.text}\n{listed}\n"
    return Poll(Prompt(f"{text.lstrip()}Answer with one letter."), options)


def rewrite(question: Question, history: Sequence[Turn], tried: Sequence[str]) -> Prompt:
    if question.prefix:
        task = f"The answer so far is: {' '.join(question.prefix)}\nWrite a search query for what is missing."
    elif history:
        task = "Write this question so that it can be understood without the conversation."
    else:
        task = "Write the same question in different words."
    return Prompt(f"{_conversation(history)}Question: {tried[-1] if tried else question.text}\n\n{task}")


def referent(before: str, sentence: str, pronoun: str) -> Prompt:
    return Prompt(f'{before} {sentence}\n\nIn the last sentence, who or what does "{pronoun}" refer to?')


def _join(passages: Sequence[str]) -> str:
    return "\n\n".join(passages)


def _conversation(history: Sequence[Turn]) -> str:
    return "".join(f"{turn.role.capitalize()}: {turn.text}\n" for turn in history) + "\n" * bool(history)


def _gist(text: str) -> str:
    return text if len(text) <= 2 * _GIST else f"{text[:_GIST]} ... {text[-_GIST:]}"
