"""What native and prompted reflection share: budgeted calls, their cost, query rewrites and claims."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from selfrag.core.reflections import Reflection
from selfrag.core.scores import sequence_score
from selfrag.core.tokens import Group
from selfrag.generation import budget, prompts
from selfrag.generation.claims import make_claim, with_question
from selfrag.generation.engine import UNKNOWN, Chat, Completion, Description, Engine, Until, logprobs_of
from selfrag.generation.segments import as_in_source
from selfrag.runtime.passages import headed
from selfrag.v1.generation_pb2 import GenerateRequest, ReflectRequest
from selfrag.v1.question_pb2 import Question, Turn
from selfrag.v1.trace_pb2 import Candidate, Usage

_QUERY_TOKENS = 48
_REFERENT_TOKENS = 12


@dataclass(frozen=True)
class Written:
    candidate: Candidate | None
    reflections: Sequence[Reflection] = ()


class Writer(ABC):
    """Serves one call, and counts what it cost."""

    prompt_version: ClassVar[str]

    def __init__(self, engine: Engine, description: Description) -> None:
        self._engine = engine
        self.description = description
        self.usage = Usage()

    @abstractmethod
    async def reflect(self, group: Group, request: ReflectRequest) -> list[Reflection]: ...

    @abstractmethod
    async def write(self, request: GenerateRequest) -> Written: ...

    async def write_plainly(self, request: GenerateRequest) -> Written:
        question, passages = request.question, [headed(each) for each in request.passages]
        if question.choices:
            return await self.write(request)
        completion = await self._ask(
            partial(prompts.plain, question), question.history, passages, request.max_new_tokens
        )
        text = as_in_source(completion.text.strip(), passages)
        candidate = Candidate(text=text, sequence=sequence_score(logprobs_of(completion.tokens)), final=True)
        return Written(await self._finish(candidate, question, grounded=False))

    async def rewrite_query(self, question: Question, tried: Sequence[str]) -> str:
        completion = await self._ask(
            lambda history, _: prompts.rewrite(question, history, tried), question.history, (), _QUERY_TOKENS
        )
        return completion.text.replace(UNKNOWN, "").strip().partition("\n")[0] or question.text

    async def claim(self, question: str, earlier: Sequence[str], sentence: str) -> str:
        async def resolve(before: str, sentence: str, pronoun: str) -> str:
            def build(_history: Sequence[Turn], texts: Sequence[str]) -> Chat:
                return prompts.referent(before, texts[0], pronoun)

            return (await self._ask(build, (), [sentence], _REFERENT_TOKENS)).text

        return await make_claim(question, earlier, sentence, resolve)

    async def _finish(self, candidate: Candidate, question: Question, *, grounded: bool) -> Candidate:
        """Add the writer's name and, where a critic may want one, the claim."""
        candidate.model = self.description.model
        if question.choices:
            candidate.claim = with_question(question.text, candidate.text)
        elif grounded:
            candidate.claim = await self.claim(question.text, question.prefix, candidate.text)
            if not question.prefix and candidate.claim != candidate.text:
                candidate.fragment_words = len(candidate.text.split())
        return candidate

    async def _ask(
        self, build: budget.Build, history: Sequence[Turn], passages: Sequence[str], max_new_tokens: int
    ) -> Completion:
        """Complete a chat prompt for its text alone."""
        return await self._complete(build, history, passages, max_new_tokens)

    async def _complete(
        self,
        build: budget.Build,
        history: Sequence[Turn],
        passages: Sequence[str],
        max_new_tokens: int,
        until: Until | None = None,
    ) -> Completion:
        prompt, allowed = await budget.fit(self._engine, build, history, passages, max_new_tokens)
        completion = await self._engine.complete(prompt, allowed, until)
        self.usage.input_tokens += completion.input_tokens
        self.usage.output_tokens += len(completion.tokens)
        return completion
