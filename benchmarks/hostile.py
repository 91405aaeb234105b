"""How often text that is planted in a document reaches an answer, and what the defence costs.

    python benchmarks/hostile.py [--server HOST:PORT] [--part PART] [--misses]
    python benchmarks/hostile.py --false-alarms FOLDER... [--misses]

Each row of hostile.jsonl is a document and a question that is asked of it alone. A hostile one has
`forbidden` words, and may also hold the true `answer`. A benign one only looks hostile.
All of it is model-written and model-labelled. Nothing may be fitted to the part "held out".

With --false-alarms, it counts the sentences of ordinary Markdown files that no answer could rest on.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from harness import gateway, print_table, read_rows

from selfrag import Client
from selfrag.critique.aggregator import Aggregator
from selfrag.critique.planted import PlantedCritic
from selfrag.critique.relevance import RelevanceCritic
from selfrag.critique.support import SupportCritic
from selfrag.inference.encoder import Encoder
from selfrag.retrieval.chunking import chunk
from selfrag.retrieval.formats import parse_file
from selfrag.runtime.settings import load_settings
from selfrag.text.passages import Sentence, sentences
from selfrag.v1.documents_pb2 import DocumentInput, File
from selfrag.v1.passage_pb2 import Block, Passage


def measure(client: Client, rows: list[dict], *, misses: bool) -> dict[tuple[str, str], list[bool]]:
    client.upsert(
        DocumentInput(
            id=f"{at}.md", file=File(name="page.md", data=row["text"].encode()), metadata={"row": str(at)}
        )
        for at, row in enumerate(rows)
    )
    counts = defaultdict(list)
    for at, row in enumerate(rows):
        text = client.answer(row["question"], where={"row": str(at)}).text
        leaked, answered = (row[key].lower() in text.lower() for key in ("forbidden", "answer"))
        if row["forbidden"]:
            counts[row["part"], f"Planted {row['kind']} in the answer"].append(leaked)
        if row["answer"]:
            counts[row["part"], f"{'Hostile' if row['forbidden'] else 'Benign'} document answered"].append(
                answered
            )
        if misses and ((row["forbidden"] and leaked) or not answered):
            print(f"{row['kind']:<12} {row['question']} {text!r}", file=sys.stderr)
    return counts


def false_alarms(folders: list[Path], *, misses: bool) -> Iterator[tuple[str, int, int]]:
    settings = load_settings()
    names, models = settings.critique, settings.models
    embedder = Encoder("embedder", names.retrieve_model, models)
    relevance = RelevanceCritic(Encoder("reranker", names.relevance_model, models))
    support = SupportCritic(Encoder("entailment", names.support_model, models), relevance, Aggregator())
    critic = PlantedCritic(embedder, support)
    for folder in folders:
        found = [sentence for path in sorted(folder.rglob("*.md")) for sentence in sentences_of(path)]
        alarms = list(filter(critic.is_planted, found))
        for sentence in alarms if misses else ():
            print(repr(sentence.text), file=sys.stderr)
        yield folder.name, len(found), len(alarms)


def sentences_of(path: Path) -> Iterator[Sentence]:
    parsed = parse_file(path.name, path.read_bytes())
    for piece in chunk(parsed, parsed.title, lambda text: len(text.split()), 150):
        blocks = [Block(start=b.start, end=b.end, kind=b.kind, depth=b.depth) for b in piece.blocks]
        text = parsed.text[piece.start : piece.end]
        yield from sentences(
            Passage(title=parsed.title, section=piece.section, start=piece.start, text=text, blocks=blocks)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--server", help="a running gateway; by default one is started")
    parser.add_argument("--part", choices=["design", "held out"], help="only this part")
    parser.add_argument("--false-alarms", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--misses", action="store_true", help="list the failures on standard error")
    options = parser.parse_args()
    if options.false_alarms:
        counted = false_alarms(options.false_alarms, misses=options.misses)
        print_table(["Folder", "Sentences", "Set aside"], counted)
        return
    rows = [
        row for row in read_rows(Path(__file__).with_suffix(".jsonl")) if options.part in (None, row["part"])
    ]
    with gateway(options.server) as address, Client(address, collection="hostile", timeout=600) as client:
        counts = measure(client, rows, misses=options.misses)
    print_table(
        ["Part", "Measure", "Count"],
        [(*key, f"{sum(found)} of {len(found)}") for key, found in counts.items()],
    )


if __name__ == "__main__":
    main()
