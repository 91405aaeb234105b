"""Prompted reflection: any instruction model, judged by its probabilities for label words."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from selfrag.algorithm.reflections import Reflection, Source, binary, reflect
from selfrag.algorithm.scores import sequence_score
from selfrag.algorithm.tokens import Group
from selfrag.generation import prompts
from selfrag.generation.excerpts import excerpt
from selfrag.generation.segments import as_in_source, first_sentence, has_second_sentence, named_choice
from selfrag.generation.writer import Writer, Written
from selfrag.text.passages import with_heading
from selfrag.text.words import words
from selfrag.v1.generation_pb2 import GenerateRequest, ReflectRequest
from selfrag.v1.question_pb2 import Question, Turn
from selfrag.v1.trace_pb2 import Candidate

# If the model declines with a lower probability, it is asked for its best answer and the critics decide.
_CERTAIN_REFUSAL = 0.9
_CHOICE_TOKENS = 24


class PromptedWriter(Writer):
    prompt_version = prompts.VERSION

    async def reflect(self, group: Group, request: ReflectRequest) -> list[Reflection]:
        def poll(_history: Sequence[Turn], texts: Sequence[str]) -> prompts.Poll:
            return prompts.poll(group, request.question, request.candidate, texts)

        if not self.description.top_logprobs:
            return []
        passages = [with_heading(passage) for passage in request.passages]
        completion = await self._complete(lambda *parts: poll(*parts).prompt, (), passages, 1)
        labels = poll((), passages).labels
        masses: dict[str, float] = defaultdict(float)
        for label, mass in completion.label_masses(labels).items():
            masses[labels[label]] += mass
        reflection = reflect(
            group, Source.PROMPTED, self.description.model, masses, approximate=not all(masses.values())
        )
        return [reflection] if reflection else []

    async def write(self, request: GenerateRequest) -> Written:
        question, rejected = request.question, request.rejected
        if question.choices:
            return await self._choose(question, [with_heading(passage) for passage in request.passages])
        passages = self._passages(request)
        complete = partial(
            self._complete,
            history=question.history,
            passages=passages,
            max_new_tokens=request.max_new_tokens,
            until=has_second_sentence,
        )
        completion = await complete(lambda history, texts: prompts.answer(question, history, texts, rejected))
        reflections = []
        if passages and not question.prefix and completion.first:
            # The call that writes the answer also gives the probability that the model would decline.
            declines = completion.label_masses([prompts.UNANSWERABLE])[prompts.UNANSWERABLE]
            reflections.append(binary(Group.IS_USE, Source.PROMPTED, self.description.model, 1 - declines))
            if (
                words(completion.text) == [prompts.UNANSWERABLE]
                and declines < _CERTAIN_REFUSAL
                and not rejected
            ):
                completion = await complete(partial(prompts.plain, question))
        cut = first_sentence(completion)
        text = as_in_source(cut.text, passages) if cut else ""
        stale = [[], [prompts.UNANSWERABLE], words(rejected), *map(words, question.prefix)]
        if cut is None or words(text) in stale:
            return Written(None, reflections)
        candidate = Candidate(text=text, sequence=sequence_score(cut.logprobs), final=cut.final)
        return Written(await self._finish(candidate, question, grounded=bool(passages)), reflections)

    def _passages(self, request: GenerateRequest) -> list[str]:
        """A small model reads one passage whole, but only excerpts of several."""
        if len(request.passages) > 1 and self.small:
            return [with_heading(one, excerpt(request.question.text, one)) for one in request.passages]
        return [with_heading(passage) for passage in request.passages]

    async def _choose(self, question: Question, passages: Sequence[str]) -> Written:
        completion = await self._complete(
            lambda history, texts: prompts.choose(question, history, texts).prompt,
            question.history,
            passages,
            1 if self.description.top_logprobs else _CHOICE_TOKENS,
        )
        masses = list(completion.label_masses(prompts.choose(question, (), ()).labels).values())
        index = masses.index(max(masses)) if any(masses) else named_choice(completion.text, question.choices)
        if index is None:
            return Written(None)
        sequence = masses[index] / sum(masses) if any(masses) else None
        candidate = Candidate(text=question.choices[index], sequence=sequence, final=True, choice=index)
        return Written(await self._finish(candidate, question, grounded=bool(passages)))
