import json
import subprocess
import sys
from pathlib import Path

import pytest

from selfrag.evaluation.question_files import LabelledQuestion
from selfrag.finetune.training.files import describe_file
from selfrag.finetune.training.gate import Margins, breaches, is_better
from selfrag.finetune.training.scoring import Result, changes, figures, graded
from selfrag.v1.gateway_pb2 import AnswerResponse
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
    assert [breach.split()[0] for breach in breaches(SERVING, SERVING | candidate, Margins(), {})] == named


def test_an_abstention_is_a_miss_but_never_wrong():
    cases = [(True, False, True), (True, True, False), (False, True, False), (False, False, False)]
    found = figures([Result("", "", *case, seconds, ()) for seconds, case in enumerate(cases)])
    assert [found[name] for name in ("accuracy", "wrong", "abstentions", "p95_seconds")] == [
        0.5,
        0.25,
        0.5,
        3,
    ]


def verdict(total, *, broken, mended):
    """Gate a candidate that gets `broken` right answers wrong, and `mended` wrong ones right."""
    pairs = [(True, False)] * broken + [(False, True)] * mended + [(True, True)] * (total - broken - mended)
    old, new = ([Result("", "", True, False, pair[side], 1, ()) for pair in pairs] for side in (0, 1))
    rises = changes(old, new)
    return "worse" if breaches(figures(old), figures(new), Margins(), rises) else "better" * is_better(rises)


def test_the_same_rise_is_refused_only_where_the_pairs_show_that_it_is_no_chance():
    assert verdict(200, broken=8, mended=0) == "worse"
    assert verdict(200, broken=28, mended=20) == ""


def test_a_few_questions_excuse_nothing_and_prove_nothing():
    assert verdict(20, broken=2, mended=0) == "worse"
    assert verdict(20, broken=0, mended=2) == ""
    assert verdict(200, broken=2, mended=20) == "better"


STEPS = "Report the loss, block the card, order a replacement and sign the form."


@pytest.mark.parametrize(
    ("gold", "text", "expected"),
    [
        (STEPS, "Some words come first. " * 6 + STEPS, (True, False)),
        (STEPS, "Report the loss and block it.", (False, False)),
        (STEPS, "Cards are blue.", (False, True)),
        (STEPS, "Padding. " * 200 + STEPS, (False, True)),
        (f"Yes. {STEPS}", f"No. {STEPS}", (False, True)),
    ],
)
def test_a_long_answer_is_complete_partial_or_wrong(gold, text, expected):
    pair = LabelledQuestion("", "What do I do about a lost card?", (gold,), long=True)
    result = graded(pair, AnswerResponse(segments=[{"text": text}]), 0)
    assert (result.correct, result.wrong) == expected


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
