"""How many true and false claims `selfrag verify` accepts when it searches for its own evidence.

python benchmarks/workplace_claims.py DATA --aggregators FOLDER
"""

import argparse
import tempfile
from pathlib import Path

from harness import batch, format_number, print_table, read_rows, selfrag, serve
from workplace import COLLECTIONS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--aggregators", type=Path, required=True, help="what fit_aggregator.py wrote")
    options = parser.parse_args()
    claims = read_rows(options.data / "workplace" / "claims.jsonl")
    accepted: dict[str, list[bool]] = {"True": [], "False": []}
    for name, folder in COLLECTIONS.items():
        rows, fitted = (
            [row for row in claims if row["collection"] == name],
            options.aggregators / f"without-{name}.json",
        )
        with (
            tempfile.TemporaryDirectory() as data,
            serve(SELFRAG_DATA_DIR=data, SELFRAG_CRITIQUE__AGGREGATOR=str(fitted)) as server,
        ):
            selfrag("ingest", options.data / folder, "--server", server.address)
            for row, judged in zip(rows, batch(rows, "verify", "--server", server.address), strict=True):
                accepted[str(row["label"] == "full")].append(judged["supported"])
    table = [[label, len(found), format_number(sum(found) / len(found))] for label, found in accepted.items()]
    print_table(["Claims", "Count", "Accepted"], table)


if __name__ == "__main__":
    main()
