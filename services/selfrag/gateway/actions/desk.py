"""One request's text, which the loop never sees, and the steps that have been taken."""

from collections.abc import AsyncGenerator, Iterable

from selfrag.core.reflections import Reflection
from selfrag.core.scores import support_score
from selfrag.gateway.conversations import Conversation
from selfrag.gateway.peers import Peers
from selfrag.runtime.codec import decode
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import AnswerRequest
from selfrag.v1.generation_pb2 import Cost, DraftResponse, Origin
from selfrag.v1.passage_pb2 import Citation, Passage
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.question_pb2 import Question
from selfrag.v1.trace_pb2 import Action, Hit, Step


class Desk:
    def __init__(
        self, peers: Peers, request: AnswerRequest, policy: Policy, conversation: Conversation | None
    ) -> None:
        self.peers = peers
        self.request = request
        self.scope = request.scope
        self.policy = policy
        self.conversation = conversation
        self.history = conversation.history if conversation else list(request.history)
        self.asked = [Question(text=request.question)]
        """The question as it stands alone, and then its parts, each with the context that it is read with."""
        self.queries: dict[tuple[int, str], list[str]] = {}
        """Those tried for each part, for the segment after each candidate."""
        self.draft: AsyncGenerator[DraftResponse] | None = None
        self.steps: list[Step] = []
        self.passages: dict[str, Passage] = {}
        self.written: dict[str, Step] = {}
        """The step that wrote each candidate."""

    async def aclose(self) -> None:
        """Stop the generator, if it is still drafting."""
        if self.draft:
            await self.draft.aclose()

    def file(self, step: Step) -> None:
        self.steps.append(step)
        if step.HasField("candidate"):
            step.candidate.id = f"c{len(self.written) + 1}"
            self.written[step.candidate.id] = step
        for sentence in step.sentences:
            sentence.id = f"c{len(self.written) + 1}"
            self.written[sentence.id] = Step(
                action=step.action, candidate=sentence, citations=sentence.citations
            )

    def judgments(self, candidate_id: str) -> list[Step]:
        kinds = (trace.ACTION_KIND_UTILITY, trace.ACTION_KIND_SUPPORT)
        return [s for s in self.steps if s.action.kind in kinds and s.action.candidate_id == candidate_id]

    def question(self, action: Action) -> Question:
        """The question as it stands alone. Earlier answers stay out, so that none passes for evidence."""
        prefix = [step.candidate.text for step in self._earlier(action)]
        asked = self.asked[action.part]
        return Question(
            text=asked.text,
            context=asked.context,
            choices=self.request.choices,
            prefix=prefix,
            instructions=self.request.instructions,
        )

    def as_asked(self, action: Action) -> Question:
        question = self.question(action)
        question.text = self.request.question
        question.history.extend(self.history)
        return question

    def origins(self, action: Action) -> list[Origin]:
        return [
            Origin(
                passages=self.passages_of(step.action),
                continued=step.action.continued,
                reflection_tokens=step.candidate.reflection_tokens,
            )
            for step in self._earlier(action)
        ]

    def passages_of(self, action: Action) -> list[Passage]:
        return [self.passages[each] for each in action.passage_ids]

    def quoted_in(self, candidate_id: str) -> list[Citation]:
        """The sources of every section of the quote that a candidate belongs to."""
        quote = self.written[candidate_id].action if candidate_id else None
        return [
            citation for step in self.written.values() if step.action == quote for citation in step.citations
        ]

    def keep(self, passage: Passage) -> Hit:
        self.passages[passage.id] = passage
        return hit(passage)

    def _earlier(self, action: Action) -> list[Step]:
        """The steps that wrote the answer so far."""
        if not action.after:
            return []
        last = self.written[action.after]
        return [*self._earlier(last.action), last]


def hit(passage: Passage) -> Hit:
    return Hit(
        passage_id=passage.id,
        document_id=passage.document_id,
        version=passage.version,
        start=passage.start,
        end=passage.end,
        score=passage.score,
        allowed_groups=passage.allowed_groups,
    )


def support_in(steps: Iterable[Step]) -> float | None:
    return support_score(decode(Reflection, each) for step in steps for each in step.reflections)


def costed(step: Step, cost: Cost) -> Step:
    step.usage.CopyFrom(cost.usage)
    step.prompt_version = cost.prompt_version
    step.generator.CopyFrom(cost.generator)
    return step
