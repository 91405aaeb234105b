"""Measures everything in docs/benchmarks.md again, and writes the tables into that page.

    python benchmarks/reproduce.py DATA SCORER [PART...]

DATA holds the evaluation sets, and SCORER is the script that scores them. With no PART it runs them all,
which needs the `bench` extra. The parts that are timed need a machine with nothing else to do.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "benchmarks.md"
MULTILINGUAL = {
    "SELFRAG_RETRIEVAL__EMBEDDER": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "SELFRAG_CRITIQUE__RETRIEVE_MODEL": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "SELFRAG_CRITIQUE__RELEVANCE_MODEL": "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
    "SELFRAG_CRITIQUE__SUPPORT_MODEL": "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli",
    "SELFRAG_POLICY__MIN_UTILITY": "-1",
}
# These parts read scifact, which is large.
FAST_EMBEDDER = {"SELFRAG_RETRIEVAL__EMBEDDER": "sentence-transformers/all-MiniLM-L6-v2"}
SETTINGS = {"multilingual": MULTILINGUAL, "ranking": FAST_EMBEDDER, "ingest": FAST_EMBEDDER}
QUALITY = "quality.py {data} {scorer}"
PARTS = {
    "workplace": "workplace.py {data} {scorer} --aggregators {folds}",
    "answers": f"{QUALITY} answers xquad squad2 retrievalqa hotpotqa clapnq",
    "plot": f"{QUALITY} plot xquad",
    "unseen": f"{QUALITY} answers xquad squad2 --skip 400 --rows 100",
    "choices": f"{QUALITY} answers pubmedqa",
    "multilingual": f"{QUALITY} answers xquad-de",
    "conversations": f"{QUALITY} conversations mtrag --rows 153",
    "support": f"{QUALITY} support wice begin expertqa fluent",
    "claims": "workplace_claims.py {data} --aggregators {folds}",
    "drafts": "drafts.py {data} {scorer}",
    "falsehoods": "falsehoods.py",
    "ranking": f"{QUALITY} search scifact --rows 807",
    "routing": f"{QUALITY} routing routing",
    "distractors": "distractors.py {data}/xquad --rows 20 --counts 0 4 8",
    "rivals": "speed.py answers {data}/xquad {scorer} --rows 25",
    "ingest": "speed.py ingest {data}/scifact/corpus.jsonl --documents 300",
    "search": "speed.py search --chunks 1000000 --queries 25",
    "startup": "speed.py startup",
    "load": "load.py --requests 300",
    "audit": "audit.py",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--folds", type=Path, default=Path("folds"), help="what fit_aggregator.py wrote")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}; choose from {', '.join(PARTS)}")
    for part in options.parts or PARTS:
        print(f"Measuring {part}", file=sys.stderr)
        script, *arguments = (argument.format(**vars(options)) for argument in PARTS[part].split())
        environment = os.environ | SETTINGS.get(part, {})
        command = [sys.executable, HERE / script, *arguments]
        table = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
        print(table)
        before, _, after = re.split(
            rf"(?s)(<!-- {part} -->.*?)<!-- end -->", PAGE.read_text(encoding="utf-8")
        )
        PAGE.write_text(
            f"{before}<!-- {part} -->\n\n{table.strip()}\n\n<!-- end -->{after}", encoding="utf-8"
        )


if __name__ == "__main__":
    main()
