import asyncio
import signal
import subprocess
import sys
import threading

import pytest

from tests.frontends.cli.process import COMMAND, failure, in_subprocess, lines, rows, selfrag
from tests.support.scripted import Doc, Line


@pytest.fixture
def ask(script, gateway_address):
    script.docs = [Doc("fees.md", [Line("It costs 5 €.")], text="Zoë pays 5 € 😀. More.", version=2)]
    return lambda *arguments, **options: selfrag("ask", "--server", gateway_address, *arguments, **options)


def test_json_holds_the_fixed_fields_with_their_defaults_in_any_locale(ask):
    result = ask("How much?", "--json", LC_ALL="C", PYTHONIOENCODING="ascii")
    [answer] = rows(result)
    assert (result.returncode, result.stderr, bool(answer["request_id"])) == (0, "", True)
    assert (answer["text"], answer["retrieved"], answer["outcome"]) == (
        "It costs 5 €.",
        True,
        "OUTCOME_SUPPORTED",
    )
    [segment] = answer["segments"]
    assert (segment["text"], segment["support"]) == ("It costs 5 €.", pytest.approx(0.9))
    fixed = {"document_id": "fees.md", "version": 2, "start": 0, "end": 15, "quote": "Zoë pays 5 € 😀."}
    assert fixed.items() <= segment["citations"][0].items()


def test_a_person_gets_the_answer_its_sources_and_with_explain_its_decisions(ask):
    shown = ask("How much?", "--explain").stdout
    assert shown.startswith(
        "It costs 5 €. [1]\n\n[1] fees.md (version 2)\n    “Zoë pays 5 € 😀.”\n\nsupported"
    )
    assert "→ retrieve: Retrieve 0.900 reaches" in shown
    assert "IsSup [Fully supported] 0.90 [No support / Contradictory] 0.10 (critic)" in shown
    assert "→ finish c1: supported" in shown


def test_an_abstention_is_no_failure_and_a_document_cannot_steer_the_terminal(script, ask):
    script.docs = [Doc("\x1b[2Jfees.md", relevance=0)]
    result = ask("How far is Mars?", "--explain")
    assert result.returncode == 0
    assert "Nearest passages:\n\n[1] \ufffd[2Jfees.md" in result.stdout
    assert "\x1b" not in result.stdout


def test_a_batch_saved_on_windows_keeps_its_ids_history_and_choices(script, ask, tmp_path):
    history = [{"role": "user", "text": "Zoë?"}, {"role": "assistant", "content": "Yes."}]
    text = lines(
        {"id": 7, "question": "One?", "history": history, "answers": ["ignored"]},
        {"id": "b", "question": "Two?", "history": None, "choices": ["yes", 2]},
    )
    (tmp_path / "q.jsonl").write_text(text + "\n", encoding="utf-16", newline="\r\n")
    assert [row["id"] for row in rows(ask("--batch", tmp_path / "q.jsonl", "--json"))] == [7, "b"]
    one, _, two = (request.question for name, request in script.calls if name in ("Resolve", "Generate"))
    assert ([turn.text for turn in one.history], two.choices) == (["Zoë?", "Yes."], ["yes", "2"])


def test_a_refused_row_is_named_and_the_rest_are_answered(ask):
    result = ask(
        "--batch", "-", "--json", stdin=lines({"id": 1, "question": ""}, {"id": 2, "question": "Why?"})
    )
    assert ([row["id"] for row in rows(result)], result.returncode) == ([2], 1)
    assert result.stderr == "error: id 1: the question is empty\nerror: 1 of 2 rows were refused\n"


def test_options_reach_the_server(ask):
    [answer] = rows(ask("Why?", "--json", "--plain", "--policy", "strict", "--set", "beam_width=3"))
    assert (answer["policy"]["preset"], answer["policy"]["beam_width"]) == ("strict", 3)
    assert answer["outcome"] == "OUTCOME_UNVERIFIED"


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        ([], "", "give a question"),
        ([""], "", "the question is empty"),
        (["Why?", "--set", "beam_width=99"], "", "beam_width must be from 1 to 8"),
        (["Why?", "--server", "no port"], "", "--server takes HOST:PORT"),
        (["--batch", "missing.jsonl"], "", "cannot read missing.jsonl"),
        (["--batch", "-"], '{"id": 1, "question": "Why?"}\n[', "line 2: not valid JSON"),
        (["--batch", "-"], '{"id": NaN, "question": "Why?"}', "the id nan is not valid JSON"),
    ],
)
def test_bad_input_gets_one_line_and_starts_no_work(script, ask, arguments, stdin, message):
    assert message in failure(ask(*arguments, stdin=stdin))
    assert script.calls == []


@pytest.mark.slow
def test_a_missing_model_gets_one_line(tmp_path):
    variables = {"SELFRAG_DATA_DIR": str(tmp_path), "SELFRAG_GENERATION__MODEL": str(tmp_path / "none")}
    result = in_subprocess("ask", "Why?", HF_HUB_OFFLINE="1", **variables)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert result.stderr.splitlines()[-1].startswith("error: cannot load the generator model")


def test_a_warning_reaches_standard_error(ask):
    result = ask("Why?", SELFRAG_TENNANT="acme")
    assert (result.returncode, "did you mean SELFRAG_TENANT?" in result.stderr) == (0, True)


def test_a_file_that_cannot_be_opened_gets_one_line(ask, tmp_path):
    policy = tmp_path / "none.json"
    assert failure(ask("Why?", "--policy", policy)) == f"error: {policy}: No such file or directory"


def test_ctrl_c_cancels_the_call_with_no_traceback(script, gateway_address):
    reached, cancelled = threading.Event(), threading.Event()

    async def stall(request, context):
        reached.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    script.before["Search"] = stall
    command = [*COMMAND, "ask", "Why?", "--server", gateway_address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert reached.wait(60)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read().strip(), process.wait()) == ("error: interrupted", 130)
    assert cancelled.wait(60)


def test_a_closed_pipe_ends_the_command_quietly(gateway_address):
    command = [*COMMAND, "ask", "Why?", "--server", gateway_address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_help_imports_neither_grpc_nor_numpy():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "ask", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"grpc", "numpy"}
