"""Collects the labelled examples that fit_aggregator.py fits to, by asking the product itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.json_format import ParseDict
from harness import batch, read_rows
from workplace import COLLECTIONS

from selfrag.algorithm.scores import form_probabilities
from selfrag.critique.aggregator import Signals, probability
from selfrag.critique.form import FormCritic
from selfrag.critique.quotes import Quoter
from selfrag.critique.signals import kind_of
from selfrag.critique.support import SupportCritic
from selfrag.text.passages import with_heading
from selfrag.text.sentences import split_sentences
from selfrag.text.words import words
from selfrag.v1.gateway_pb2 import AnswerResponse
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.question_pb2 import Question

# docs/benchmarks.md reports on the first 150 rows of each set, and on rows from 400 on.
PUBLIC_ROWS = {"xquad": (150, 350), "squad2": (150, 400), "clapnq": (150, 320), "pubmedqa": (150, 250)}
# More yes-or-no and unanswerable questions on the workplace collections. They are model-written and
# model-labelled, and no benchmark reports on them.
_OWN_QUESTIONS = Path(__file__).with_name("fit_questions.jsonl")
_CLAIM_ROWS = (150, 350)
# A long answer counts as right with this F1 against its reference.
_LEAST_F1 = 0.35
# With these every candidate is judged, and none ends the request before the quote is judged too.
_JUDGE_ALL = ("--set", "min_confidence=0", "--set", "min_utility=-1", "--set", "sure_confidence=1")


@dataclass(frozen=True)
class QuestionSet:
    name: str
    documents: Path | None
    rows: list[dict]


@dataclass(frozen=True)
class Example:
    source: str
    """The name of its question set."""
    question: str
    kind: str
    signals: Signals
    right: bool


def question_sets(data: Path) -> Iterator[QuestionSet]:
    workplace = read_rows(data / "workplace" / "questions.jsonl") + read_rows(_OWN_QUESTIONS)
    for name, folder in COLLECTIONS.items():
        yield QuestionSet(name, data / folder, [row for row in workplace if row["collection"] == name])
    for name, (start, end) in PUBLIC_ROWS.items():
        rows = read_rows(data / name / "questions.jsonl")[start:end]
        yield QuestionSet(name, data / name / "corpus.jsonl", rows)


class Labels:
    """Says from a question's reference what is right. `scorer` holds the functions of the scoring script."""

    def __init__(self, scorer: dict[str, Callable]) -> None:
        self._words, self._grade, self._f1 = scorer["words"], scorer["grade"], scorer["overlap"]

    def answers(self, row: dict, text: str) -> bool:
        """Whether a text is right and whole."""
        if "must" in row:
            return row["answerable"] and self._grade(row, {"outcome": "", "text": text}) == "complete"
        if row.get("long"):
            return any(self._f1(text, gold) >= _LEAST_F1 for gold in row["answers"])
        said = f" {' '.join(self._words(text))} "
        return any(f" {' '.join(self._words(gold))} " in said for gold in row["answers"])

    def helps(self, row: dict, sentence: str, document_id: str) -> bool:
        """Whether a sentence holds any of the answer."""
        if "must" in row:
            return self._grade(row, {"outcome": "", "text": sentence}) != "wrong"
        if row.get("long"):
            words, gold = self._words(sentence), set(self._words(" ".join(row["answers"])))
            return document_id in row["gold_ids"] and sum(map(gold.__contains__, words)) > len(words) / 2
        return document_id in row["gold_ids"] and self.answers(row, sentence)


def sentence_examples(
    question_set: QuestionSet, labels: Labels, quoter: Quoter, forms: FormCritic, *where: str
) -> Iterator[Example]:
    rows = [row for row in question_set.rows if row["answerable"] and not row.get("choices")]
    queries = [{"id": row["id"], "query": row["question"]} for row in rows]
    searched = batch(queries, "search", "--limit", "6", *where) if rows else []
    for row, found in zip(rows, searched, strict=True):
        passages = [ParseDict(hit, Passage()) for hit in found["passages"]]
        relevance = [
            probability(quoter.relevance.log_odds(row["question"], with_heading(p))) for p in passages
        ]
        shares = form_probabilities(filter(None, forms.judge(row["question"])[:1]))
        form = max(shares, key=shares.__getitem__)
        for sentence, signals in quoter.read(
            Question(text=row["question"]), passages, relevance, form, every=True
        ).items():
            right = labels.helps(row, sentence.introduced(), sentence.passage.document_id)
            yield Example(question_set.name, row["id"], "sentence", signals, right)


def candidate_examples(question_set: QuestionSet, labels: Labels, *where: str) -> Iterator[Example]:
    """A reference answers a whole question, so the candidates for one part of it have no label."""
    for row, output in zip(
        question_set.rows, batch(question_set.rows, "ask", "--explain", *_JUDGE_ALL, *where), strict=True
    ):
        steps = [entry.step for entry in ParseDict(output, AnswerResponse(), True).trace]
        written = {step.candidate.id: step for step in steps}
        for step in steps:
            if not step.HasField("confidence") or step.action.part:
                continue
            source = written[step.action.candidate_id]
            kind, text = kind_of(source), source.candidate.text
            right = (
                text.lower() == f"{row.get('polarity')}." if kind == "verdict" else labels.answers(row, text)
            )
            yield Example(question_set.name, row["id"], kind, dict(step.signals), right)


def claim_sets(data: Path) -> Iterator[QuestionSet]:
    """A workplace claim is judged against its collection, and a public one brings its own evidence."""
    workplace = read_rows(data / "workplace" / "claims.jsonl")
    for name, folder in COLLECTIONS.items():
        yield QuestionSet(name, data / folder, [row for row in workplace if row["collection"] == name])
    # The critic is near chance on expertqa, so fitting to it would only flatten every probability.
    for name in ("wice", "begin"):
        yield QuestionSet(name, None, read_rows(data / name / "claims.jsonl")[slice(*_CLAIM_ROWS)])


def claim_examples(question_set: QuestionSet, critic: SupportCritic, *where: str) -> Iterator[Example]:
    """A claim is as true as its least supported sentence, so that one takes the label."""
    if question_set.documents:
        queries = [{"id": row["id"], "query": row["claim"]} for row in question_set.rows]
        searched = batch(queries, "search", "--limit", "6", *where)
        evidence = [[ParseDict(hit, Passage()) for hit in found["passages"]] for found in searched]
    else:
        evidence = [[Passage(text=text) for text in row["evidence"]] for row in question_set.rows]
    for row, passages in zip(question_set.rows, evidence, strict=True):
        sentences = [row["claim"][start:end] for start, end in split_sentences(row["claim"])]
        judged = [critic.judge(text, text, passages).signals for text in sentences if words(text)]
        if read := [signals for signals in judged if "entailment" in signals]:
            weakest = min(read, key=lambda signals: signals["entailment"] + signals["closest_entailment"])
            yield Example(question_set.name, row["id"], "support", weakest, row["label"] == "full")
