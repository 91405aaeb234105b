"""The whole loop with real critics, processes and broker, and flan-t5-small on a few questions."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

LOOP = Path(__file__).parents[2] / "benchmarks" / "finetune_loop.py"
TOWNS = [f"{name}{end}" for name in ("Ash", "Bar", "Cal", "Dun", "El") for end in ("ton", "ford", "wick")]


def write_set(folder, towns):
    corpus, questions = [], []
    for town in towns:
        number = TOWNS.index(town) + 2
        text = f"The {town} branch has {number} desks. It opened in {1900 + number}. "
        text += (
            f"Employees who have worked in {town} for five years can take a {number} month paid sabbatical."
        )
        corpus.append({"_id": town, "title": town, "text": text})
        asked = {
            f"How many desks does the {town} branch have?": [str(number)],
            f"When did the {town} branch open?": [str(1900 + number)],
            f"Who manages the {town} branch?": [],
        }
        questions += [
            {"id": q, "question": q, "answers": a, "gold_ids": [town] * len(a)} for q, a in asked.items()
        ]
    folder.mkdir()
    for name, rows in (("corpus", corpus), ("questions", questions)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def test_the_loop_turns_and_a_second_run_repeats_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("SELFRAG_FINETUNE__SUPPORTED_SHARE", "1")  # Or the sample might be empty.
    sets, work = (
        (write_set(tmp_path / "train", TOWNS[:-1]), write_set(tmp_path / "test", TOWNS)),
        tmp_path / "work",
    )
    command = [
        sys.executable,
        LOOP,
        *sets,
        "--work",
        work,
        "--base",
        "google/flan-t5-small",
        "--traffic",
        "3",
    ]
    command += ["--generate", "6", "--stages", "split", "first", "traffic", "second", "second-paper"]
    first = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    assert first.returncode == 0, first.stderr

    stages = json.loads((work / "report.json").read_text())["stages"]
    [held] = stages["split"]["held_out_articles"]
    assert held not in "".join(path.read_text() for path in work.glob("*/*.jsonl"))
    one, two = stages["first"], stages["second"]
    assert one["data"]["pairs"] > stages["split"]["pairs"]
    assert sum(two["data"]["curated"]["new_requests"].values()) > 0
    assert two["train"]["parent"] == one["train"]["identity"] == two["gate"]["in_service"]["model"]
    assert two["train"]["identity"] == two["gate"]["candidate"]["model"]
    # So few examples teach the model to write IsSup after most answers, but not after all.
    gaps = [
        gap for one_round in (one, two) if (gap := one_round["gate"]["agreement"]["mean_gap"]) is not None
    ]
    assert gaps and max(gaps) < 0.1
    answers = [json.loads(line) for line in (work / "second-paper.jsonl").read_text().splitlines()]
    assert [answer["result"]["correct"] for answer in answers] == [True, True, False]
    assert all(score is not None for answer in answers for score, _ in answer["is_rel"])

    again = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (again.stdout, again.stderr) == (first.stdout, "")
