import json
import subprocess
import sys
from pathlib import Path

import pytest

from selfrag.finetune.training.files import describe_file
from selfrag.finetune.training.gate import Margins, breaches
from selfrag.finetune.training.scoring import Result, figures
from tests.support.scripted import MODEL, Doc, Line, Script, scripted_gateway

SERVING = {"wrong": 0.1, "abstentions": 0.2, "p95_seconds": 2.0}


@pytest.mark.parametrize(
    ("candidate", "named"),
    [
        ({"wrong": 0.12, "abstentions": 0.25, "p95_seconds": 2.5}, []),
        ({"wrong": 0.13}, ["wrong"]),
        ({"wrong": 0.0, "abstentions": 1.0}, ["abstentions"]),
        ({"p95_seconds": 2.6}, ["p95_seconds"]),
    ],
)
def test_each_margin_refuses_alone_and_only_once_it_is_passed(candidate, named):
    assert [breach.split()[0] for breach in breaches(SERVING, SERVING | candidate, Margins())] == named


def test_an_abstention_is_a_miss_but_never_wrong():
    cases = [(True, False, True), (True, True, False), (False, True, False), (False, False, False)]
    found = figures([Result("", "", *case, seconds, ()) for seconds, case in enumerate(cases)])
    assert [found[name] for name in ("accuracy", "wrong", "abstentions", "p95_seconds")] == [
        0.5,
        0.25,
        0.5,
        3,
    ]


@pytest.mark.slow
def test_the_command_refuses_a_worse_candidate_and_passes_a_better_one(script, gateway_address, tmp_path):
    script.docs = [Doc("fee", [Line("5 euros")])]
    questions, out = tmp_path / "q.jsonl", tmp_path / "gate.json"
    questions.write_text('{"question": "What is the fee?", "answer": "5 euros"}')

    def gate(serving, candidate):
        command = [Path(sys.executable).with_name("selfrag"), "finetune", "gate", questions, "--out", out]
        command += ["--server", serving, "--candidate", candidate, "--latency-margin", "1e9"]
        return subprocess.run(command, capture_output=True, text=True), json.loads(out.read_text())

    with scripted_gateway(Script([Doc("fee", [Line("9 euros")])]), tmp_path / "other") as worse:
        done, report = gate(gateway_address, worse)
        assert (done.returncode, report["passed"]) == (3, False)
        assert "Refused: wrong rose from 0.000 to 1.000" in done.stdout
        assert (report["candidate"]["model"], report["questions"]) == (MODEL, describe_file(questions))
        done, report = gate(worse, gateway_address)
        assert (done.returncode, report["passed"]) == (0, True)
