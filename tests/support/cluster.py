"""The services as processes of the real `selfrag serve`, with scripted models and real stores.

`python -m tests.support.cluster ARGUMENTS` is the `selfrag` command with the models replaced: generation
and critique follow `SCRIPT`, and retrieval embeds by words.
"""

import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from types import SimpleNamespace

from selfrag import Client
from selfrag.app import SERVICES
from selfrag.v1.documents_pb2 import DocumentInput
from tests.support.ports import free_port
from tests.support.scripted import Critique, Doc, Generation, Line, Script
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "tests.support.cluster"]
PATIENCE = 180

QUESTION = "What does a transfer cost?"
ANSWER = "A transfer costs 5 euros."
# The likelier candidate is the false one, so only the support critic keeps it out of an answer.
DOCS = [
    Doc("offers.md", [Line("Transfers are free.", 0.02, sequence=0.99)], 0.95, "A transfer may cost less."),
    Doc("fees.md", [Line(ANSWER)], text=f"{ANSWER} A card costs nothing."),
]
# As a Qdrant URL: the server's adapter on qdrant-client's local mode, which is empty after each start.
QDRANT_IN_MEMORY = "memory"
# The folder in which a file named after a model call holds such calls up.
_GATES = "CLUSTER_GATES"


class _Script(Script):
    async def called(self, name, request, context):
        """Keeps no list of calls, which would look like a leak."""
        while _held(name):  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    def doc(self, passage):
        return next((doc for doc in self.docs if doc.id == passage.document_id), Doc("", relevance=0.01))


SCRIPT = _Script(docs=DOCS)


class Cluster:
    """`layout` maps each process's name to its services. By default each service has its own."""

    def __init__(self, folder, database_url=None, layout=None, command=COMMAND, **variables):
        from selfrag.runtime.key_file import KeyFile

        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.layout = layout or {name: [name] for name in SERVICES}
        self.ports = {name: free_port() for name in self.layout}
        self.command, self.processes = command, {}
        self.variables = {
            _GATES: str(self.folder),
            "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "services")]),
            "SELFRAG_DATA_DIR": str(self.folder / "data"),
            "SELFRAG_CONSOLE__ENABLED": "false",
        }
        for service in set(SERVICES) - {"gateway"}:
            if replicas := self._addresses(service):
                self.variables[f"SELFRAG_ADDRESSES__{service.upper()}"] = f"ipv4:{','.join(replicas)}"
        if database_url:
            keys = self.folder / "keys.json"
            KeyFile(keys).create()
            self.variables |= {"SELFRAG_DATABASE_URL": database_url, "SELFRAG_AUDIT__KEYS_FILE": str(keys)}
        self.variables |= variables

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self.kill(*self.processes)

    @property
    def address(self):
        return self._addresses("gateway")[0]

    def client(self, timeout=PATIENCE, **scope):
        return Client(self.address, timeout=timeout, **scope)

    def start(self, *names, wait=True):
        """Start the named processes, or all of them."""
        for name in names or self.layout:
            command = [
                *self.command,
                "serve",
                *self.layout[name],
                "--listen",
                f"127.0.0.1:{self.ports[name]}",
            ]
            with (self.folder / f"{name}.log").open("w") as log:
                self.processes[name] = subprocess.Popen(command, env=os.environ | self.variables, stderr=log)
        for name in (names or self.layout) if wait else ():
            self.wait_for(name, "Serving")

    def wait_for(self, name, words, seconds=PATIENCE):
        """Wait until a process has logged these words."""

        def logged():
            ended, log = self.processes[name].poll() is not None, self.log(name)
            assert words in log or not ended, f"{name} ended: {log}"
            return words in log

        eventually(logged, seconds)

    def log(self, name):
        """What the process has logged since it last started."""
        return (self.folder / f"{name}.log").read_text()

    def has_callers(self, name):
        """Whether a connection to the process is open. Linux only."""
        rows = (
            line.split()
            for table in Path("/proc/net").glob("tcp*")
            for line in table.read_text().splitlines()
        )
        return any(row[1].endswith(f":{self.ports[name]:04X}") and row[3] == "01" for row in rows)

    def kill(self, *names):
        for name in names:
            self.processes[name].kill()
            self.processes[name].wait()

    def stop(self, name):
        """Send SIGTERM, and return the exit status."""
        self.processes[name].send_signal(signal.SIGTERM)
        return self.processes[name].wait(PATIENCE)

    def seed(self, docs=DOCS, **scope):
        """Ingest the documents from which QUESTION gets ANSWER."""
        with self.client(**scope) as client:
            changes = client.upsert(DocumentInput(id=doc.id, text=doc.text) for doc in docs)
        assert not any(change.error for change in changes), changes

    @contextmanager
    def holding(self, call):
        """Hold up a scripted RPC, or the embedding of a text that ends in this word.

        Yields a function that waits until a call is being held.
        """
        gate, reached = self.folder / f"{call}.gate", self.folder / f"{call}.reached"
        reached.unlink(missing_ok=True)
        gate.touch()
        try:
            yield lambda: eventually(reached.exists)
        finally:
            gate.unlink()

    def _addresses(self, service):
        return [f"127.0.0.1:{self.ports[name]}" for name, run in self.layout.items() if service in run]


def _held(call):
    folder = os.environ.get(_GATES)
    if held := bool(folder and call.isalpha() and os.path.exists(f"{folder}/{call}.gate")):  # noqa: PTH110
        Path(folder, f"{call}.reached").touch()
    return held


def _embedder(_name, settings):
    from tests.retrieval.harness import WordEmbedder

    class Embedder(WordEmbedder):
        def embed_query(self, text):
            while _held(text.split()[-1][:50]):
                time.sleep(0.02)
            return self._embed(text)

        embed_document = embed_query

    return Embedder()


def script_the_models():
    """Make this process's services use no model."""
    from selfrag.retrieval import embedder

    embedder.ModelEmbedder = _embedder
    if os.environ.get("SELFRAG_RETRIEVAL__QDRANT_URL") == QDRANT_IN_MEMORY:
        from selfrag.retrieval.index import qdrant
        from tests.retrieval.harness import SharedQdrant

        qdrant.connect = lambda _settings: SharedQdrant()
    for name, kind in (("generation", Generation), ("critique", Critique)):

        @asynccontextmanager
        async def open_service(_settings, kind=kind):
            yield kind(SCRIPT)

        sys.modules[f"selfrag.{name}.service"] = SimpleNamespace(open_service=open_service)


if __name__ == "__main__":
    from selfrag.frontends.cli import main

    script_the_models()
    main()
