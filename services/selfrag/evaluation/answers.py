"""Gets and grades answers, and replays them under other policies without calling a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from selfrag.algorithm.codec import decode, encode
from selfrag.algorithm.loop import select
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.steps import Outcome, Step
from selfrag.client import Client, Where
from selfrag.errors import InvalidInputError, PreconditionError
from selfrag.evaluation.question_files import LabelledQuestion
from selfrag.text.answers import join_segments
from selfrag.v1 import policy_pb2
from selfrag.v1.gateway_pb2 import AnswerResponse
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED


class Grade(StrEnum):
    RIGHT = auto()
    WRONG = auto()
    ABSTAINED = auto()


def grade(pair: LabelledQuestion, text: str | None) -> Grade:
    """Grade an answer. None is an abstention, which is never counted as wrong."""
    if text is None:
        return Grade.ABSTAINED
    return Grade.RIGHT if pair.is_answered_by(text) else Grade.WRONG


def answer_text(answer: AnswerResponse) -> str | None:
    """Return the text to grade, or None for an abstention.

    Notices of gaps are left out, because one of them repeats the question's own words.
    """
    return None if answer.outcome == OUTCOME_ABSTAINED else join_segments(answer.segments)


class EvaluationClient:
    """Its calls are audited, but are left out of fine-tuning, the review queue and the statistics."""

    def __init__(
        self, client: Client, policy: policy_pb2.Policy, where: Where, first: LabelledQuestion
    ) -> None:
        self._client = client.scoped(purpose="PURPOSE_EVALUATION")
        self._where = where
        if not self.documents(first, 1):
            raise PreconditionError(
                "there are no documents to answer from; ingest some, or check the collection, "
                "the filter and your groups"
            )
        # This first answer also loads the models, so that loading does not count as latency.
        answer = self._client.answer(first.question, policy=policy, where=where)
        self.policy = decode(Policy, answer.policy)
        """The policy in effect."""

    def ask(self, pair: LabelledQuestion, policy: Policy, *, plain: bool = False) -> AnswerResponse:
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

    def documents(self, pair: LabelledQuestion, limit: int, *, dense: bool = False) -> list[str]:
        passages = self._client.search(pair.question, limit=limit, where=self._where, dense=dense)
        return [passage.document_id for passage in passages]


@dataclass(frozen=True)
class Recording:
    """The steps that the models ran for one question, from which the loop can be replayed."""

    pair: LabelledQuestion
    steps: Sequence[Step]
    texts: Mapping[str, str]
    """The text of each candidate and of each section of a quote, by id."""

    @classmethod
    def of(cls, pair: LabelledQuestion, answer: AnswerResponse) -> "Recording":
        steps = [entry.step for entry in answer.trace if entry.HasField("step")]
        texts = {
            candidate.id: candidate.text for step in steps for candidate in (step.candidate, *step.sentences)
        }
        return cls(pair, [decode(Step, step) for step in steps], texts)

    def grade_under(self, policy: Policy) -> Grade | None:
        """Replay the loop under a policy. Return None if that needs a step that was not recorded."""
        # A conflict is added after the answer that is graded, so it is not worth asking again for.
        policy = replace(policy, conflict_threshold=1)
        selection = select(policy, self.steps, multiple_choice=bool(self.pair.choices))
        if selection.verdict is None:
            return None
        if selection.verdict.outcome is Outcome.ABSTAINED:
            return Grade.ABSTAINED
        return grade(self.pair, " ".join(self.texts[release.candidate_id] for release in selection.released))
