"""Scores the default policy on employees' questions, beside plain RAG and quoting. Prints Markdown.

    python benchmarks/workplace.py DATA SCORER [--aggregators FOLDER] [--answers FILE]

With the FOLDER that fit_aggregator.py wrote, each collection is answered by an aggregator that never saw it.
"""

import argparse
import runpy
import tempfile
from pathlib import Path

from harness import batch, format_number, print_table, read_rows, selfrag, serve, write_rows

COLLECTIONS = {"clef": "handbook", "security": "workplace/security", "oncall": "workplace/oncall"}
FIGURES = {
    "complete": "Complete",
    "partial": "Partial",
    "abstained": "Abstained",
    "wrong": "Wrong",
    "abstains_when_unanswerable": "Refuses the unanswerable",
    "says_yes_or_no": "Says yes or no",
    "words_for_a_fact": "Words for a fact",
}


def answer_all(rows: list[dict], where: tuple[str, ...]) -> dict[str, list[dict]]:
    queries = [{"id": row["id"], "query": row["question"]} for row in rows]
    quoted = [
        {"id": found["id"], "outcome": "", "text": "\n\n".join(hit["text"] for hit in found["passages"])}
        for found in batch(queries, "search", "--limit", "2", *where)
    ]
    return {
        "selfrag": batch(rows, "ask", *where),
        "Plain RAG": batch(rows, "ask", "--plain", *where),
        "Quoting the two best passages": quoted,
    }


def print_confidence(graded: list[tuple[float, str]]) -> None:
    """`graded` holds each answer's confidence and grade, least confident first."""
    fifths = [graded[at * len(graded) // 5 : (at + 1) * len(graded) // 5] for at in range(5)]
    table = []
    for number, fifth in enumerate(fifths, 1):
        confidences, grades = zip(*fifth, strict=True)
        shares = (sum(confidences) / len(fifth), grades.count("complete") / len(fifth))
        table.append([number, len(fifth), *map(format_number, shares), grades.count("wrong")])
    print_table(["Fifth, by confidence", "Answers", "Mean confidence", "Complete", "Wrong answers"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("--aggregators", type=Path)
    parser.add_argument("--answers", type=Path, help="write selfrag's answers to this file")
    options = parser.parse_args()
    scorer = runpy.run_path(str(options.scorer))
    rows = read_rows(options.data / "workplace" / "questions.jsonl")
    outputs: dict[str, list[dict]] = {}
    for name, folder in COLLECTIONS.items():
        fitted = options.aggregators and options.aggregators / f"without-{name}.json"
        settings = {"SELFRAG_CRITIQUE__AGGREGATOR": str(fitted)} if fitted else {}
        with tempfile.TemporaryDirectory() as data, serve(SELFRAG_DATA_DIR=data, **settings) as server:
            where = ("--server", server.address)
            selfrag("ingest", options.data / folder, *where)
            questions = [row for row in rows if row["collection"] == name]
            for system, answers in answer_all(questions, where).items():
                outputs.setdefault(system, []).extend(answers)
    if options.answers:
        write_rows(options.answers, outputs["selfrag"])

    scores = {system: scorer["score"]("points", rows, answers, None) for system, answers in outputs.items()}
    table = [[system, *(format_number(score[key]) for key in FIGURES)] for system, score in scores.items()]
    print_table(["System", *FIGURES.values()], table)
    print()
    by_kind = {system: score["complete_by_kind"] for system, score in scores.items()}
    table = [[system, *map(format_number, shares.values())] for system, shares in by_kind.items()]
    print_table(["Complete, by kind", *by_kind["selfrag"]], table)
    print()
    by_id = {row["id"]: row for row in rows}
    answered = (answer for answer in outputs["selfrag"] if "confidence" in answer)
    print_confidence(sorted((a["confidence"], scorer["grade"](by_id[a["id"]], a)) for a in answered))


if __name__ == "__main__":
    main()
