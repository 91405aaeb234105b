"""Prompted reflection: any instruction model, judged by its probabilities for label words."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from selfrag.core.reflections import Reflection, Source, binary, reflect
from selfrag.core.scores import sequence_score
from selfrag.core.tokens import Group
from selfrag.core.words import words
from selfrag.generation import budget, prompts
from selfrag.generation.claims import make_claim, with_question
from selfrag.generation.engine import UNKNOWN, Completion, Engine, Prompt
from selfrag.generation.segments import as_in_source, first_sentence, has_second_sentence
from selfrag.v1.generation_pb2 import Cost
from selfrag.v1.question_pb2 import Question, Turn
from selfrag.v1.trace_pb2 import Candidate

_QUERY_TOKENS = 48
_REFERENT_TOKENS = 12
# A model that declines with less than this is asked for its best answer, and the critics decide.
_SURE = 0.9


@dataclass(frozen=True)
class Written:
    candidate: Candidate | None
    reflections: Sequence[Reflection] = ()


class PromptedWriter:
    """Serves one call, and counts what it cost."""

    def __init__(self, engine: Engine, model: str) -> None:
        self._engine = engine
        self._model = model
        self.cost = Cost(prompt_version=prompts.VERSION)

    async def reflect(self, group: Group, question: Question, passages: Sequence[str]) -> list[Reflection]:
        def poll(_history: Sequence[Turn], texts: Sequence[str]) -> prompts.Poll:
            if group is Group.IS_OPEN:
                return prompts.is_open(question)
            return prompts.suffices(question, texts) if texts else prompts.retrieve(question)

        completion = await self._complete(lambda *parts: poll(*parts).prompt, (), passages, 1)
        labels = poll((), passages).labels
        masses: dict[str, float] = defaultdict(float)
        for label, mass in completion.label_masses(labels).items():
            masses[labels[label]] += mass
        reflection = reflect(
            group, Source.PROMPTED, self._model, masses, approximate=not all(masses.values())
        )
        return [reflection] if reflection else []

    async def rewrite_query(self, question: Question, tried: Sequence[str]) -> str:
        completion = await self._complete(
            lambda history, _: prompts.rewrite(question, history, tried), question.history, (), _QUERY_TOKENS
        )
        return completion.text.replace(UNKNOWN, "").strip().partition("\n")[0] or question.text

    async def write(
        self, question: Question, passages: Sequence[str], max_new_tokens: int, rejected: str
    ) -> Written:
        if question.choices:
            return await self._choose(question, passages)
        completion = await self._complete(
            lambda history, texts: prompts.answer(question, history, texts, rejected),
            question.history,
            passages,
            max_new_tokens,
            has_second_sentence,
        )
        reflections = []
        if passages and not question.prefix and completion.first:
            # The pass that writes the answer also says how nearly the model declined to.
            declines = completion.label_masses([prompts.UNANSWERABLE])[prompts.UNANSWERABLE]
            reflections.append(binary(Group.IS_USE, Source.PROMPTED, self._model, 1 - declines))
            if words(completion.text) == [prompts.UNANSWERABLE] and declines < _SURE and not rejected:
                completion = await self._complete(
                    partial(prompts.plain, question),
                    question.history,
                    passages,
                    max_new_tokens,
                    has_second_sentence,
                )
        cut = first_sentence(completion)
        text = as_in_source(cut.text, passages) if cut else ""
        stale = [[], [prompts.UNANSWERABLE], words(rejected), *map(words, question.prefix)]
        if cut is None or words(text) in stale:
            return Written(None, reflections)
        candidate = Candidate(
            text=text, sequence=sequence_score(cut.logprobs), final=cut.final, model=self._model
        )
        if passages:
            candidate.claim = await self.claim(question.text, question.prefix, text)
            if not question.prefix and candidate.claim != text:
                candidate.fragment_words = len(text.split())
        return Written(candidate, reflections)

    async def write_plainly(
        self, question: Question, passages: Sequence[str], max_new_tokens: int
    ) -> Written:
        if question.choices:
            return await self._choose(question, passages)
        completion = await self._complete(
            partial(prompts.plain, question), question.history, passages, max_new_tokens
        )
        text = as_in_source(completion.text.strip(), passages)
        sequence = sequence_score([token.logprob for token in completion.tokens])
        return Written(Candidate(text=text, sequence=sequence, final=True, model=self._model))

    async def claim(self, question: str, earlier: Sequence[str], sentence: str) -> str:
        async def resolve(before: str, sentence: str, pronoun: str) -> str:
            def build(_history: Sequence[Turn], texts: Sequence[str]) -> Prompt:
                return prompts.referent(before, texts[0], pronoun)

            return (await self._complete(build, (), [sentence], _REFERENT_TOKENS)).text

        return await make_claim(question, earlier, sentence, resolve)

    async def _choose(self, question: Question, passages: Sequence[str]) -> Written:
        completion = await self._complete(
            lambda history, texts: prompts.choose(question, history, texts).prompt,
            question.history,
            passages,
            1,
        )
        masses = list(completion.label_masses(prompts.choose(question, (), ()).labels).values())
        if not any(masses):
            return Written(None)
        index = masses.index(max(masses))
        choice = question.choices[index]
        return Written(
            Candidate(
                text=choice,
                claim=with_question(question.text, choice),
                sequence=masses[index] / sum(masses),
                final=True,
                choice=index,
                model=self._model,
            )
        )

    async def _complete(
        self,
        build: budget.Build,
        history: Sequence[Turn],
        passages: Sequence[str],
        max_new_tokens: int,
        until: Callable[[str], bool] | None = None,
    ) -> Completion:
        prompt, allowed = await budget.fit(self._engine, build, history, passages, max_new_tokens)
        completion = await self._engine.complete(prompt, allowed, until)
        self.cost.usage.input_tokens += completion.input_tokens
        self.cost.usage.output_tokens += len(completion.tokens)
        return completion
