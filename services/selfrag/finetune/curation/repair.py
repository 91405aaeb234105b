"""Finds a good answer to train on in place of a bad one, if there is any."""

from selfrag import limits
from selfrag.algorithm import tokens
from selfrag.client import Client
from selfrag.finetune.curation.cases import Case, is_sure, read_attempts, read_released
from selfrag.finetune.curation.paragraphs import Paragraphs
from selfrag.finetune.examples import GoodAnswer, Origin
from selfrag.finetune.layout import Part
from selfrag.text.words import words
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import AnswerResponse
from selfrag.v1.policy_pb2 import Policy

_WIDER = Policy(preset="strict", passages=12, max_candidates=6, max_query_rewrites=2)


class Repair:
    def __init__(self, case: Case, client: Client, teacher: Client | None, paragraphs: Paragraphs) -> None:
        self._case = case
        self._request = case.opening.request.answer
        self._where = self._request.filter
        self._client = client
        self._teacher = teacher
        self._paragraphs = paragraphs
        self.request_ids: list[str] = []
        """The ids of the gateway calls that the repair made."""

    def best(self) -> GoodAnswer | None:
        if words(self._case.review.correction):
            return self._corrected(self._case.review.correction[: limits.VERIFY_CHARACTERS])
        if self._case.is_good:
            origin: Origin = "approved" if self._case.approved else "supported"
            return GoodAnswer(self._paragraphs.supported(self._case.released), origin)
        return None if self._case.approved else self._regenerated()

    def _corrected(self, correction: str) -> GoodAnswer | None:
        """Keep the reviewer's words. The critic only finds their evidence and labels their support."""
        checked = self._client.verify(correction, question=self._request.question, where=self._where)
        self.request_ids.append(checked.request_id)
        hits = (
            self._case.released[0].step.hits
            if self._case.released
            else self._case.answer.abstention.nearest[:1]
        )
        fallback = self._paragraphs.read(hits)
        parts = [
            Part(segment.text, self._paragraphs.read(segment.citations), support=tokens.FULLY_SUPPORTED)
            if segment.outcome == trace.OUTCOME_SUPPORTED
            else Part(segment.text, fallback)
            for segment in checked.segments
        ]
        return GoodAnswer(tuple(parts), "correction")

    def _regenerated(self) -> GoodAnswer | None:
        answer = (self._teacher or self._client).answer(
            self._request.question, policy=_WIDER, where=self._where, explain=True
        )
        self.request_ids.append(answer.request_id)
        if answer.outcome == trace.OUTCOME_ABSTAINED:
            return self._abstention(answer)
        steps = [entry.step for entry in answer.trace]
        released = read_released(read_attempts(steps), (entry.decision for entry in answer.trace))
        case = self._case
        bad = [*case.low, *(case.released if case.overruled or case.unhelpful else ())]
        repeated = any(
            _either_contains(new.step.candidate.text, old.step.candidate.text)
            for new in released
            for old in bad
        )
        if repeated or not is_sure(answer):
            return None
        self._paragraphs.add_citations(answer)
        return GoodAnswer(self._paragraphs.supported(released), "teacher" if self._teacher else "regenerated")

    def _abstention(self, wider: AnswerResponse) -> GoodAnswer | None:
        """Abstain only if nothing was written. A rejected candidate may just come from a weak model."""
        nothing_written = not any(entry.step.candidate.id for entry in wider.trace)
        # If the first answer was itself an abstention that somebody disliked, do not train on another.
        if not nothing_written or (not self._case.released and not self._case.low):
            return None
        misleading = (*self._case.low, *self._case.released)[0].step.hits
        # A passage that has since been deleted or replaced was not judged, and may well hold the answer.
        seen = {hit.passage_id for entry in wider.trace for hit in entry.step.hits}
        judged = misleading and all(hit.passage_id in seen for hit in misleading)
        paragraph = self._paragraphs.read(misleading if judged else wider.abstention.nearest[:1])
        return GoodAnswer((Part("", paragraph, relevant=False),), "abstention") if paragraph else None


def _either_contains(one: str, other: str) -> bool:
    """Whether either text contains the other's words, as "300 euros" contains "300"."""
    first, second = (f" {' '.join(words(text))} " for text in (one, other))
    return first in second or second in first
