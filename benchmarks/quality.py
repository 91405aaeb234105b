"""Scores the default policy on public evaluation sets, through the command line. Prints Markdown.

    python benchmarks/quality.py DATA SCORER answers SET... [--rows 150] [--skip 0]
    python benchmarks/quality.py DATA SCORER conversations|support|search|routing|plot SET... [--rows 150]

DATA holds a folder for each SET, and SCORER is the script that scores them. `answers` compares with
`ask --plain`, and `conversations` with the last turn alone. SELFRAG_* settings reach the server.
"""

import argparse
import runpy
import tempfile
from pathlib import Path

from harness import batch, format_interval, format_number, print_table, read_rows, selfrag, serve, write_rows

from selfrag.evaluation.intervals import proportion_difference

PLOT = Path(__file__).parents[1] / "docs" / "coverage.svg"


class Benchmark:
    def __init__(self, options: argparse.Namespace, address: str, work: Path) -> None:
        self.options, self.address, self.work = options, address, work
        self.scorer = runpy.run_path(str(options.scorer))

    def answers(self, name: str) -> list[list[object]]:
        rows = self._prepare(name, "questions")
        ours, plain = self._run(name, rows, "ask"), self._run(name, rows, "ask", "--plain")
        figures = [self._score("answers", name, rows, outputs) for outputs in (ours, plain)]
        gap = ""
        if "accuracy" in figures[0]:
            gap = format_interval(
                proportion_difference(self._right(rows, ours), self._right(rows, plain)), "+"
            )

        def both(key: str) -> str:
            return (
                " / ".join(format_number(system.get(key)) for system in figures)
                if figures[0].get(key) is not None
                else ""
            )

        cited = (format_number(figures[0][key]) for key in ("answers_cited", "quotes_exact"))
        rest = map(both, ("wrong", "f1", "abstains_when_unanswerable"))
        return [[name, len(rows), both("accuracy"), gap, *rest, ", ".join(cited)]]

    def conversations(self, name: str) -> list[list[object]]:
        rows, table = self._prepare(name, "questions"), []
        alone = [row | {"history": []} for row in rows]
        for label, questions in (("With history", rows), ("The last turn alone", alone)):
            figures = self._score("answers", name, rows, self._run(name, questions, "ask"))
            keys = ("f1", "citation_on_gold", "abstains_when_unanswerable")
            table.append([name, len(rows), label, *(format_number(figures[key], 3) for key in keys)])
        return table

    def support(self, name: str) -> list[list[object]]:
        return self._simple("support", name, "claims", "verify")

    def search(self, name: str) -> list[list[object]]:
        return self._simple("search", name, "queries", "search", "--limit", "30")

    def routing(self, name: str) -> list[list[object]]:
        selfrag("ingest", Path(__file__).parents[1] / "examples" / "bank", *self._scope_options(name))
        return self._simple("routing", name, "prompts", "ask")

    def plot(self, name: str) -> None:
        questions = write_rows(self.work / "questions.jsonl", self._prepare(name, "questions"))
        selfrag("eval", questions, "--plot", PLOT, "--title", name, *self._scope_options(name))
        PLOT.chmod(0o644)
        print(f"![Wrong answers against coverage on {name}]({PLOT.name})")

    def _simple(self, kind: str, name: str, file: str, *command: str) -> list[list[object]]:
        rows = self._prepare(name, file)
        count, *figures = self._score(kind, name, rows, self._run(name, rows, *command)).values()
        return [[name, count, *map(format_number, figures)]]

    def _prepare(self, name: str, file: str) -> list[dict]:
        folder = self.options.data / name
        if (folder / "corpus.jsonl").exists():
            selfrag("ingest", folder / "corpus.jsonl", *self._scope_options(name))
        return read_rows(folder / f"{file}.jsonl")[self.options.skip :][: self.options.rows]

    def _run(self, name: str, rows: list[dict], *command: str) -> list[dict]:
        return batch(rows, *command, *self._scope_options(name))

    def _score(self, kind: str, name: str, rows: list[dict], outputs: list[dict]) -> dict:
        return self.scorer["score"](kind, rows, outputs, self.options.data / name)

    def _right(self, rows: list[dict], outputs: list[dict]) -> list[bool]:
        texts = {
            output["id"]: output["text"] for output in outputs if output["outcome"] != "OUTCOME_ABSTAINED"
        }
        answerable = (row for row in rows if row["answerable"])
        return [row["id"] in texts and self.scorer["is_correct"](row, texts[row["id"]]) for row in answerable]

    def _scope_options(self, name: str) -> tuple[str, ...]:
        return "--server", self.address, "--collection", name


HEADERS = {
    "answers": ["Accuracy", "Gain (95% interval)", "Wrong", "F1", "Refuses the unanswerable", "Cited, exact"],
    "conversations": ["Asked", "F1", "Citations on gold", "Refuses the unanswerable"],
    "support": ["Balanced accuracy", "AUC"],
    "search": ["nDCG@10"],
    "routing": ["Retrieves when needed", "Skips when not"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("kind", choices=[*HEADERS, "plot"])
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--rows", type=int, default=150)
    parser.add_argument("--skip", type=int, default=0, help="start after so many rows")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work, serve(SELFRAG_DATA_DIR=f"{work}/data") as server:
        measure = getattr(Benchmark(options, server.address, Path(work)), options.kind)
        tables = list(map(measure, options.sets))
    if options.kind in HEADERS:
        print_table(["Set", "Rows", *HEADERS[options.kind]], [row for table in tables for row in table])


if __name__ == "__main__":
    main()
