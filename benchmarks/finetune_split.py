"""Makes the files of finetune_loop.py from two evaluation sets."""

import math
from collections import Counter
from pathlib import Path

from harness import read_rows, write_rows

from selfrag.text.words import stems

# `improve` gates on these few, of the training articles. The measurements use the held-out articles.
_GATE_QUESTIONS = 20


def split(train: Path, test: Path, work: Path, *, pairs: int, traffic: int, questions: int) -> dict:
    """Hold out the test set's articles that the training set lacks. No question is in two files."""
    corpus, asked = read_rows(train / "corpus.jsonl"), _questions(train)
    seen = {_article(row) for row in corpus}
    documents = read_rows(test / "corpus.jsonl")
    unseen = {row["_id"]: row for row in documents if _article(row) not in seen}
    vocabulary = {row["_id"]: stems(f"{_article(row)} {row['text']}") for row in documents}
    counts = Counter(word for words in vocabulary.values() for word in words)

    def is_unseen(row: dict) -> bool:
        # An unanswerable question names no document, so it goes with the one whose rare words it shares.
        def shared(key: str) -> float:
            found = stems(row["question"]) & vocabulary[key]
            return math.fsum(math.log(len(documents) / counts[word]) for word in found)

        return all(key in unseen for key in row.get("gold_ids") or [max(vocabulary, key=shared)])

    gated = min(_GATE_QUESTIONS, traffic)
    rest = asked[traffic + gated :]
    refused = [row for row in rest if not row["answers"]][: pairs // 6]
    files = {
        "held-out-corpus": list(unseen.values()),
        "held-out": list(filter(is_unseen, _questions(test)))[:questions],
        "traffic": asked[:traffic],
        "gate": asked[traffic : traffic + gated],
        "pairs": [row for row in rest if row["answers"]][: pairs - len(refused)] + refused,
    }
    for name, rows in files.items():
        if not rows:
            raise SystemExit(f"error: the sets are too small to give any {name}")
        write_rows(work / f"{name}.jsonl", rows)
    articles = sorted(set(map(_article, unseen.values())))
    return {"held_out_articles": articles, **{name: len(rows) for name, rows in files.items()}}


def _article(document: dict) -> str:
    return document.get("title") or document["_id"]


def _questions(folder: Path) -> list[dict]:
    rows = read_rows(folder / "questions.jsonl")
    return [row | {"answers": row["answers"] if row.get("answerable", True) else []} for row in rows]
