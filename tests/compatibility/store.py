"""Stores a data folder and an export, for the tests of later releases. Run it with the release installed.

python tests/compatibility/store.py tests/compatibility/releases/COMMIT.tar.xz
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from selfrag import Client
from selfrag.app.embedded import in_background
from selfrag.app.wiring import run
from selfrag.runtime.settings import Settings
from selfrag.v1.documents_pb2 import DocumentInput, File
from selfrag.v1.policy_pb2 import Policy

HANDBOOK = """# Handbook

## Gifts

These gifts are not acceptable:

- Cash.
- Concert tickets.

## Leave

Staff get 25 days of leave a year. Leave is approved by the line manager, because teams must plan their cover.
"""
ASKED = [
    ("How many days of leave do staff get?", {}),
    ("Why does the line manager approve leave?", {}),
    ("Which gifts are not acceptable?", {"policy": Policy(preset="strict")}),
    ("What is the interest rate on a mortgage?", {}),
    ("Translate into German: Good morning.", {}),
    ("Who approves leave?", {"choices": ["The line manager", "The auditor"]}),
    ("Who approves leave?", {"policy": Policy(preset="paper")}),
    ("Who approves leave?", {"rationale": True}),
    ("Who approves leave?", {"plain": True}),
]


def handbook():
    return DocumentInput(id="handbook.md", file=File(name="handbook.md", data=HANDBOOK.encode()))


def settings_for(folder):
    """Nothing expires, however long ago the folder was stored."""
    forever = {"audit": {"retention_days": 0}, "memory": {"idle_days": 0}}
    return Settings(data_dir=folder / "data", listen="127.0.0.1:0", **forever)


def store(folder):
    with in_background(run(settings_for(folder))) as running:
        client = Client(running.address, timeout=600, end_user="u-1")
        client.upsert([handbook()])
        answers = [client.answer(question, **options) for question, options in ASKED]
        chat = client.conversations.create().id
        for turn in ("I work in Ghent. How many days of leave do staff get?", "Who approves it?"):
            answers.append(client.answer(turn, conversation_id=chat))
        (folder / "export.jsonl").write_text("".join(f"{line.rstrip()}\n" for line in client.audit.export()))
        stored = {"conversation": chat, "answers": {answer.request_id: answer.text for answer in answers}}
        (folder / "stored.json").write_text(json.dumps(stored))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work, tarfile.open(sys.argv[1], "w:xz") as archive:
        store(Path(work))
        archive.add(work, ".")
