"""What the checks do to a capable model's answers, which a server replays. Prints Markdown.

    python benchmarks/drafts.py DATA SCORER

The replaying server is writer.py, beside SCORER. A false draft has one invented or altered sentence.
"""

import argparse
import runpy
import sys
import tempfile
import threading
from pathlib import Path

from harness import batch, cpu_seconds, format_number, print_table, read_rows, selfrag, serve, write_rows

HEADER = ["Drafts", "Answered", "Words kept", "Leaked", "Generator calls", "Prompt tokens", "CPU s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("--answers", type=Path, help="write the answers into this folder")
    options = parser.parse_args()
    sys.path.append(str(options.scorer.parent))
    score = runpy.run_path(str(options.scorer))["score"]
    replaying = runpy.run_path(str(options.scorer.with_name("writer.py")))["server"]
    questions = options.data / "fluent" / "questions.jsonl"
    rows, table = read_rows(questions), []
    with tempfile.TemporaryDirectory() as data:
        for field, label in (("draft", "Faithful"), ("false_draft", "With a false sentence")):
            with replaying(questions, field) as writer:
                threading.Thread(target=writer.serve_forever, daemon=True).start()
                url = f"http://127.0.0.1:{writer.server_port}"
                settings = {"SELFRAG_GENERATION__BACKEND": "openai", "SELFRAG_GENERATION__URL": url}
                with serve(SELFRAG_DATA_DIR=data, **settings) as server:
                    selfrag("ingest", questions.with_name("corpus.jsonl"), "--server", server.address)
                    before = cpu_seconds(server.pid)
                    answers = batch(rows, "ask", "--explain", "--server", server.address)
                    seconds = cpu_seconds(server.pid) - before
                writer.shutdown()
            if options.answers:
                write_rows(options.answers / f"{field}.jsonl", answers)
            usages = [
                entry.get("step", {}).get("usage", {}) for answer in answers for entry in answer["trace"]
            ]
            tokens = [usage["input_tokens"] for usage in usages if usage.get("input_tokens")]
            figures = score("drafts", rows, answers, None)
            shares = [format_number(figures["answered"]), format_number(figures["kept"])]
            leaked = format_number(figures["leaked"]) if field == "false_draft" else ""
            costs = (
                format_number(len(tokens) / len(rows), 1),
                sum(tokens) // len(rows),
                format_number(seconds / len(rows), 1),
            )
            table.append([label, *shares, leaked, *costs])
    print_table(HEADER, table)


if __name__ == "__main__":
    main()
