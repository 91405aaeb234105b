"""Carries out the loop's actions for one request, and keeps the text that the loop never sees."""

import time
from collections.abc import Sequence

from selfrag.core.limits import QUESTION_CHARACTERS
from selfrag.core.reflections import Reflection
from selfrag.core.scores import support_score
from selfrag.gateway.peers import Peers, together
from selfrag.runtime.codec import decode
from selfrag.runtime.passages import Sentence
from selfrag.v1 import critique_pb2 as critique
from selfrag.v1 import generation_pb2 as generation
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.documents_pb2 import SEARCH_MODE_DENSE, SEARCH_MODE_HYBRID, SearchRequest
from selfrag.v1.gateway_pb2 import AnswerRequest
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.question_pb2 import Question
from selfrag.v1.reflection_pb2 import (
    GROUP_IS_OPEN,
    GROUP_IS_REL,
    GROUP_IS_SUP,
    GROUP_IS_USE,
    GROUP_RETRIEVE,
    Group,
)
from selfrag.v1.trace_pb2 import Action, Hit, Step


class Actions:
    def __init__(self, peers: Peers, request: AnswerRequest, policy: Policy) -> None:
        self._peers = peers
        self._request = request
        self._scope = request.scope
        self._policy = policy
        self._queries: dict[str, list[str]] = {}
        self.steps: list[Step] = []
        self.passages: dict[str, Passage] = {}
        self.written: dict[str, Step] = {}
        """The step that wrote each candidate."""

    async def perform(self, actions: Sequence[Action]) -> list[Step]:
        steps = await together(map(self._timed, actions))
        # Numbered only now, so that ids do not depend on which call came back first.
        for step in steps:
            if step.HasField("candidate"):
                step.candidate.id = f"c{len(self.written) + 1}"
                self.written[step.candidate.id] = step
        self.steps += steps
        return steps

    def judgments(self, candidate_id: str) -> list[Step]:
        kinds = (trace.ACTION_KIND_UTILITY, trace.ACTION_KIND_SUPPORT)
        return [s for s in self.steps if s.action.kind in kinds and s.action.candidate_id == candidate_id]

    async def _timed(self, action: Action) -> Step:
        handlers = {
            trace.ACTION_KIND_RETRIEVE: self._reflect,
            trace.ACTION_KIND_CLASSIFY: self._reflect,
            trace.ACTION_KIND_SEARCH: self._search,
            trace.ACTION_KIND_RELEVANCE: self._judge_relevance,
            trace.ACTION_KIND_GENERATE: self._generate,
            trace.ACTION_KIND_UTILITY: self._judge_utility,
            trace.ACTION_KIND_SUPPORT: self._judge_support,
        }
        started = time.perf_counter()
        step = await handlers[action.kind](action)
        step.action.CopyFrom(action)
        step.seconds = time.perf_counter() - started
        return step

    async def _reflect(self, action: Action) -> Step:
        if action.critic:
            asked = critique.JudgeRetrieveRequest(scope=self._scope, question=self._question(action))
            return Step(reflections=(await self._peers.critique.JudgeRetrieve(asked)).reflections)
        group = GROUP_RETRIEVE if action.kind == trace.ACTION_KIND_RETRIEVE else GROUP_IS_OPEN
        return await self._ask_generator(group, action, self._passages(action))

    async def _ask_generator(
        self, group: Group.ValueType, action: Action, passages: Sequence[Passage]
    ) -> Step:
        reply = await self._peers.generation.Reflect(
            generation.ReflectRequest(
                scope=self._scope,
                question=self._question(action),
                group=group,
                passages=passages,
                candidate=self.written[action.candidate_id].candidate if action.candidate_id else None,
                origins=self._origins(action),
            )
        )
        return _costed(Step(reflections=reply.reflections), reply.cost)

    async def _search(self, action: Action) -> Step:
        question = self._question(action)
        first = " ".join([question.text, *question.prefix[-1:]])[:QUESTION_CHARACTERS]
        queries, step = self._queries.setdefault(action.after, [first]), Step()
        if action.attempt:
            reply = await self._peers.generation.RewriteQuery(
                generation.RewriteQueryRequest(scope=self._scope, question=question, tried=queries)
            )
            queries.append(reply.query)
            _costed(step, reply.cost)
        step.query = queries[-1]
        request = SearchRequest(
            scope=self._scope,
            queries=[step.query],
            limit=action.limit,
            filter=self._request.filter,
            mode=SEARCH_MODE_DENSE if action.dense else SEARCH_MODE_HYBRID,
        )
        for passage in (await self._peers.retrieval.Search(request)).results[0].passages:
            self.passages[passage.id] = passage
            step.hits.append(hit(passage))
        return step

    async def _judge_relevance(self, action: Action) -> Step:
        passages = self._passages(action)
        if action.generator:
            step = Step()
            asked = await together(self._ask_generator(GROUP_IS_REL, action, [each]) for each in passages)
            for passage, part in zip(passages, asked, strict=True):
                step.hits.append(Hit(passage_id=passage.id, reflections=part.reflections))
                step.usage.input_tokens += part.usage.input_tokens
                step.usage.output_tokens += part.usage.output_tokens
                step.MergeFrom(Step(prompt_version=part.prompt_version, generator=part.generator))
            return step
        # Against the question, since a rewrite may have drifted from it.
        reply = await self._peers.critique.JudgeRelevance(
            critique.JudgeRelevanceRequest(scope=self._scope, query=self._request.question, passages=passages)
        )
        judged = zip(passages, reply.reflections, strict=True)
        return Step(
            hits=[Hit(passage_id=passage.id, reflections=[reflection]) for passage, reflection in judged]
        )

    async def _generate(self, action: Action) -> Step:
        question, passages = self._question(action), self._passages(action)
        before = self.written[action.candidate_id].candidate if action.candidate_id else trace.Candidate()
        earlier = before.draft or before.text
        if action.candidate_kind == trace.CANDIDATE_KIND_QUOTE:
            quote = await self._peers.critique.Quote(
                critique.QuoteRequest(
                    scope=self._scope, question=question, passage=passages[0], draft=earlier
                )
            )
            return (
                Step(candidate=quote.candidate, citations=[quote.citation])
                if quote.candidate.text
                else Step()
            )
        reply = await self._peers.generation.Generate(
            generation.GenerateRequest(
                scope=self._scope,
                question=question,
                passages=passages,
                max_new_tokens=self._policy.max_new_tokens,
                rejected=earlier,
                plain=action.candidate_kind == trace.CANDIDATE_KIND_PLAIN,
                continued=action.continued,
                origins=self._origins(action),
            )
        )
        candidate = reply.candidate if reply.candidate.text else None
        if candidate and candidate.fragment_words and self._policy.use_critics:
            await self._complete(candidate, question, passages)
        return _costed(Step(candidate=candidate, reflections=reply.reflections), reply.cost)

    async def _complete(
        self, candidate: trace.Candidate, question: Question, passages: list[Passage]
    ) -> None:
        """This comes before any judgment, so the words that are judged are the words that are returned."""
        draft = candidate.text
        reply = await self._peers.critique.Complete(
            critique.CompleteRequest(scope=self._scope, question=question, text=draft, passages=passages)
        )
        if reply.text != draft:
            candidate.draft, candidate.text, candidate.fragment_words = (
                draft,
                reply.text,
                len(reply.text.split()),
            )
            candidate.claim = candidate.claim.removesuffix(draft) + reply.text

    async def _judge_utility(self, action: Action) -> Step:
        if action.generator:
            return await self._ask_generator(GROUP_IS_USE, action, [])
        written = self.written[action.candidate_id]
        reply = await self._peers.critique.JudgeUtility(
            critique.JudgeUtilityRequest(
                scope=self._scope,
                question=self._question(action),
                text=written.candidate.text,
                passages=self._passages(written.action),
            )
        )
        return Step(reflections=reply.reflections)

    async def _judge_support(self, action: Action) -> Step:
        written = self.written[action.candidate_id]
        if action.generator:
            passages = self._passages(written.action)
            step = await self._ask_generator(GROUP_IS_SUP, action, passages)
            support = support_score(decode(Reflection, r) for r in (*written.reflections, *step.reflections))
            if support is not None and support >= self._policy.min_support:
                # The generator vouches for a passage as a whole, and names no sentence of it.
                step.citations.extend(Sentence(each, 0, each.text).cite() for each in passages)
            return step
        reply = await self._peers.critique.JudgeSupport(
            critique.JudgeSupportRequest(
                scope=self._scope,
                text=written.candidate.text,
                claim=written.candidate.claim,
                passages=self._passages(written.action),
            )
        )
        return Step(reflections=reply.reflections, citations=reply.citations)

    def _question(self, action: Action) -> Question:
        request, prefix = self._request, [step.candidate.text for step in self._earlier(action)]
        return Question(
            text=request.question, history=request.history, choices=request.choices, prefix=prefix
        )

    def _origins(self, action: Action) -> list[generation.Origin]:
        return [
            generation.Origin(
                passages=self._passages(step.action),
                continued=step.action.continued,
                reflection_tokens=step.candidate.reflection_tokens,
            )
            for step in self._earlier(action)
        ]

    def _earlier(self, action: Action) -> list[Step]:
        """The steps that wrote the answer so far."""
        if not action.after:
            return []
        last = self.written[action.after]
        return [*self._earlier(last.action), last]

    def _passages(self, action: Action) -> list[Passage]:
        return [self.passages[each] for each in action.passage_ids]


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


def _costed(step: Step, cost: generation.Cost) -> Step:
    step.usage.CopyFrom(cost.usage)
    step.prompt_version = cost.prompt_version
    step.generator.CopyFrom(cost.generator)
    return step
