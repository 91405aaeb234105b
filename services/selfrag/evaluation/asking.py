"""Asks the gateway a question, and decides it again under other policies with no model."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from selfrag.algorithm.codec import decode, encode
from selfrag.algorithm.loop import select
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.steps import Outcome, Step
from selfrag.client import Client, Where
from selfrag.errors import InvalidInputError, PreconditionError
from selfrag.evaluation.question_files import Pair
from selfrag.text.answers import joined
from selfrag.v1 import policy_pb2
from selfrag.v1.gateway_pb2 import AnswerResponse
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED

logger = logging.getLogger(__name__)

_PROGRESS_SECONDS = 15


class Grade(StrEnum):
    RIGHT = auto()
    WRONG = auto()
    ABSTAINED = auto()


def grade(pair: Pair, text: str | None) -> Grade:
    """No text is an abstention, which is never wrong."""
    if text is None:
        return Grade.ABSTAINED
    return Grade.RIGHT if pair.is_answered_by(text) else Grade.WRONG


def said(answer: AnswerResponse) -> str | None:
    """The notices of gaps are left out, since one repeats the question's own words."""
    return None if answer.outcome == OUTCOME_ABSTAINED else joined(answer.segments)


class Asker:
    """Its traffic is on the record, but is never learnt from, queued for review or counted."""

    def __init__(self, client: Client, policy: policy_pb2.Policy, where: Where, first: Pair) -> None:
        self._client = client.scoped(purpose="PURPOSE_EVALUATION")
        self._where = where
        if not self.documents(first, 1):
            raise PreconditionError(
                "there are no documents to answer from; ingest some, or check the collection, "
                "the filter and your groups"
            )
        # This also loads the models, which is no part of their latency.
        answer = self._client.answer(first.question, policy=policy, where=where)
        self.policy = decode(Policy, answer.policy)
        """The policy in effect."""

    def ask(self, pair: Pair, policy: Policy, *, plain: bool = False) -> AnswerResponse:
        try:
            return self._client.answer(
                pair.question,
                history=pair.history,
                choices=pair.choices,
                policy=encode(policy_pb2.Policy, policy),
                where=self._where,
                plain=plain,
                explain=True,
            )
        except InvalidInputError as error:
            raise InvalidInputError(f"the question {pair.id[:80]!r}: {error}") from None

    def documents(self, pair: Pair, limit: int, *, dense: bool = False) -> list[str]:
        passages = self._client.search(pair.question, limit=limit, where=self._where, dense=dense)
        return [passage.document_id for passage in passages]


@dataclass(frozen=True)
class Recording:
    """What the models made of one question."""

    pair: Pair
    steps: Sequence[Step]
    texts: Mapping[str, str]
    """Of each candidate, and of each section of a quote."""

    @classmethod
    def of(cls, pair: Pair, answer: AnswerResponse) -> "Recording":
        steps = [entry.step for entry in answer.trace if entry.HasField("step")]
        texts = {each.id: each.text for step in steps for each in (step.candidate, *step.sentences)}
        return cls(pair, [decode(Step, step) for step in steps], texts)

    def grade_under(self, policy: Policy) -> Grade | None:
        """None means that this policy asks for work that was not done."""
        selection = select(policy, self.steps, multiple_choice=bool(self.pair.choices))
        if selection.verdict is None:
            return None
        if selection.verdict.outcome is Outcome.ABSTAINED:
            return Grade.ABSTAINED
        return grade(self.pair, " ".join(self.texts[each.candidate_id] for each in selection.released))


def with_progress(pairs: Sequence[Pair], verb: str) -> Iterator[Pair]:
    told = time.monotonic()
    for done, pair in enumerate(pairs):
        if time.monotonic() - told > _PROGRESS_SECONDS:
            logger.info("%s %d of %d questions", verb, done, len(pairs))
            told = time.monotonic()
        yield pair
