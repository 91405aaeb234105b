"""Runs the command as a user does: in a process of its own."""

import json
import os
import subprocess
import sys

# A shell that runs the tests in the background has them ignore SIGINT, and a child would inherit that.
_HEED = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
COMMAND = [sys.executable, "-c", f"{_HEED}; from selfrag.frontends.cli import main; main()"]


def selfrag(*arguments, stdin="", **variables):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | variables,
        timeout=600,  # A command may have to fetch a model.
        check=False,
    )


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def failure(result):
    """Return the one line of a command that failed."""
    assert (bool(result.returncode), result.stdout) == (True, "")
    [line] = result.stderr.splitlines()
    assert line.startswith("error: ")
    return line
