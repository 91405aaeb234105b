"""Runs the `selfrag` command for a test: in this process if possible, or else in a new one."""

import io
import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from selfrag.frontends import cli

# A shell that runs the tests in the background has them ignore SIGINT, and a child would inherit that.
_RESTORE_SIGINT = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
COMMAND = [sys.executable, "-c", f"{_RESTORE_SIGINT}; from selfrag.frontends.cli import main; main()"]


def selfrag(*arguments, stdin="", **variables):
    """Run the real entry point to completion, with these environment variables added.

    It runs in this process, so only one command may run at a time. `serve` gets a process of its own,
    because it installs signal handlers and can end with `os._exit`.
    """
    if arguments[:1] == ("serve",):
        return in_subprocess(*arguments, stdin=stdin, **variables)
    argv, encoding = ["selfrag", *map(str, arguments)], variables.get("PYTHONIOENCODING", "utf-8")
    with tempfile.TemporaryDirectory() as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        with (
            # These are real files, because the entry point uses the descriptor of standard output.
            out.open("w", encoding=encoding) as stdout,
            err.open("w", encoding=encoding, errors="backslashreplace") as stderr,
            io.TextIOWrapper(io.BytesIO(stdin.encode()), encoding) as piped,
            patch.multiple(sys, argv=argv, stdin=piped, stdout=stdout, stderr=stderr),
            patch.dict(os.environ, {name: str(value) for name, value in variables.items()}),
            # The entry point calls this on Ctrl-C, which must stop pytest in the ordinary way.
            patch.object(cli, "exit_now", side_effect=KeyboardInterrupt),
            _logging_to(stderr),
        ):
            status = _exit_status()
        return subprocess.CompletedProcess(argv, status, out.read_text("utf-8"), err.read_text("utf-8"))


def in_subprocess(*arguments, stdin="", **variables):
    """As `selfrag`, in a new interpreter. Use it for a variable that a library reads when imported."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | variables,
        timeout=600,  # A command may have to fetch a model.
        check=False,
    )


def _exit_status():
    try:
        cli.main()
    except SystemExit as stop:
        return stop.code or 0
    raise AssertionError("the entry point returned without an exit status")


@contextmanager
def _logging_to(stream):
    """Stand in for the entry point's `logging.basicConfig`, which does nothing under pytest's handlers.

    Records from threads that were already running belong to the test's servers, and are left out.
    """
    servers = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
    root, ours, handler = logging.getLogger(), logging.getLogger("selfrag"), logging.StreamHandler(stream)
    handler.addFilter(lambda record: record.thread not in servers)
    with ExitStack() as stack:
        stack.callback(ours.setLevel, ours.level)
        stack.callback(root.removeHandler, handler)
        root.addHandler(handler)
        yield


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def json_output(result):
    """Return the one object that a command printed."""
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def failure(result):
    """Return the one line of a command that failed."""
    assert (bool(result.returncode), result.stdout) == (True, "")
    [line] = result.stderr.splitlines()
    assert line.startswith("error: ")
    return line
