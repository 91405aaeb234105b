"""Native reflection: a Self-RAG checkpoint writes a segment and judges it in the same pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from selfrag.algorithm import tokens
from selfrag.algorithm.native_format import Layout
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.scores import sequence_score
from selfrag.algorithm.tokens import Group
from selfrag.generation import budget, native_prompts
from selfrag.generation.engine import Completion, Token, logprobs_of, text_of
from selfrag.generation.native_output import ParsedSegment, distribution, read
from selfrag.generation.segments import as_in_source, named_choice, whole_sentences
from selfrag.generation.writer import Writer, Written
from selfrag.text.passages import with_heading
from selfrag.text.words import words
from selfrag.v1.generation_pb2 import GenerateRequest, ReflectRequest
from selfrag.v1.question_pb2 import Turn
from selfrag.v1.trace_pb2 import Candidate


class NativeWriter(Writer):
    prompt_version = native_prompts.VERSION

    async def reflect(self, group: Group, request: ReflectRequest) -> list[Reflection]:
        # IsRel, IsSup and IsUse come with a candidate or not at all, and IsOpen has no tokens.
        if group is not Group.RETRIEVE or not self.description.top_logprobs:
            return []
        build = partial(native_prompts.segment, request.question, request.origins, None)
        earlier = native_prompts.paragraphs(request.origins)
        completion = await self._complete(build, request.question.history, earlier, 1)
        return self._judged({group: completion.first})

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
        text, final = text_of(segment.words).strip(), segment.following is None or bool(question.choices)
        if not (segment.whole or completion.ended or question.choices):
            # The token limit cut it short. Without a whole sentence to go on from, the answer ends.
            whole = text if Group.IS_SUP in segment.judgments else whole_sentences(text)
            text, final = whole or text, not whole
        reflections = self._judged(_positions(segment, completion, after_paragraph=bool(new), final=final))

        choice = named_choice(text, question.choices)
        if (question.choices and choice is None) or words(text) in [[], *map(words, question.prefix)]:
            return Written(None, reflections)
        candidate = Candidate(
            text=as_in_source(text, passages) if choice is None else question.choices[choice],
            sequence=sequence_score(logprobs_of(segment.tokens)),
            final=final,
            choice=choice,
            reflection_tokens=[markers[token.id or -1] for token in segment.judgments.values()],
        )
        return Written(await self._finish(candidate, question, grounded=bool(passages)), reflections)

    async def _ask(
        self, build: budget.Build, history: Sequence[Turn], passages: Sequence[str], max_new_tokens: int
    ) -> Completion:
        def laid_out(turns: Sequence[Turn], texts: Sequence[str]) -> Layout:
            return native_prompts.instruction(build(turns, texts))

        completion = await self._complete(laid_out, history, passages, max_new_tokens, self._is_whole)
        return replace(completion, tokens=tuple(read(completion.tokens, self.description.markers).words))

    def _is_whole(self, so_far: Sequence[Token]) -> bool:
        return read(so_far, self.description.markers).whole

    def _judged(self, positions: dict[Group, Sequence[Token]]) -> list[Reflection]:
        described = self.description
        found = (distribution(*entry, described.markers, described.model) for entry in positions.items())
        return [reflection for reflection in found if reflection] if described.top_logprobs else []


def _positions(
    segment: ParsedSegment, completion: Completion, *, after_paragraph: bool, final: bool
) -> dict[Group, Sequence[Token]]:
    """Return the tokens reported at each group's position. IsRel's is always the first position."""
    at = {group: token for group, token in segment.judgments.items() if group is not Group.IS_REL}
    if segment.following and not final:
        at[Group.RETRIEVE] = segment.following
    first: dict[Group, Sequence[Token]] = {Group.IS_REL: completion.first} if after_paragraph else {}
    return first | {group: (*token.alternatives, token) for group, token in at.items()}
