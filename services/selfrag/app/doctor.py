"""Checks a deployment's models, stores and servers, and says what to change.

A check takes the deployment and yields findings. An error that it raises is reported as a problem,
and the other checks still run. To add one, put it in CHECKS.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from grpc_health.v1 import health_pb2, health_pb2_grpc

from selfrag.algorithm.policy_overrides import parse_policy, resolve_policy
from selfrag.algorithm.tokens import MARKERS
from selfrag.app.embedded import local_gateway
from selfrag.client import Client
from selfrag.client.connection import Connection
from selfrag.client.credentials import credentials
from selfrag.errors import NotFoundError, SelfRagError
from selfrag.record.losses import noting_losses
from selfrag.record.proof import verify_export
from selfrag.record.signatures import from_pem
from selfrag.runtime.disk import HEALTH_NAME, Disk, Use
from selfrag.runtime.settings import Settings
from selfrag.v1.generation_pb2 import GenerateRequest
from selfrag.v1.policy_pb2 import RETRIEVAL_MODE_NEVER, Policy
from selfrag.v1.question_pb2 import Question
from selfrag.v1.trace_pb2 import Generator

Status = Literal["ok", "warning", "problem"]
Findings = Iterator[tuple[Status, str]]

_LIMIT_FLAGS = {"tgi": "--max-top-n-tokens 20", "vllm": "--max-logprobs 20"}
# Room for three passages, a question and a segment.
_SMALL_WINDOW = 1024
_TEST_PROMPT, _REPLY_TOKENS = "Name a colour.", 16
_EVENTS_CHECKED = 1000
_SIX_MONTHS = 183
_RELAY_POLLS = 20
# A first call in this process may have to fetch the models.
_LOCAL_TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    detail: str


@dataclass
class Deployment:
    settings: Settings
    server: str | None
    """A gateway's address. If it is set, checks go through it, and the local settings do not describe it."""
    tenant: str
    resources: ExitStack

    @cached_property
    def client(self) -> Client:
        address = self.server or self.resources.enter_context(local_gateway(self.settings))
        timeout = self.settings.timeout_seconds if self.server else _LOCAL_TIMEOUT_SECONDS
        client = Client(
            address,
            timeout=timeout,
            tenant=self.tenant,
            labels={"source": "doctor"},
            **credentials(self.settings, remote=bool(self.server)),
        )
        return self.resources.enter_context(client)


def diagnose(settings: Settings, server: str | None = None, tenant: str = "") -> Iterator[Finding]:
    with ExitStack() as resources:
        deployment = Deployment(settings, server, tenant, resources)
        for name, check in CHECKS.items():
            try:
                yield from (Finding(name, *finding) for finding in check(deployment))
            except SelfRagError as error:
                yield Finding(name, "problem", str(error))


def check_generator(deployment: Deployment) -> Findings:
    if deployment.server:
        no_retrieval = Policy(
            retrieval_mode=RETRIEVAL_MODE_NEVER,
            max_new_tokens=_REPLY_TOKENS,
            max_draft_tokens=_REPLY_TOKENS,
            max_segments=1,
        )
        answer = deployment.client.answer(_TEST_PROMPT, policy=no_retrieval, explain=True)
        generator = next(entry.step.generator for entry in answer.trace if entry.step.HasField("generator"))
        policy, replies = answer.policy, any(entry.step.candidate.text for entry in answer.trace)
    else:
        generator, replies = asyncio.run(_describe_generator(deployment.settings))
        policy = resolve_policy(Policy(), parse_policy(deployment.settings.policy))
    reflection = "native" if generator.native else "prompted" if generator.top_logprobs else "no"
    yield (
        "ok",
        f"{generator.model} on {generator.backend}: {reflection} reflection, "
        f"{generator.top_logprobs} log-probabilities a position, a window of {generator.window} tokens",
    )
    if not replies:
        yield (
            "problem",
            "the model's reply is empty, or is all reasoning; turn its thinking off, or use another",
        )
    yield from _advice(generator, policy)


def _advice(generator: Generator, policy: Policy) -> Findings:
    if generator.top_logprobs < len(MARKERS):
        flag = _LIMIT_FLAGS.get(generator.backend, "log-probabilities on, if it has them")
        effect = "approximate" if generator.top_logprobs else "absent"
        yield (
            # With the critics on, a prompted model's judgments are only a second opinion.
            "warning" if policy.use_critics and not generator.native else "problem",
            f"the server gives {generator.top_logprobs} log-probabilities a position, so the generator's "
            f"judgments are {effect}; start it with {flag}, "
            "and keep SELFRAG_GENERATION__TOP_LOGPROBS at 20 or more",
        )
    if generator.window < _SMALL_WINDOW:
        yield "warning", f"passages will be cut to fit; give the model a window of {_SMALL_WINDOW} or more"
    if generator.model.endswith("@unknown"):
        yield "warning", "the record cannot name the model's revision; set SELFRAG_GENERATION__REVISION"


async def _describe_generator(settings: Settings) -> tuple[Generator, bool]:
    """Return the generator's description, and whether it replied with any text."""
    from selfrag.generation.service import open_service

    context: Any = None
    async with open_service(settings) as servicer:
        await servicer.warm()
        request = GenerateRequest(
            question=Question(text=_TEST_PROMPT), max_new_tokens=_REPLY_TOKENS, plain=True
        )
        reply = await servicer.Generate(request, context)
        return reply.cost.generator, bool(reply.candidate.text)


def check_critics(deployment: Deployment) -> Findings:
    if not deployment.server:
        asyncio.run(_load_critics(deployment.settings))
    true, false = (
        deployment.client.verify(f"The fee is {fee} euros.", "The fee is 5 euros.") for fee in (5, 90)
    )
    if true.supported and not false.supported:
        yield "ok", "the support critic tells a true claim from a false one"
    else:
        yield (
            "problem",
            f"a true claim scores {true.support:.2f} and a false one {false.support:.2f}; "
            "check SELFRAG_CRITIQUE__SUPPORT_MODEL and the policy's support_threshold",
        )


async def _load_critics(settings: Settings) -> None:
    from selfrag.critique.service import open_service

    async with open_service(settings) as servicer:
        await servicer.warm()


def check_documents(deployment: Deployment) -> Findings:
    """A search uses the database, the embedder and the index, so it shows whether they match."""
    collections = [collection for collection in deployment.client.list_collections() if collection.documents]
    if not collections:
        yield "warning", "there are no documents; add some with `selfrag ingest`"
    for collection in collections:
        try:
            deployment.client.scoped(collection=collection.name).search("test", limit=1)
        except SelfRagError as error:
            yield "problem", f"collection {collection.name}: {error}"
        else:
            contents = f"{collection.documents} documents, embedded by {collection.embedder}"
            yield "ok", f"collection {collection.name}: {contents}"


def check_audit(deployment: Deployment) -> Findings:
    audit = deployment.client.audit
    status = audit.status()
    lines = audit.export(omit_text=True, from_sequence=status.head.sequence - _EVENTS_CHECKED + 1)
    losses: list[str] = []
    proof = verify_export(noting_losses(lines, losses), from_pem(status.public_keys))
    yield "ok", f"events {proof.first_sequence} to {proof.last_sequence} match the signed head"
    yield from (("warning", loss) for loss in losses)
    if 0 < status.retention_days < _SIX_MONTHS:
        yield "warning", "events are kept for under six months; see SELFRAG_AUDIT__RETENTION_DAYS"
    if status.HasField("published_sequence"):
        for _ in range(_RELAY_POLLS):
            if (published := audit.status().published_sequence) >= status.head.sequence:
                yield "ok", "Kafka has acknowledged every event"
                return
            time.sleep(0.5)
        behind = status.head.sequence - published
        yield (
            "problem",
            f"Kafka is {behind} events behind; check SELFRAG_KAFKA__BROKERS and the audit service's log",
        )


def check_disk(deployment: Deployment) -> Findings:
    settings = deployment.settings
    if deployment.server:
        ca_file = credentials(settings, remote=True).get("ca_file")
        connection = Connection(deployment.server, settings.timeout_seconds, ca_file)
        # A gateway whose process holds no store does not know the name.
        with connection.channel as channel, suppress(NotFoundError):
            request = health_pb2.HealthCheckRequest(service=HEALTH_NAME)
            health: Any = health_pb2_grpc.HealthStub(channel)
            reply = connection.call(health.Check, request)
            if reply.status == reply.SERVING:
                yield "ok", "the server's disk has room for documents"
            else:
                yield "problem", "the server's disk is nearly full, so it refuses documents; free some space"
    elif not (settings.database_url and settings.retrieval.qdrant_url):
        disk = Disk(settings)
        if fault := disk.fault(Use.RECORD) or disk.fault(Use.DOCUMENTS):
            yield "problem", fault
        else:
            status: Status = "ok" if disk.free() >= 2 * disk.reserve else "warning"
            yield (
                status,
                f"{disk.free() >> 20:,} MB are free, and documents are refused below {disk.reserve >> 20} MB",
            )


CHECKS: dict[str, Callable[[Deployment], Findings]] = {
    "generator": check_generator,
    "critics": check_critics,
    "documents": check_documents,
    "audit": check_audit,
    "disk": check_disk,
}
