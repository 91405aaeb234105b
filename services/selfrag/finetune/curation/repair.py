"""Finds the answer to teach in place of a bad one. Where there is none, nothing is taught."""

from selfrag import limits
from selfrag.algorithm import tokens
from selfrag.client import Client
from selfrag.finetune.curation.cases import Case, is_sure, read_attempts, read_released
from selfrag.finetune.curation.paragraphs import Paragraphs
from selfrag.finetune.examples import Part
from selfrag.finetune.lessons import Good, Origin
from selfrag.text.words import words
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import AnswerResponse
from selfrag.v1.policy_pb2 import Policy

_WIDER = Policy(preset="strict", passages=12, max_candidates=6, max_query_rewrites=2)


class Repair:
    def __init__(self, case: Case, client: Client, teacher: Client | None, paragraphs: Paragraphs) -> None:
        self._case = case
        self._asked = case.opening.request.answer
        self._where = {condition.key: list(condition.values) for condition in self._asked.filter.conditions}
        self._client = client
        self._teacher = teacher
        self._paragraphs = paragraphs
        self.request_ids: list[str] = []
        """Of the calls that it made."""

    def best(self) -> Good | None:
        if words(self._case.review.correction):
            return self._corrected(self._case.review.correction[: limits.VERIFY_CHARACTERS])
        if self._case.sound:
            origin: Origin = "approved" if self._case.approved else "supported"
            return Good(self._paragraphs.supported(self._case.released), origin)
        return None if self._case.approved else self._regenerated()

    def _corrected(self, correction: str) -> Good | None:
        """The reviewer's words stand. The critic only finds their evidence, and says if it agrees."""
        checked = self._client.verify(correction, question=self._asked.question, where=self._where)
        self.request_ids.append(checked.request_id)
        hits = (
            self._case.released[0].step.hits
            if self._case.released
            else self._case.answer.abstention.nearest[:1]
        )
        at_hand = self._paragraphs.read(hits)
        parts = [
            Part(segment.text, self._paragraphs.read(segment.citations), support=tokens.FULLY_SUPPORTED)
            if segment.outcome == trace.OUTCOME_SUPPORTED
            else Part(segment.text, at_hand)
            for segment in checked.segments
        ]
        return Good(tuple(parts), "correction")

    def _regenerated(self) -> Good | None:
        answer = (self._teacher or self._client).answer(
            self._asked.question, policy=_WIDER, where=self._where, explain=True
        )
        self.request_ids.append(answer.request_id)
        if answer.outcome == trace.OUTCOME_ABSTAINED:
            return self._abstention(answer)
        steps = [entry.step for entry in answer.trace]
        released = read_released(read_attempts(steps), (entry.decision for entry in answer.trace))
        case = self._case
        bad = [*case.low, *(case.released if case.overruled or case.unhelpful else ())]
        repeated = any(
            _same(new.step.candidate.text, old.step.candidate.text) for new in released for old in bad
        )
        if repeated or not is_sure(answer):
            return None
        self._paragraphs.learn(citation for segment in answer.segments for citation in segment.citations)
        return Good(self._paragraphs.supported(released), "teacher" if self._teacher else "regenerated")

    def _abstention(self, wider: AnswerResponse) -> Good | None:
        """A candidate that the critics refused shows a weak model, and not that there is no answer."""
        nothing_written = not any(entry.step.candidate.id for entry in wider.trace)
        # Somebody who was unhappy with an abstention should not have it taught again.
        if not nothing_written or (not self._case.released and not self._case.low):
            return None
        misleading = (*self._case.low, *self._case.released)[0].step.hits
        # A passage that has since been deleted or replaced was not judged, and may well hold the answer.
        seen = {hit.passage_id for entry in wider.trace for hit in entry.step.hits}
        judged = misleading and all(hit.passage_id in seen for hit in misleading)
        paragraph = self._paragraphs.read(misleading if judged else wider.abstention.nearest[:1])
        return Good((Part("", paragraph, relevant=False),), "abstention") if paragraph else None


def _same(one: str, other: str) -> bool:
    """Whether either holds the other, as "300 euros" holds "300"."""
    first, second = (f" {' '.join(words(text))} " for text in (one, other))
    return first in second or second in first
