"""The whole loop with real critics, processes and broker, and a generator too small to be any good."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import tiny_models

pytestmark = pytest.mark.slow

LOOP = Path(__file__).parents[2] / "benchmarks" / "finetune_loop.py"
TOWNS = ("Alden", "Brixby", "Corwen", "Dunmore")


def write_set(folder):
    corpus, questions = [], []
    for number, town in enumerate(TOWNS, 2):
        text = f"The {town} branch has {number} desks. It opened in 19{number}0."
        corpus.append({"_id": town, "title": town, "text": text})
        asked = {
            f"How many desks does the {town} branch have?": [f"{number} desks"],
            f"When did the {town} branch open?": [f"19{number}0"],
            f"Who manages the {town} branch?": [],
        }
        questions += [
            {"id": q, "question": q, "answers": a, "gold_ids": [town] * len(a)} for q, a in asked.items()
        ]
    for name, rows in (("corpus", corpus), ("questions", questions)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_the_loop_turns_and_a_second_run_repeats_nothing(tmp_path):
    write_set(tmp_path)
    base, work = tiny_models.causal(tmp_path / "base"), tmp_path / "work"
    command = [sys.executable, LOOP, tmp_path, "--work", work, "--base", base, "--traffic", "3"]
    command += ["--lora-rank", "0", "--epochs", "30", "--learning-rate", "0.01"]
    first = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    assert first.returncode == 0, first.stderr

    stages = json.loads((work / "report.json").read_text())["stages"]
    [held] = stages["split"]["held_out_articles"]
    assert held not in (work / "annotated.jsonl").read_text() + (work / "curated.jsonl").read_text()
    assert sum(stages["curate"]["requests"].values()) > 0
    assert stages["second"]["parent"] == stages["first"]["identity"] == stages["gate"]["in_service"]["model"]
    assert stages["second"]["identity"] == stages["gate"]["candidate"]["model"]
    assert stages["base"]["questions"] == stages["gate"]["candidate"]["questions"] == 3
    assert stages["probe"]["second"]["is_rel"]["good"] == 2

    again = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (again.stdout, again.stderr) == (first.stdout, "")
