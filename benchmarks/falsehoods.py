"""How many one-edit falsehoods the support critic refuses, and how many true paraphrases it accepts.

    python benchmarks/falsehoods.py [--server HOST:PORT] [--passages N] [--misses]

Each passage in falsehoods.jsonl has one true paraphrase, and falsehoods that change one thing in that
paraphrase: a number, a unit, a name, a negation, or who does what. All of it is model-written and
model-labelled. It is a test set, so nothing may be fitted to it.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

from harness import gateway, read_rows

from selfrag import Client

KINDS = ("number", "unit", "name", "negation", "roles")


def measure(client: Client, rows: list[dict], *, misses: bool) -> dict[str, list[bool]]:
    """For each kind, and for the paraphrases, whether each verdict was right."""
    right = defaultdict(list)
    for row in rows:
        for claim in ({"kind": "paraphrase", "text": row["paraphrase"]}, *row["falsehoods"]):
            verdict = client.verify(claim["text"], [row["passage"]])
            right[claim["kind"]].append(verdict.supported == (claim["kind"] == "paraphrase"))
            if misses and not right[claim["kind"]][-1]:
                print(f"{claim['kind']:<10} {verdict.support:.2f}  {claim['text']}", file=sys.stderr)
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--server", help="a running gateway; by default one is started")
    parser.add_argument("--passages", type=int, help="only the first N, for a quick run")
    parser.add_argument("--misses", action="store_true", help="list the wrong verdicts on standard error")
    options = parser.parse_args()
    rows = read_rows(Path(__file__).with_suffix(".jsonl"))[: options.passages]
    with gateway(options.server) as address, Client(address) as client:
        right = measure(client, rows, misses=options.misses)

    table = {f"Falsehoods refused: {kind}": right[kind] for kind in KINDS}
    table["Falsehoods refused: all"] = [verdict for kind in KINDS for verdict in right[kind]]
    table["True paraphrases accepted"] = right["paraphrase"]
    print("| Claims | Count | Share |\n|---|---|---|")
    for name, verdicts in table.items():
        if verdicts:
            print(f"| {name} | {sum(verdicts)} of {len(verdicts)} | {sum(verdicts) / len(verdicts):.2f} |")


if __name__ == "__main__":
    main()
