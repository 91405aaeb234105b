"""`selfrag chat` and `selfrag conversations`."""

import os
import signal
import subprocess
import sys

import pytest

from selfrag.v1.documents_pb2 import DocumentInput
from tests.frontends.cli.process import COMMAND, failure, rows, selfrag
from tests.support.scripted import Doc, Line

pytestmark = pytest.mark.slow


@pytest.fixture
def flags(deployment, client, script):
    client.upsert([DocumentInput(id="fees.md", text="Zoë pays 5 €.")])
    script.docs = [Doc("fees.md", [Line("It costs 5 €."), Line("That is all.")])]
    return ["--server", deployment.address, "--tenant", client.scope.tenant, "--user", "ana"]


def test_a_piped_chat_goes_on_past_a_bad_line_and_is_resumed_shown_and_deleted(client, flags):
    said = "\ufeff/tell I am \x1b[2JZoë.\r\n\n/tell\nHow much?"
    first = selfrag("chat", *flags, "--subject", "c-1", stdin=said)
    [chat] = (conversation.id for conversation in client.conversations.list())
    assert (first.returncode, first.stderr.splitlines()[1:]) == (1, ["error: the statement is empty"])
    assert f"--resume {chat}" in first.stderr
    assert first.stdout.startswith("> /tell I am \ufffd[2JZoë.\nNoted.\n")
    assert (
        "It costs 5 €. [1] That is all. [1]\n\n[1] fees.md (version 1)\n    “Zoë pays 5 €.”" in first.stdout
    )

    [answer] = rows(selfrag("chat", *flags, "--resume", chat, "--json", stdin="And now?\n"))
    assert (answer["conversation_id"], answer["outcome"]) == (chat, "OUTCOME_SUPPORTED")
    assert selfrag("conversations", "list", *flags).stdout.endswith("    3  I am \ufffd[2JZoë.\n")
    shown = selfrag("conversations", "show", chat, *flags).stdout
    assert "> How much?\nIt costs 5 €. That is all.\nsupported · fees.md · " in shown
    remembered = selfrag("conversations", "show", chat, "--memories", *flags).stdout
    assert "How much? It costs 5 €. That is all.\nanswer · support 0.90 · fees.md · " in remembered

    assert selfrag("conversations", "delete", chat, *flags).stdout == f"deleted {chat}\n"
    assert "has no conversation" in failure(selfrag("chat", *flags, "--resume", chat))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("ending", ["Ctrl-D", "Ctrl-C"])
def test_a_typed_chat_ends_cleanly(flags, ending):
    keyboard, terminal = os.openpty()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*COMMAND, "chat", *flags], stdin=terminal, **pipes) as process:
        try:
            os.write(keyboard, b"How much?\n")
            assert process.stdout.readline() == "It costs 5 €. [1] That is all. [1]\n"
            os.write(keyboard, b"\x04") if ending == "Ctrl-D" else process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=120)
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
    assert (process.returncode, len(errors.strip().splitlines())) == (0, 1)


def test_a_follow_up_is_shown_as_it_was_read(flags, script):
    script.standalone = "How much on Gold?"
    printed = selfrag("chat", *flags, stdin="How much?\nAnd on Gold?\nHow much on Gold?\n").stdout
    assert ["Read as: How much on Gold?" in turn for turn in printed.split("> ")[1:]] == [False, True, False]


def test_an_unknown_command_is_not_asked_as_a_question(flags, script):
    assert "there is no command /help" in selfrag("chat", *flags, stdin="/help\n").stderr
    assert script.count("Generate") == 0
