"""Native reflection: a Self-RAG checkpoint writes a segment and judges it in the same pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from selfrag.algorithm import tokens
from selfrag.algorithm.native_format import Layout
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.tokens import Group
from selfrag.generation import budget, native_prompts
from selfrag.generation.engine import Completion, Token
from selfrag.generation.native_output import interpret, judged, read
from selfrag.generation.writer import Writer, Written
from selfrag.text.passages import with_heading
from selfrag.v1.generation_pb2 import GenerateRequest, ReflectRequest
from selfrag.v1.question_pb2 import Turn


class NativeWriter(Writer):
    prompt_version = native_prompts.VERSION

    async def reflect(self, group: Group, request: ReflectRequest) -> list[Reflection]:
        # IsRel, IsSup and IsUse come with a candidate or not at all, and IsOpen has no tokens.
        if group is not Group.RETRIEVE or not self.description.top_logprobs:
            return []
        build = partial(native_prompts.segment, request.question, request.origins, None)
        earlier = native_prompts.paragraphs(request.origins)
        completion = await self._complete(build, request.question.history, earlier, 1)
        return judged({group: completion.first}, self.description)

    async def write(self, request: GenerateRequest) -> Written:
        # The layout cannot say which answer was rejected, so a second try would give the same words.
        if request.rejected:
            return Written(None)
        question, markers = request.question, self.description.markers
        passages = [with_heading(passage) for passage in request.passages]
        opening = tokens.CONTINUE if request.continued else tokens.RETRIEVAL
        opening = opening if passages else tokens.NO_RETRIEVAL
        new = [native_prompts.paragraph(request.passages)] if opening == tokens.RETRIEVAL else []
        completion = await self._complete(
            partial(native_prompts.segment, question, request.origins, opening),
            question.history,
            new + native_prompts.paragraphs(request.origins),
            request.max_new_tokens,
            self._is_whole,
        )
        segment = read(completion.tokens, markers)
        candidate, positions = interpret(segment, question, passages, markers, ended=completion.ended)
        reflections = judged({Group.IS_REL: completion.first} if new else {}, self.description)
        return Written(
            candidate and await self._finish(candidate, question, grounded=bool(passages)),
            reflections + judged(positions, self.description),
        )

    async def _ask(
        self, build: budget.Build, history: Sequence[Turn], passages: Sequence[str], max_new_tokens: int
    ) -> Completion:
        def laid_out(turns: Sequence[Turn], texts: Sequence[str]) -> Layout:
            return native_prompts.instruction(build(turns, texts))

        completion = await self._complete(laid_out, history, passages, max_new_tokens, self._is_whole)
        return replace(completion, tokens=tuple(read(completion.tokens, self.description.markers).words))

    def _is_whole(self, so_far: Sequence[Token]) -> bool:
        return read(so_far, self.description.markers).whole
