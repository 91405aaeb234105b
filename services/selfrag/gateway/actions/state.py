"""One request's text, which the loop never sees, and the steps and decisions so far."""

from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass

from selfrag.gateway.conversations import Conversation
from selfrag.gateway.peers import Peers
from selfrag.text.answers import repeats
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import AnswerRequest, AnswerResponse
from selfrag.v1.generation_pb2 import Cost, DraftResponse, Origin
from selfrag.v1.passage_pb2 import Citation, Passage
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.question_pb2 import Question
from selfrag.v1.trace_pb2 import Decision, Hit, Step


@dataclass(frozen=True)
class StandingReview:
    answer: AnswerResponse
    """An earlier answer to the question, with the `later_review` that corrects or rejects it."""
    match: float
    is_served: bool


class RequestState:
    def __init__(
        self, peers: Peers, request: AnswerRequest, policy: Policy, conversation: Conversation | None
    ) -> None:
        self.peers = peers
        self.request = request
        self.scope = request.scope
        self.policy = policy
        self.conversation = conversation
        self.history = conversation.history if conversation else list(request.history)
        self.questions = [Question(text=request.question)]
        """The standalone question and then its parts, each with the context that it is read with."""
        self.queries: dict[tuple[int, str], list[str]] = {}
        """The queries that were tried, by part and by the candidate that they follow."""
        self.draft: AsyncGenerator[DraftResponse] | None = None
        self.reviews: list[StandingReview] = []
        self.steps: list[Step] = []
        self.decisions: list[Decision] = []
        self.passages: dict[str, Passage] = {}
        self.written: dict[str, Step] = {}
        """The step that wrote each candidate, by the candidate's id."""

    async def aclose(self) -> None:
        """Stop the generator, if it is still drafting."""
        if self.draft:
            await self.draft.aclose()

    def add_step(self, step: Step) -> None:
        """Also give an id to its candidate, and to each sentence of a quote or a rationale."""
        self.steps.append(step)
        if step.HasField("candidate"):
            step.candidate.id = f"c{len(self.written) + 1}"
            self.written[step.candidate.id] = step
            if not self.corrected_answer():
                step.candidate.overruled = any(
                    repeats(step.candidate.text, one.answer) for one in self.reviews
                )
        for sentence in step.sentences:
            sentence.id = f"c{len(self.written) + 1}"
            self.written[sentence.id] = Step(
                action=step.action, candidate=sentence, citations=sentence.citations
            )

    def corrected_answer(self) -> AnswerResponse | None:
        """The earlier answer whose correction answers this request."""
        return next((review.answer for review in self.reviews if review.is_served), None)

    def add_passage(self, passage: Passage) -> Hit:
        self.passages[passage.id] = passage
        return as_hit(passage)

    def get_passages(self, ids: Iterable[str]) -> list[Passage]:
        return [self.passages[passage_id] for passage_id in ids]

    def judgments(self, candidate_id: str) -> list[Step]:
        kinds = (trace.ACTION_KIND_UTILITY, trace.ACTION_KIND_SUPPORT)
        return [s for s in self.steps if s.action.kind in kinds and s.action.candidate_id == candidate_id]

    def citations(self, candidate_id: str) -> list[Citation]:
        steps = [self.written[candidate_id], *self.judgments(candidate_id)]
        return [citation for step in steps for citation in step.citations]

    def question(self, part: int = 0, after: str = "") -> Question:
        """The standalone question. It has no history, so no earlier answer can be taken for evidence."""
        return Question(
            text=self.questions[part].text,
            context=self.questions[part].context,
            choices=self.request.choices,
            prefix=[step.candidate.text for step in self._answer_through(after)],
            instructions=self.request.instructions,
        )

    def question_with_history(self, part: int = 0, after: str = "") -> Question:
        """The question in the user's own words."""
        question = self.question(part, after)
        question.text = self.request.question
        question.history.extend(self.history)
        return question

    def origins(self, after: str) -> list[Origin]:
        """What each segment so far was written from, which a Self-RAG checkpoint needs in its prompt."""
        return [
            Origin(
                passages=self.get_passages(step.action.passage_ids),
                continued=step.action.continued,
                reflection_tokens=step.candidate.reflection_tokens,
            )
            for step in self._answer_through(after)
        ]

    def quote_citations(self, candidate_id: str) -> list[Citation]:
        """The citations of every section of the quote that a candidate belongs to."""
        quote = self.written[candidate_id].action if candidate_id else None
        return [
            citation for step in self.written.values() if step.action == quote for citation in step.citations
        ]

    def _answer_through(self, candidate_id: str) -> list[Step]:
        """The steps that wrote the answer, up to and including this candidate."""
        if not candidate_id:
            return []
        last = self.written[candidate_id]
        return [*self._answer_through(last.action.after), last]


def as_hit(passage: Passage) -> Hit:
    return Hit(
        passage_id=passage.id,
        document_id=passage.document_id,
        version=passage.version,
        start=passage.start,
        end=passage.end,
        score=passage.score,
        allowed_groups=passage.allowed_groups,
    )


def with_cost(step: Step, cost: Cost) -> Step:
    step.usage.CopyFrom(cost.usage)
    step.prompt_version = cost.prompt_version
    step.generator.CopyFrom(cost.generator)
    return step
