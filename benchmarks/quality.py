"""Scores the default policy beside `ask --plain` on the first rows of evaluation sets.

    python benchmarks/quality.py SCORER ROWS SET...

Each SET is a folder with corpus.jsonl and questions.jsonl. SCORER is the script that scores them.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import selfrag, serve


def main(scorer: str, rows: int, folders: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as work, serve(SELFRAG_DATA_DIR=f"{work}/data") as server:
        batch, output = Path(work, "batch.jsonl"), Path(work, "output.jsonl")
        for folder in folders:
            where, questions = (
                ("--server", server.address, "--collection", folder.name),
                folder / "questions.jsonl",
            )
            selfrag("ingest", folder / "corpus.jsonl", *where)
            lines = questions.read_bytes().splitlines(keepends=True)[:rows]
            batch.write_bytes(b"".join(lines))
            for flags in ([], ["--plain"]):
                started = time.perf_counter()
                output.write_text(
                    selfrag("ask", "--batch", batch, "--json", *flags, *where), encoding="utf-8"
                )
                seconds = (time.perf_counter() - started) / len(lines)
                print(folder.name, *flags, f"{seconds:.2f} s an answer", end=" ", flush=True)
                subprocess.run([sys.executable, scorer, "answers", questions, output, str(rows)], check=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), [Path(each) for each in sys.argv[3:]])
