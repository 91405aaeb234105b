"""Native reflection from an encoder-decoder. algorithm/seq2seq_format.py describes what it reads and writes.

Its training leaves other prompts as they were, so its other tasks are prompted.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from selfrag.algorithm import seq2seq_format, tokens
from selfrag.algorithm.native_format import Layout
from selfrag.algorithm.reflections import Reflection, Source, binary
from selfrag.algorithm.tokens import Group
from selfrag.generation import budget, prompts
from selfrag.generation.engine import Completion, Token, Until
from selfrag.generation.native_output import ParsedSegment, interpret, judged, marker_masses, read
from selfrag.generation.prompted import PromptedWriter
from selfrag.generation.writer import Written
from selfrag.v1.generation_pb2 import GenerateRequest, ReflectRequest
from selfrag.v1.question_pb2 import Turn


class Seq2SeqWriter(PromptedWriter):
    async def reflect(self, group: Group, request: ReflectRequest) -> list[Reflection]:
        if group is Group.RETRIEVE and not request.passages:
            layout = Layout((seq2seq_format.retrieve(request.question.text),))
            completion = await super()._complete(lambda *_: layout, (), (), 1)
            return judged({group: completion.first}, self.description)
        # The other groups come with the candidate, unless that is one of the question's choices.
        return await super().reflect(group, request) if request.question.choices else []

    async def write(self, request: GenerateRequest) -> Written:
        question, described = request.question, self.description
        if question.choices or request.rejected or not request.passages:
            return await super().write(request)
        # TGI cannot be given the start of a decoder's output. Decoding is greedy, so the model writes the
        # paragraph's earlier segments again, and they are skipped.
        continued = takewhile(lambda origin: origin.continued, reversed(request.origins))
        skipped = len(list(continued)) + 1 if request.continued else 0
        earlier = " ".join(question.prefix[: len(question.prefix) - skipped])

        def build(history: Sequence[Turn], texts: Sequence[str]) -> Layout:
            asked = prompts.conversation(history) + question.text
            return Layout((seq2seq_format.prompt(asked, "\n\n".join(texts), earlier),))

        passages = self._passages(request)
        completion = await super()._complete(
            build,
            question.history,
            passages,
            (skipped + 1) * request.max_new_tokens,
            lambda so_far: segment_after(skipped, so_far, described.markers).whole,
        )
        segment = segment_after(skipped, completion.tokens, described.markers)
        candidate, positions = interpret(
            segment, question, passages, described.markers, ended=completion.ended
        )
        reflections = judged(positions, described)
        if described.top_logprobs and not skipped:
            irrelevant = marker_masses(completion.first, described.markers).get(tokens.IRRELEVANT, 0)
            relevant = seq2seq_format.relevance(irrelevant)
            reflections.insert(0, binary(Group.IS_REL, Source.NATIVE, described.model, relevant))
        return Written(candidate and await self._finish(candidate, question, grounded=True), reflections)

    async def _complete(
        self,
        build: budget.Build,
        history: Sequence[Turn],
        passages: Sequence[str],
        max_new_tokens: int,
        until: Until | None = None,
    ) -> Completion:
        """Complete an ordinary prompt. A reflection token ends the reply."""
        completion = await super()._complete(build, history, passages, max_new_tokens, until)
        kept = tuple(takewhile(lambda token: token.id not in self.description.markers, completion.tokens))
        return replace(completion, tokens=kept, ended=completion.ended or kept != completion.tokens)


def segment_after(skipped: int, written: Sequence[Token], markers: Mapping[int, str]) -> ParsedSegment:
    for _ in range(skipped):
        segment = read(written, markers)
        if segment.following is None:
            return ParsedSegment()
        written = written[len(segment.tokens) + (segment.following.id in markers) :]
    return read(written, markers)
