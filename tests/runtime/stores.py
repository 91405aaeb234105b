"""A deployment with real stores and scripted models, which a test stops, damages and starts again."""

import json
from contextlib import contextmanager
from unittest.mock import patch

from selfrag import Client
from selfrag.app import doctor
from selfrag.runtime.settings import Settings
from selfrag.v1.documents_pb2 import DocumentInput
from tests.frontends.cli.process import selfrag
from tests.retrieval.harness import WordEmbedder
from tests.support.scripted import Doc, Line, Script, gateway_with_documents

QUESTION, ANSWER = "What is the limit?", "The limit is 500."


class Deployment:
    def __init__(self, folder, **options):
        self.folder, self.options = folder, options
        self.address = ""

    @property
    def settings(self):
        return Settings(data_dir=self.folder, **self.options)

    @contextmanager
    def running(self):
        script = Script(docs=[Doc("policy.md", [Line(ANSWER)], text=ANSWER), Doc("new.md", relevance=0.01)])
        with (
            gateway_with_documents(script, self.folder, WordEmbedder(), **self.options) as self.address,
            Client(self.address, timeout=120) as client,
        ):
            yield client

    def use(self, text=ANSWER, **scope):
        """Start, store a document, and stop."""
        with self.running() as client:
            [change] = client.scoped(**scope).upsert([DocumentInput(id="policy.md", text=text)])
            assert not change.error
        return self

    def command(self, *arguments):
        variables = {
            f"SELFRAG_{name.upper()}": json.dumps(value, default=str) if isinstance(value, dict) else value
            for name, value in self.options.items()
        }
        return selfrag(*arguments, SELFRAG_DATA_DIR=self.folder, **variables)

    def findings(self, check, server=None):
        """Run one of doctor's checks, since the others would load the models."""
        with patch.dict(doctor.CHECKS, {check: doctor.CHECKS[check]}, clear=True):
            return [(finding.status, finding.detail) for finding in doctor.diagnose(self.settings, server)]
