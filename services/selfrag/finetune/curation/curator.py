"""Handles one event of the audit stream. Handling it again, or out of order, changes nothing."""

from collections import Counter

from selfrag.client import Client
from selfrag.errors import (
    BrokenChainError,
    InvalidInputError,
    NotFoundError,
    SelfRagError,
)
from selfrag.finetune.curation.cases import Case, read_case
from selfrag.finetune.curation.labelling import make_example
from selfrag.finetune.curation.paragraphs import Paragraphs
from selfrag.finetune.curation.redaction import NameFinder, redactor
from selfrag.finetune.curation.repair import Repair
from selfrag.finetune.examples import TrainingExample, draw
from selfrag.finetune.store import Store
from selfrag.record.events import SOURCE_LABEL
from selfrag.runtime.settings import FinetuneSettings
from selfrag.v1.audit_pb2 import GetRequestResponse
from selfrag.v1.events_pb2 import Event

_TRIGGERS = ("result", "feedback", "review")


class Curator:
    def __init__(
        self,
        settings: FinetuneSettings,
        store: Store,
        client: Client,
        teacher: Client | None,
        names: NameFinder,
    ) -> None:
        self._settings = settings
        self._store = store
        self._client = client
        self._teacher = teacher
        self._names = names
        self.counts = Counter[str]()

    def handle(self, tenant: str, sequence: int, event: Event) -> None:
        """Every change that the event causes is committed by the time that this returns."""
        kind = event.WhichOneof("payload")
        if kind == "erasure":
            self.counts["erased"] += self._store.erase(tenant, event.erasure.request_ids)
        elif kind == "retention":
            # The log no longer knows whose requests these were, so a later erasure could not find them.
            self.counts["expired"] += self._store.expire(tenant, event.retention.through_sequence)
        elif (
            kind in _TRIGGERS
            and (kind != "result" or event.result.HasField("answer"))
            and not event.scope.purpose
            and not self._settings.excludes(tenant)
            and not self._store.is_handled(tenant, event.request_id, sequence)
        ):
            if kind != "result":
                # Withdraw the old example first: it may be wrong, and making a new one may fail.
                self._store.withdraw(tenant, event.request_id, sequence)
            self._curate(tenant, event.request_id)

    def _curate(self, tenant: str, request_id: str) -> None:
        client = _scoped_for_finetune(self._client, tenant)
        try:
            outline = client.audit.get_request(request_id, omit_text=True)
            case = self._case(outline)
            sampled = draw(f"supported {request_id}") < self._settings.supported_share
            wanted = case is not None and (case.flagged or (case.is_good and sampled))
            found = client.audit.get_request(request_id) if wanted else outline
        except NotFoundError:
            return  # Retention has removed it.
        case = self._case(found) if wanted else None
        example, repair_ids = self._make_example(tenant, case) if case else (None, [])
        sequence = max(
            (e.sequence for e in found.events if e.event.WhichOneof("payload") in _TRIGGERS), default=0
        )
        if self._store.save(tenant, request_id, sequence, example, repair_ids) and example:
            self.counts[example.good.origin if example.good else "unrepaired"] += 1

    def _case(self, found: GetRequestResponse) -> Case | None:
        events = [entry.event for entry in found.events]
        return None if found.summary.erased else read_case(events, self._settings.low_support)

    def _make_example(self, tenant: str, case: Case) -> tuple[TrainingExample | None, list[str]]:
        scope, labels = case.opening.scope, {SOURCE_LABEL: case.opening.request_id}
        client = _scoped_for_finetune(self._client, tenant).scoped(collection=scope.collection, labels=labels)
        teacher = self._teacher and _scoped_for_finetune(self._teacher, tenant).scoped(
            collection=scope.collection, labels=labels
        )
        paragraphs = Paragraphs(client)
        paragraphs.add_citations(case.answer)
        repair = Repair(case, client, teacher, paragraphs)
        try:
            # Every document that the request used must be unrestricted, or it could leak into a model.
            for attempt in (*case.released, *case.low):
                paragraphs.read(attempt.step.hits)
            paragraphs.read(case.consulted)
            example = make_example(case, repair.best(), paragraphs)
        except NotFoundError:
            self.counts["restricted"] += 1
            return None, repair.request_ids
        if not (example.good or example.faults):
            return None, repair.request_ids
        redact = redactor(example.texts(), [scope.end_user, scope.subject], self._names)
        return example.rewritten(redact), repair.request_ids


def is_poison(error: Exception) -> bool:
    """Whether the event itself is at fault, so that waiting and trying again cannot help."""
    passing = isinstance(error, SelfRagError) and type(error) is not SelfRagError
    return isinstance(error, InvalidInputError | BrokenChainError) or not passing


def _scoped_for_finetune(client: Client, tenant: str) -> Client:
    return client.scoped(
        tenant=tenant, end_user="finetune", subject="", groups=(), labels={}, purpose="PURPOSE_FINETUNE"
    )
