"""Times selfrag beside its rivals and its targets. Each part prints a Markdown table.

    python benchmarks/speed.py answers SET SCORER [--rows 40] [--rivals NAME...] [--collection NAME]
    python benchmarks/speed.py ingest CORPUS [--documents 600]
    python benchmarks/speed.py search [--chunks 10000 100000] [--queries 100] [--folder KEPT]
    python benchmarks/speed.py startup [--runs 5]

SET is a folder with corpus.jsonl and questions.jsonl, and SCORER the script that scores its answers.
It may also be the workplace set, with one of its collections. The rivals haystack and langgraph need the
`bench` extra. Every part uses the models that the settings name.
"""

import argparse
from pathlib import Path

import speed_answers
import speed_ingest
import speed_search
import speed_startup

PARTS = {"answers": speed_answers, "ingest": speed_ingest, "search": speed_search, "startup": speed_startup}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give 1 or more")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    answers, ingest, search, startup = map(parts.add_parser, PARTS)
    answers.add_argument("folder", type=Path, metavar="SET")
    answers.add_argument("scorer", type=Path, metavar="SCORER")
    answers.add_argument("--rows", type=positive, default=40)
    answers.add_argument(
        "--rivals", nargs="*", choices=speed_answers.RIVALS, default=["transformers", "haystack"]
    )
    answers.add_argument("--collection", choices=speed_answers.COLLECTIONS)
    ingest.add_argument("corpus", type=Path, metavar="CORPUS")
    ingest.add_argument("--documents", type=positive, default=600)
    search.add_argument("--chunks", type=positive, nargs="+", default=[10_000, 100_000])
    search.add_argument("--queries", type=positive, default=100)
    search.add_argument("--folder", type=Path, help="keep the collections here, to measure them again")
    startup.add_argument("--runs", type=positive, default=5)
    arguments = vars(parser.parse_args())
    PARTS[arguments.pop("part")].main(**arguments)


if __name__ == "__main__":
    main()
