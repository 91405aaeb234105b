"""Synthesises InstructRAG's rationales (Wei et al., 2024) for known answers, and keeps the sound ones.

The paper's code keeps them all, although its teacher may explain from memory what no document says.
"""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from selfrag.algorithm.extensions import instruct_prompts
from selfrag.algorithm.extensions.instruct_prompts import Document
from selfrag.client import Client
from selfrag.errors import InvalidInputError
from selfrag.evaluation.grading import mentions, normalised
from selfrag.evaluation.question_files import LabelledQuestion
from selfrag.finetune.training.files import Row
from selfrag.finetune.training.journal import Journal
from selfrag.text.passages import body, heading, with_heading
from selfrag.text.sentences import split_sentences
from selfrag.v1.trace_pb2 import OUTCOME_SUPPORTED

logger = logging.getLogger(__name__)

Prompt = Callable[[Sequence[str]], str]


@dataclass(frozen=True)
class Options:
    passages: int = 5
    max_new_tokens: int = 256
    min_supported: float = 0.5
    """A share of the sentences. A sentence that dismisses a document is seldom entailed by any."""


@dataclass(frozen=True)
class Draft:
    text: str
    ended: bool
    """The teacher was not cut off."""
    read: Sequence[str]
    """The texts that fitted into the teacher's window. The last may be shortened."""


@dataclass(frozen=True)
class Teacher:
    model: str
    write: Callable[..., Draft]
    """Completes a prompt that is built from texts, in at most so many tokens, after any given opening."""


def synthesise(client: Client, teacher: Teacher, questions: Path, out: Path, options: Options) -> Row:
    """Write the rationales to `out` and a card beside it, and return the card."""
    journal = Journal(client, questions, out)

    def work(pair: LabelledQuestion) -> Row:
        try:
            return _attempt(journal.client, teacher, pair, options)
        except InvalidInputError as error:
            logger.warning("Skipped the pair %r: %s", pair.id[:80], error)
            return {"dropped": "refused"}

    done = journal.run("Explained", work, teacher=teacher.model, options=asdict(options))
    rows = [result["row"] for result in done if "row" in result]
    figures = {
        "critics": sorted({critic for result in done for critic in result.get("critics", ())}),
        "rationales": len(rows),
        "dropped": dict(Counter(result["dropped"] for result in done if "dropped" in result)),
    }
    return journal.finish(rows, figures)


def _attempt(client: Client, teacher: Teacher, pair: LabelledQuestion, options: Options) -> Row:
    if not pair.answers:
        return {"dropped": "unanswerable"}
    passages = client.search(pair.question, limit=options.passages)
    if not passages:
        return {"dropped": "no_passages"}

    def documents(texts: Sequence[str]) -> list[Document]:
        return list(map(Document, map(heading, passages), map(body, texts)))

    draft = teacher.write(
        lambda texts: instruct_prompts.synthesis(pair.question, documents(texts), pair.answers),
        [passage.text for passage in passages],
        options.max_new_tokens,
    )
    spans = split_sentences(draft.text)[: None if draft.ended else -1]
    rationale, read = draft.text[: spans[-1][1]].strip() if spans else "", documents(draft.read)
    statement = instruct_prompts.without_numbers(rationale, read)
    # Both forms must have the answer: "2" in "Document 2" does not count, nor does the title put for it.
    if not (mentions(rationale, pair.answers) and mentions(statement, pair.answers)):
        return {"dropped": "lacks_answer"}
    if set(normalised(rationale)) <= set(normalised(" ".join(pair.answers))):
        return {"dropped": "only_answer"}

    evidence = list(map(with_heading, passages, draft.read))
    segments = client.verify(statement, evidence, question=pair.question).segments
    judged = {
        "critics": sorted({reflection.model for segment in segments for reflection in segment.reflections})
    }
    supported = [segment.text for segment in segments if segment.outcome == OUTCOME_SUPPORTED]
    if len(supported) < options.min_supported * len(segments) or not mentions(
        " ".join(supported), pair.answers
    ):
        return judged | {"dropped": "unsupported"}
    row = {
        "version": instruct_prompts.FORMAT_VERSION,
        "id": pair.id,
        "question": pair.question,
        "documents": [document._asdict() for document in read],
        "answers": pair.answers,
        "rationale": rationale,
        "labelled_by": "model",
    }
    return judged | {"row": row}
