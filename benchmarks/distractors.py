"""Accuracy as distracting passages are added, for InstructRAG, Self-RAG and plain RAG.

    python benchmarks/distractors.py SET [--rows N] [--counts 0 2 4 8] [--server HOST:PORT]

SET is a folder with corpus.jsonl and questions.jsonl. Each question is asked of its gold documents and
some distractors, which are the corpus's best hits for it that hold none of its answers. Each strategy
then reads as it always does. Plain RAG takes three passages, Self-RAG those that it finds relevant, and
InstructRAG all that fit the model's window; the tokens show how much that was.
SELFRAG_* settings reach the server.
"""

import argparse
import sys
import uuid
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from harness import format_interval, gateway, selfrag

from selfrag import Client
from selfrag.evaluation.answers import Grade, answer_text, grade
from selfrag.evaluation.grading import mentions
from selfrag.evaluation.intervals import proportion, proportion_difference
from selfrag.evaluation.question_files import LabelledQuestion, read_questions
from selfrag.v1.documents_pb2 import DocumentInput
from selfrag.v1.policy_pb2 import Policy

STRATEGIES = {"InstructRAG": {"rationale": True}, "Self-RAG": {}, "Plain RAG": {"plain": True}}
MAX_PASSAGES = 20


def evidence(corpus: Client, pair: LabelledQuestion, count: int) -> list[DocumentInput]:
    """The gold documents at rank 0, and the distractors from rank 1, the closest first."""
    distractors = [
        passage
        for passage in corpus.search(pair.question, limit=count + 40)
        if passage.document_id not in pair.gold_ids
        and not mentions(f"{passage.title} {passage.text}", pair.answers)
    ]
    if len(distractors) < count:
        raise SystemExit(f"the corpus has only {len(distractors)} distractors for the question {pair.id}")
    ranked = [
        *((0, corpus.get_document(gold_id)) for gold_id in pair.gold_ids),
        *enumerate(distractors[:count], 1),
    ]
    return [
        DocumentInput(id=str(at), title=source.title, text=source.text, metadata={"rank": str(rank)})
        for at, (rank, source) in enumerate(ranked)
    ]


def measure(
    corpus: Client, pairs: list[LabelledQuestion], counts: list[int]
) -> dict[tuple[int, str], list[tuple]]:
    results, trial = defaultdict(list), corpus.scoped(collection=f"{corpus.scope.collection}-trial")
    for number, pair in enumerate(pairs, 1):
        print(f"Question {number} of {len(pairs)}", file=sys.stderr)
        documents = evidence(corpus, pair, max(counts))
        trial.upsert(documents)
        for count in counts:
            where = {"rank": [str(rank) for rank in range(count + 1)]}
            for name, options in STRATEGIES.items():
                answer = trial.answer(
                    pair.question, where=where, policy=Policy(passages=MAX_PASSAGES), **options
                )
                results[count, name].append((grade(pair, answer_text(answer)), answer.usage.input_tokens))
        trial.delete(*(document.id for document in documents))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("--rows", type=int, default=50, help="the first N questions with gold documents")
    parser.add_argument("--counts", type=int, nargs="+", choices=range(9), default=[0, 2, 4, 8])
    parser.add_argument(
        "--server", help="a running gateway, which keeps the corpus; by default one is started"
    )
    options = parser.parse_args()
    pairs = [
        pair for pair in read_questions(options.set / "questions.jsonl") if pair.gold_ids and not pair.long
    ]
    if not (pairs := pairs[: options.rows]):
        sys.exit("the set has no short answers with gold documents")
    collection = f"distractors-{uuid.uuid4().hex[:8]}"
    with (
        gateway(options.server) as address,
        Client(address, collection=collection, purpose="PURPOSE_EVALUATION") as corpus,
    ):
        selfrag("ingest", options.set / "corpus.jsonl", "--server", address, "--collection", collection)
        results = measure(corpus, pairs, sorted(set(options.counts)))

    print(f"{options.set.name}, {len(pairs)} questions, with 95% intervals\n")
    print(
        "| Distractors | Strategy | Accuracy | Less plain RAG's | Wrong | Tokens read |"
        "\n|---|---|---|---|---|---|"
    )
    right = {key: [verdict is Grade.RIGHT for verdict, _ in rows] for key, rows in results.items()}
    for (count, name), rows in results.items():
        gap = (
            ""
            if name == "Plain RAG"
            else format_interval(proportion_difference(right[count, name], right[count, "Plain RAG"]), "+")
        )
        wrong, tokens = fmean(verdict is Grade.WRONG for verdict, _ in rows), fmean(read for _, read in rows)
        accuracy = format_interval(proportion(right[count, name]))
        print(f"| {count} | {name} | {accuracy} | {gap} | {wrong:.2f} | {tokens:.0f} |")


if __name__ == "__main__":
    main()
