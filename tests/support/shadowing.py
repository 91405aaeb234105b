"""A gateway with a scripted generator in service, and another as its candidate."""

from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

from selfrag import Client
from selfrag.app.embedded import in_background
from selfrag.v1.events_pb2 import RequestFilter
from tests.audit.conftest import Deployment
from tests.support.scripted import (
    Doc,
    Line,
    Script,
    gateway_with_documents,
    scripted_gateway,
    scripted_server,
)
from tests.support.waiting import eventually

QUESTION, LIVE, CANDIDATE = "What is the limit?", "It is 500.", "Five hundred."


@dataclass
class Shadowed(Deployment):
    candidate: Script

    def write(self, live=LIVE, candidate=CANDIDATE):
        """Set what each generator writes. With None, it abstains."""
        lines = [Line(text) if text else Line("Made up.", support=0.01) for text in (live, candidate)]
        self.candidate.docs = [Doc("policy.md", lines[1:])]
        self.script.docs = [Doc("policy.md", lines[:1])]
        # The critics are shared, and know the candidate's line from a document that no search finds.
        self.script.docs.append(Doc("unfound.md", lines[1:], named="never asked"))

    def shadows(self):
        return list(self.audit.list_requests(RequestFilter(shadow=True)).requests)

    def shadow_of(self, answer):
        """Wait for an answer's shadow request to be on the record, and return its summary."""
        where = RequestFilter(request_id=f"{answer.request_id}shadow")
        return eventually(lambda: self.audit.list_requests(where).requests, 60)[0]


@contextmanager
def shadowed(folder, shadow=(), embedder=None, **options):
    """Every question is shadowed, unless `shadow` says otherwise. With an `embedder`, retrieval is real."""
    script, candidate = Script(), Script()
    with (
        patch("selfrag.gateway.shadow._PAUSE_SECONDS", 0.02),
        in_background(scripted_server(candidate)) as address,
    ):
        # A second place lets the next question's shadow start while the last one is still ending.
        options["shadow"] = {"address": address, "share": 1, "max_running": 2, **dict(shadow)}
        gateway = (
            gateway_with_documents(script, folder, embedder, **options)
            if embedder
            else scripted_gateway(script, folder, **options)
        )
        token = options.get("auth", {}).get("root_key")
        with gateway as public, Client(public, timeout=60, token=token) as client:
            deployment = Shadowed(script, client, public, folder, options, candidate)
            deployment.write()
            yield deployment
