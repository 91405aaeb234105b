"""The base of the native and prompted writers: budgeted calls, their cost, and all tasks but segments."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from selfrag.algorithm.extensions import instruct_prompts
from selfrag.algorithm.extensions.instruct_prompts import Demonstration, Document
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.scores import sequence_score
from selfrag.algorithm.tokens import Group
from selfrag.generation import budget, prompts
from selfrag.generation.claims import make_claim
from selfrag.generation.drafting import sentences_of
from selfrag.generation.engine import (
    UNKNOWN,
    Chat,
    Completion,
    Description,
    Engine,
    Scorer,
    Until,
    logprobs_of,
)
from selfrag.generation.excerpts import excerpt
from selfrag.generation.followups import expand_ellipsis, with_referent
from selfrag.generation.markdown import pieces, plain
from selfrag.generation.segments import as_in_source, whole_sentences
from selfrag.text.passages import body, heading, with_heading
from selfrag.text.sentences import split_sentences, with_question
from selfrag.text.words import is_content_word, stems, words
from selfrag.v1 import generation_pb2 as pb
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

    def __init__(self, engine: Engine, description: Description, *, small: bool = False) -> None:
        self.small = small
        self._engine = engine
        self.description = description
        self.usage = Usage()

    @abstractmethod
    async def reflect(self, group: Group, request: pb.ReflectRequest) -> list[Reflection]: ...

    @abstractmethod
    async def write(self, request: pb.GenerateRequest) -> Written: ...

    async def write_plainly(self, request: pb.GenerateRequest) -> Written:
        question, passages = request.question, [with_heading(passage) for passage in request.passages]
        if question.choices:
            return await self.write(request)
        completion = await self._ask(
            partial(prompts.plain, question), question.history, passages, request.max_new_tokens
        )
        text = as_in_source(completion.text.strip(), passages) if self.small else completion.text.strip()
        candidate = Candidate(text=text, sequence=sequence_score(logprobs_of(completion.tokens)), final=True)
        return Written(await self._finish(candidate, question, grounded=False))

    async def draft(self, request: pb.DraftRequest) -> AsyncGenerator[Candidate]:
        question, passages = request.question, [with_heading(passage) for passage in request.passages]
        write = partial(
            self._complete,
            partial(prompts.draft, question),
            question.history,
            passages,
            request.max_new_tokens,
        )
        async with aclosing(sentences_of(write, question.text)) as sentences:
            async for sentence in sentences:
                sentence.model = self.description.model
                yield sentence

    async def repair(self, request: pb.RepairRequest) -> Candidate | None:
        """Rewrite an unsupported sentence. The result keeps the sentence's list marker and lead-in."""
        failed, passages = request.sentence, [with_heading(passage) for passage in request.passages]
        completion = await self._ask(
            lambda _, texts: prompts.repair(failed.text, texts), (), passages, request.max_new_tokens
        )
        rewrite = next(iter(pieces(completion.text.strip(), ended=completion.ended)), None)
        if rewrite is None or words(rewrite.text) == words(failed.text):
            return None
        # "NONE", or any other reply that keeps no word of the sentence, is no rewrite of it.
        if not any(map(is_content_word, stems(rewrite.text) & stems(failed.text))):
            return None
        claim = failed.claim.removesuffix(plain(failed.text)) + plain(rewrite.text)
        return Candidate(text=rewrite.text, claim=claim, opening=failed.opening, model=self.description.model)

    async def rewrite_query(self, question: Question, tried: Sequence[str]) -> str:
        return await self._ask_query(lambda *_: prompts.rewrite(question, tried), ()) or question.text

    async def resolve(self, question: Question) -> str:
        text = question.text
        if not self.small:
            rewritten = await self._ask_query(
                lambda history, _: prompts.standalone(question.text, history), question.history
            )
            text = rewritten or text
        elif isinstance(self._engine, Scorer):
            # A small model rewrites badly, but chooses well among readings.
            text = await expand_ellipsis(question, partial(self._likeliest, self._engine))
        return await with_referent(text, question.history, self._referent)

    async def claim(self, question: str, earlier: Sequence[str], sentence: str) -> str:
        return await make_claim(question, earlier, sentence, self._referent)

    async def explain(self, request: pb.ExplainRequest, shown: Sequence[Demonstration]) -> list[Candidate]:
        """Return InstructRAG's rationale and then each of its sentences, or nothing."""
        question, documents = request.question.text, list[Document]()

        def build(_history: Sequence[Turn], texts: Sequence[str]) -> Chat:
            documents[:] = map(Document, map(heading, request.passages), texts)
            return Chat(instruct_prompts.instruction(question, documents, shown))

        whole = not self.small
        texts = [body(passage.text if whole else excerpt(question, passage)) for passage in request.passages]
        completion = await self._ask(build, (), texts, request.max_new_tokens)
        text = completion.text if completion.ended else whole_sentences(completion.text) or completion.text
        text = " ".join(text.replace(UNKNOWN, "").split())
        sentences = list(dict.fromkeys(text[start:end] for start, end in split_sentences(text)))
        if not sentences:
            return []
        written = [Candidate(text=" ".join(sentences), model=self.description.model)]
        for at, sentence in enumerate(sentences):
            claim = await self.claim(
                "", sentences[:at], instruct_prompts.without_numbers(sentence, documents)
            )
            written.append(Candidate(text=sentence, claim=claim, model=self.description.model))
        return written

    async def _likeliest(self, scorer: Scorer, before: str, follow_up: str, readings: Sequence[str]) -> str:
        prompt = prompts.standalone(follow_up, [Turn(role="user", text=before)])
        scores = await scorer.score(prompt.user, readings)
        self.usage.input_tokens += await self._engine.count_tokens(prompt) + sum(s.tokens for s in scores)
        return max(zip(scores, readings, strict=True), key=lambda pair: pair[0].logprob)[1]

    async def _referent(self, before: str, sentence: str, pronoun: str) -> str:
        def build(_history: Sequence[Turn], texts: Sequence[str]) -> Chat:
            return prompts.referent(before, texts[0], pronoun)

        return (await self._ask(build, (), [sentence], _REFERENT_TOKENS)).text

    async def _ask_query(self, build: budget.Build, history: Sequence[Turn]) -> str:
        completion = await self._ask(build, history, (), _QUERY_TOKENS)
        return completion.text.replace(UNKNOWN, "").strip().partition("\n")[0]

    async def _finish(self, candidate: Candidate, question: Question, *, grounded: bool) -> Candidate:
        """Add the model's name and, if a critic may judge the candidate, its claim."""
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
