"""Accuracy as distracting passages are added, for InstructRAG, Self-RAG and plain RAG.

    python benchmarks/distractors.py SET [--rows N] [--counts 0 2 4 8] [--server HOST:PORT]

SET is a folder with corpus.jsonl and questions.jsonl. Each question is asked of its gold documents and
so many distractors: the corpus's best hits for it that hold none of its answers. Each strategy then reads
as it always does. Plain RAG takes three passages, Self-RAG those that it finds relevant, and InstructRAG
all that fit the model's window; the tokens show how much that was. SELFRAG_* settings reach the server.
"""

import argparse
import sys
import tempfile
import uuid
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

from harness import selfrag, serve

from selfrag import Client
from selfrag.evaluation.asking import Grade, grade, said
from selfrag.evaluation.grading import mentions
from selfrag.evaluation.intervals import Estimate, share, share_difference
from selfrag.evaluation.question_files import Pair, read_pairs
from selfrag.v1.documents_pb2 import DocumentInput
from selfrag.v1.policy_pb2 import Policy

STRATEGIES = {"InstructRAG": {"rationale": True}, "Self-RAG": {}, "Plain RAG": {"plain": True}}
MOST_PASSAGES = 20


def evidence(corpus: Client, pair: Pair, count: int) -> list[DocumentInput]:
    """The gold documents at rank 0, and the distractors from rank 1, the closest first."""
    distractors = [
        each
        for each in corpus.search(pair.question, limit=count + 40)
        if each.document_id not in pair.gold_ids and not mentions(f"{each.title} {each.text}", pair.answers)
    ]
    if len(distractors) < count:
        raise SystemExit(f"the corpus has only {len(distractors)} distractors for the question {pair.id}")
    ranked = [*((0, corpus.get_document(each)) for each in pair.gold_ids), *enumerate(distractors[:count], 1)]
    return [
        DocumentInput(id=str(at), title=each.title, text=each.text, metadata={"rank": str(rank)})
        for at, (rank, each) in enumerate(ranked)
    ]


def measure(corpus: Client, pairs: list[Pair], counts: list[int]) -> dict[tuple[int, str], list[tuple]]:
    results, trial = defaultdict(list), corpus.scoped(collection=f"{corpus.scope.collection}-trial")
    for number, pair in enumerate(pairs, 1):
        print(f"Question {number} of {len(pairs)}", file=sys.stderr)
        documents = evidence(corpus, pair, max(counts))
        trial.upsert(documents)
        for count in counts:
            where = {"rank": [str(rank) for rank in range(count + 1)]}
            for name, options in STRATEGIES.items():
                answer = trial.answer(
                    pair.question, where=where, policy=Policy(passages=MOST_PASSAGES), **options
                )
                results[count, name].append((grade(pair, said(answer)), answer.usage.input_tokens))
        trial.delete(*(each.id for each in documents))
    return results


def shown(estimate: Estimate, sign: str = "") -> str:
    return f"{estimate.value:{sign}.2f} ({estimate.low:{sign}.2f} to {estimate.high:{sign}.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("--rows", type=int, default=50, help="the first N questions with gold documents")
    parser.add_argument("--counts", type=int, nargs="+", choices=range(9), default=[0, 2, 4, 8])
    parser.add_argument(
        "--server", help="a running gateway, which keeps the corpus; by default one is started"
    )
    options = parser.parse_args()
    pairs = [each for each in read_pairs(options.set / "questions.jsonl") if each.gold_ids and not each.long]
    if not (pairs := pairs[: options.rows]):
        sys.exit("the set has no short answers with gold documents")
    collection = f"distractors-{uuid.uuid4().hex[:8]}"
    with ExitStack() as stack:
        if not options.server:
            data = stack.enter_context(tempfile.TemporaryDirectory())
            options.server = stack.enter_context(serve(SELFRAG_DATA_DIR=data)).address
        selfrag(
            "ingest", options.set / "corpus.jsonl", "--server", options.server, "--collection", collection
        )
        corpus = stack.enter_context(
            Client(options.server, collection=collection, purpose="PURPOSE_EVALUATION")
        )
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
            else shown(share_difference(right[count, name], right[count, "Plain RAG"]), "+")
        )
        wrong, tokens = fmean(verdict is Grade.WRONG for verdict, _ in rows), fmean(read for _, read in rows)
        print(
            f"| {count} | {name} | {shown(share(right[count, name]))} | {gap} | {wrong:.2f} | {tokens:.0f} |"
        )


if __name__ == "__main__":
    main()
