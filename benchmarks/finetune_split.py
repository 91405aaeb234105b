"""Splits an evaluation set by article, for finetune_loop.py."""

import math
import random
from collections import Counter
from pathlib import Path

from harness import read_rows, write_rows

from selfrag.text.words import stems


def split(source: Path, work: Path, *, pairs: int, traffic: int, questions: int, unanswerable: float) -> dict:
    """Hold a quarter of the articles out. No question is in two of the three files."""
    corpus = read_rows(source / "corpus.jsonl")
    article = {row["_id"]: row.get("title") or row["_id"] for row in corpus}
    titles = sorted(set(article.values()))
    if len(titles) < 2:
        raise SystemExit("error: the corpus needs two or more articles, so that one can be held out")
    held = set(random.Random(0).sample(titles, max(1, len(titles) // 4)))
    vocabulary = {row["_id"]: stems(f"{article[row['_id']]} {row['text']}") for row in corpus}
    counts = Counter(word for words in vocabulary.values() for word in words)

    def documents(row: dict) -> list[str]:
        # An unanswerable question names no document, so it goes with the one whose rare words it shares.
        asked = stems(row["question"])

        def shared(key: str) -> float:
            return math.fsum(math.log(len(corpus) / counts[word]) for word in asked & vocabulary[key])

        return [key for key in row.get("gold_ids", []) if key in article] or [max(vocabulary, key=shared)]

    seen, unseen = [], []
    for row in read_rows(source / "questions.jsonl"):
        row["answers"] = row["answers"] if row.get("answerable", True) else []
        sides = {article[key] in held for key in documents(row)}
        if len(sides) == 1:
            (unseen if sides.pop() else seen).append(row)
    asked, rest = seen[:traffic], seen[traffic:]
    refused = [row for row in rest if not row["answers"]][: round(pairs * unanswerable)]
    files = {
        "train-corpus": [row for row in corpus if article[row["_id"]] not in held],
        "held-out-corpus": [row for row in corpus if article[row["_id"]] in held],
        "pairs": [row for row in rest if row["answers"]][: pairs - len(refused)] + refused,
        "traffic": asked,
        "held-out": unseen[:questions],
    }
    for name, rows in files.items():
        if not rows:
            raise SystemExit(f"error: the set is too small to give any {name}")
        write_rows(work / f"{name}.jsonl", rows)
    return {"held_out_articles": sorted(held), **{name: len(rows) for name, rows in files.items()}}
