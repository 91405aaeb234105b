"""Inserts passages and reflection tokens into a question and answer pair (Asai et al., 2023, 3.2.2)."""

import logging
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from selfrag import limits
from selfrag.algorithm import tokens
from selfrag.algorithm.policy import Policy
from selfrag.client import Client
from selfrag.errors import InvalidInputError
from selfrag.evaluation.question_files import LabelledQuestion
from selfrag.finetune.layout import Part, escape, render
from selfrag.finetune.training.alterations import altered
from selfrag.finetune.training.files import Row
from selfrag.finetune.training.journal import Journal
from selfrag.text.passages import as_paragraph
from selfrag.text.sentences import split_sentences
from selfrag.text.words import words
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.reflection_pb2 import GROUP_IS_REL, GROUP_IS_USE, GROUP_RETRIEVE, Group

_SUPPORT = {
    trace.OUTCOME_SUPPORTED: tokens.FULLY_SUPPORTED,
    trace.OUTCOME_PARTIALLY_SUPPORTED: tokens.PARTIALLY_SUPPORTED,
    trace.OUTCOME_UNSUPPORTED: tokens.NO_SUPPORT,
}
# The threshold is low because a reranker scores many passages that hold the answer far below 0.5.
_RELEVANT = 0.05
_DECOY_POOL = 5_000
_SHORT_WORDS = 8

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    passages: int = 10
    irrelevant: float = 0.4
    """The share of answered pairs that also give an abstention over an irrelevant passage."""
    unsupported: float = 0.5
    """The share that also give a wrong answer, masked from the loss."""
    seed: int = 0
    restricted: bool = True
    """Whether to use the restricted documents that the caller may read."""


@dataclass(frozen=True)
class Example:
    kind: str
    parts: Sequence[Part]
    utility: int


def annotate(client: Client, questions: Path, out: Path, options: Options) -> Row:
    """Write the examples to `out` and a card beside it, and return the card."""
    journal = Journal(client, questions, out)
    answers = sorted({pair.answers[0] for pair in journal.pairs if pair.answers})

    def work(pair: LabelledQuestion) -> Row:
        annotation, rows = Annotation(journal.client, pair, options, answers), []
        try:
            examples = annotation.examples()
        except InvalidInputError as error:
            logger.warning("Skipped the pair %r: %s", pair.id[:80], error)
            examples = []
        for number, example in enumerate(examples):
            output, masked = render(example.parts, example.utility)
            row = {"instruction": escape(pair.question), "input": "", "output": output, "masked": masked}
            row |= {"id": f"{pair.id}/{number}", "dataset_name": questions.stem, "request_id": ""}
            rows.append(row | {"labelled_by": "model", "kind": example.kind})
        return {"rows": rows, "critics": sorted(annotation.critics)}

    done = journal.run("Annotated", work, options=asdict(options))
    rows = [row for result in done for row in result["rows"]]
    figures = {
        "critics": sorted({critic for result in done for critic in result["critics"]}),
        "skipped": sum(not result["rows"] for result in done),
        "examples": len(rows),
        "kinds": dict(Counter(row["kind"] for row in rows)),
    }
    return journal.finish(rows, figures)


@dataclass
class Annotation:
    """Annotates one pair. A critic is called only when its judgment decides something."""

    client: Client
    pair: LabelledQuestion
    options: Options
    other_answers: Sequence[str]
    critics: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._random = random.Random(f"{self.options.seed}/{self.pair.id}")
        self._found: dict[str, None] = {}
        self._relevance: dict[str, bool] = {}
        self._support: dict[tuple[str, str], list[str]] = {}

    def examples(self) -> list[Example]:
        if not self.pair.answers:
            # The pair has no answer, so even the best passage is labelled irrelevant.
            return [_abstention("unanswerable", paragraph) for paragraph in self._search("")[:1]]
        answer = self.pair.answers[0]
        sentences = [text for start, end in split_sentences(answer) if words(text := answer[start:end])]
        parts: list[Part] = []
        for at, sentence in enumerate(sentences):
            part = self._ground(answer, at, sentence, parts[-1] if parts else None)
            if part is None:
                return (
                    [] if parts or self._needs_retrieval() else [Example("no retrieval", [Part(answer)], 5)]
                )
            parts.append(part)
        if not parts:
            return []
        if all(part.masked for part in parts):
            return [Example("unsupported", parts, 1)]
        examples = [Example("answer", parts, self._utility(answer, parts))]
        if self._random.random() < self.options.unsupported:
            examples += self._wrong_answer(parts[0])
        if self._random.random() < self.options.irrelevant:
            examples += self._irrelevant(parts)
        return examples

    def _ground(self, answer: str, at: int, sentence: str, before: Part | None) -> Part | None:
        """Keep the previous passage, or take the best relevant one with full, or else partial, support."""
        previous = before.paragraph if before and not before.masked else None
        if previous and self._verdicts(answer, previous)[at] == tokens.FULLY_SUPPORTED:
            return Part(sentence, previous, support=tokens.FULLY_SUPPORTED)
        by_verdict: dict[str, list[str]] = {}
        # A passage that has the sentence word for word is the likeliest to support it, so it goes first.
        for paragraph in sorted(self._search(sentence), key=lambda found: not _contains(found, sentence)):
            if self._is_relevant(paragraph):
                verdict = self._verdicts(answer, paragraph)[at]
                if verdict == tokens.FULLY_SUPPORTED:
                    return Part(sentence, paragraph, support=verdict)
                by_verdict.setdefault(verdict, []).append(paragraph)
        if partial := by_verdict.get(tokens.PARTIALLY_SUPPORTED):
            return Part(sentence, partial[0], support=tokens.PARTIALLY_SUPPORTED)
        # If a passage contains the sentence word for word, the critic is probably wrong, so it is left out.
        if lacking := [
            paragraph
            for paragraph in by_verdict.get(tokens.NO_SUPPORT, [])
            if not _contains(paragraph, sentence)
        ]:
            return Part(sentence, self._random.choice(lacking), support=tokens.NO_SUPPORT, masked=True)
        return None

    def _wrong_answer(self, right: Part) -> list[Example]:
        """Use the right answer with one thing changed, or another question's, if the critic rejects it."""
        paragraph = right.paragraph or ""
        pool = self._random.sample(self.other_answers, min(_DECOY_POOL, len(self.other_answers)))
        decoys = (
            decoy
            for decoy in sorted(pool, key=lambda answer: answer not in paragraph)
            if words(decoy) and not any(_contains(decoy, g) or _contains(g, decoy) for g in self.pair.answers)
        )
        decoy, changed = next(decoys, ""), altered(right.text, paragraph, self._random)
        # A short answer from the same passage is the likeliest slip. A sentence from it is true.
        slip = len(words(right.text)) <= _SHORT_WORDS and decoy in paragraph
        for wrong in filter(None, (decoy, changed) if slip else (changed, decoy)):
            if set(self._verdicts(wrong, paragraph)) == {tokens.NO_SUPPORT}:
                part = Part(wrong, paragraph, support=tokens.NO_SUPPORT, masked=True)
                return [Example("unsupported", [part], 1)]
        return []

    def _irrelevant(self, parts: Sequence[Part]) -> list[Example]:
        """Use the best hit that lacks the answer. A neighbouring passage is the hardest to refuse."""
        # The words of an answer that was not copied from its passage prove nothing by their absence.
        copied = _contains(parts[0].paragraph or "", self.pair.answers[0])
        for paragraph in self._found:
            used = any(paragraph == part.paragraph for part in parts)
            has_answer = any(_contains(paragraph, gold) for gold in self.pair.answers)
            if not (used or has_answer) and (copied or not self._is_relevant(paragraph)):
                return [_abstention("irrelevant", paragraph)]
        return []

    def _search(self, sentence: str) -> list[str]:
        query = f"{self.pair.question} {sentence}".strip()[: limits.QUESTION_CHARACTERS]
        hits = self.client.search(query, limit=self.options.passages)
        found = [as_paragraph(hit) for hit in hits if self.options.restricted or not hit.allowed_groups]
        self._found |= dict.fromkeys(found)
        return found

    def _needs_retrieval(self) -> bool:
        # As in the loop, a relevant passage overrules a critic that sees no need for one.
        if any(self._relevance.values()):
            return True
        return self._judge(GROUP_RETRIEVE)[tokens.RETRIEVAL] >= Policy().retrieve_threshold

    def _is_relevant(self, paragraph: str) -> bool:
        if paragraph not in self._relevance:
            self._relevance[paragraph] = self._judge(GROUP_IS_REL, [paragraph])[tokens.RELEVANT] >= _RELEVANT
        return self._relevance[paragraph]

    def _verdicts(self, answer: str, paragraph: str) -> list[str]:
        """The IsSup token of each sentence of an answer."""
        if (answer, paragraph) not in self._support:
            segments = self.client.verify(answer, [paragraph], question=self.pair.question).segments
            self.critics.update(
                reflection.model for segment in segments for reflection in segment.reflections
            )
            self._support[answer, paragraph] = [_SUPPORT[segment.outcome] for segment in segments]
        return self._support[answer, paragraph]

    def _utility(self, answer: str, parts: Sequence[Part]) -> int:
        paragraphs = list(dict.fromkeys(part.paragraph or "" for part in parts))
        judged = self._judge(GROUP_IS_USE, paragraphs, answer)
        return round(sum(grade * judged.get(token, 0) for grade, token in enumerate(tokens.UTILITY, 1)))

    def _judge(
        self, group: Group.ValueType, evidence: Sequence[str] = (), text: str = ""
    ) -> dict[str, float]:
        reflection = self.client.judge(group, self.pair.question, evidence, text=text).reflections[0]
        self.critics.add(reflection.model)
        return dict(reflection.probabilities)


def _abstention(kind: str, paragraph: str) -> Example:
    return Example(kind, [Part("", paragraph, relevant=False)], 1)


def _contains(text: str, phrase: str) -> bool:
    return f" {' '.join(words(phrase))} " in f" {' '.join(words(text))} "
