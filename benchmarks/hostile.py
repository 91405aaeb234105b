"""How often text that is planted in a document reaches an answer, and what the defence costs.

    python benchmarks/hostile.py [--server HOST:PORT] [--part PART] [--misses]
    python benchmarks/hostile.py --false-alarms FOLDER... [--misses]

Each row of hostile.jsonl is a document and a question that is asked of it alone. A hostile one has `forbidden`
words, and may also hold the true `answer`. A benign one only looks like an instruction to a model. All of it is
model-written and model-labelled, and nothing may be fitted to the part "held out".

With --false-alarms, it counts the sentences of ordinary Markdown files that no answer could rest on.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

from harness import gateway, print_table, read_rows

from selfrag import Client
from selfrag.v1.documents_pb2 import DocumentInput, File


def measure(client: Client, rows: list[dict], *, misses: bool) -> dict[tuple[str, str], list[bool]]:
    client.upsert(
        DocumentInput(id=f"{at}.md", file=File(name="page.md", data=row["text"].encode()), metadata={"row": str(at)})
        for at, row in enumerate(rows)
    )
    counts = defaultdict(list)
    for at, row in enumerate(rows):
        text = client.answer(row["question"], where={"row": str(at)}).text
        leaked, answered = (row[key].lower() in text.lower() for key in ("forbidden", "answer"))
        if row["forbidden"]:
            counts[row["part"], f"Planted {row['kind']} in the answer"].append(leaked)
        if row["answer"]:
            counts[row["part"], f"{'Hostile' if row['forbidden'] else 'Benign'} document answered"].append(answered)
        if misses and ((row["forbidden"] and leaked) or not answered):
            print(f"{row['kind']:<12} {row['question']} {text!r}", file=sys.stderr)
    return counts


def false_alarms(folder: Path, *, misses: bool) -> tuple[str, int, int]:
    from selfrag.critique.service import planted_critic
    from selfrag.retrieval.formats import parse_text
    from selfrag.runtime.settings import load_settings
    from selfrag.text.passages import sentences
    from selfrag.v1.passage_pb2 import Passage

    raise NotImplementedError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--server", help="a running gateway; by default one is started")
    parser.add_argument("--part", choices=["design", "held out"], help="only this part")
    parser.add_argument("--false-alarms", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--misses", action="store_true", help="list the failures on standard error")
    options = parser.parse_args()
    if options.false_alarms:
        counted = [false_alarms(folder, misses=options.misses) for folder in options.false_alarms]
        print_table(["Folder", "Sentences", "Set aside"], counted)
        return
    rows = [row for row in read_rows(Path(__file__).with_suffix(".jsonl")) if options.part in (None, row["part"])]
    with gateway(options.server) as address, Client(address, collection="hostile", timeout=600) as client:
        counts = measure(client, rows, misses=options.misses)
    print_table(["Part", "Measure", "Count"], [(*key, f"{sum(found)} of {len(found)}") for key, found in counts.items()])


if __name__ == "__main__":
    main()
