"""Scripted stand-ins for the services that run models, served over real gRPC.

A test says what each passage leads to, and the real gateway and loop do the rest.
"""

import asyncio
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from unittest.mock import patch

import pytest

from selfrag import Client, NotFoundError
from selfrag.algorithm import tokens
from selfrag.algorithm.codec import encode
from selfrag.algorithm.reflections import Source, reflect
from selfrag.algorithm.tokens import Form, Group
from selfrag.app import SERVICES
from selfrag.app.embedded import in_background
from selfrag.app.wiring import run
from selfrag.critique.excerpts import Limits, Outline, compose
from selfrag.critique.sections import lay_out
from selfrag.runtime.server import Server
from selfrag.runtime.settings import Settings
from selfrag.text.passages import sentences
from selfrag.v1 import critique_pb2 as critique
from selfrag.v1 import documents_pb2 as documents
from selfrag.v1 import generation_pb2 as generation
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.critique_pb2_grpc import CritiqueServiceServicer
from selfrag.v1.documents_pb2_grpc import DocumentServiceServicer
from selfrag.v1.generation_pb2_grpc import GenerationServiceServicer
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.recall_pb2 import EraseTurnsResponse
from selfrag.v1.recall_pb2_grpc import RecallServiceServicer
from selfrag.v1.reflection_pb2 import GROUP_RETRIEVE, Reflection
from selfrag.v1.retrieval_pb2 import (
    EraseDocumentResponse,
    GetVersionsResponse,
    RewordResponse,
    SurroundResponse,
)
from selfrag.v1.retrieval_pb2_grpc import RetrievalServiceServicer
from selfrag.v1.trace_pb2 import Candidate, Usage

SCRIPTED = ("generation", "retrieval", "critique")
MODEL = "scripted@1"
AGGREGATOR = "scripted-aggregator@1"
REWRITE = "the rewritten query"
POLES = {
    Group.RETRIEVE: (tokens.RETRIEVAL, tokens.NO_RETRIEVAL),
    Group.IS_REL: (tokens.RELEVANT, tokens.IRRELEVANT),
    Group.IS_SUP: (tokens.FULLY_SUPPORTED, tokens.NO_SUPPORT),
    Group.IS_USE: (tokens.UTILITY[-1], tokens.UTILITY[0]),
    Group.IS_CONSISTENT: (tokens.CONSISTENT, tokens.CONTRADICTED),
}


@dataclass
class Line:
    """A sentence that the generator writes, and what the critics make of it. `useful` is from 0 to 1."""

    text: str
    support: float = 0.9
    useful: float = 0.9
    sequence: float = 0.8
    choice: int | None = None
    fragment: bool = False
    consistent: float = 0.9
    believed: float | None = None
    """The generator's own IsUse."""
    confidence: float | None = None
    """The aggregator's. By default it equals `useful`."""


@dataclass
class Doc:
    """A passage, and the answer that the generator writes from it, a line for each segment."""

    id: str
    lines: list[Line] = field(default_factory=list)
    relevance: float = 0.9
    text: str = "The first sentence. The second sentence."
    search_score: float = 0
    after_rewrite: bool = False
    named: str = ""
    """If set, only a query with this word finds it."""
    quote_confidence: float = 0.05
    """The aggregator's for a quote of it. By default that is too low for any preset."""
    best_sentence: str = ""
    """A quote grows from the first sentence that holds these words."""
    contradiction: float = 0
    """The probability that its first sentence contradicts an answer from another document."""
    version: int = 1
    restricted: bool = False


@dataclass
class Script:
    docs: list[Doc] = field(default_factory=list)
    retrieve: float = 0.9
    continues: bool = True
    form: Form = Form.FACT
    parts: dict[str, Form] = field(default_factory=dict)
    """The parts into which the question is split, each with its own form."""
    small: bool = False
    """The generator's profile. A small one makes answers extractive."""
    verdict: Line | None = None
    """The verdict that the critics favour. They refuse the other."""
    reworded: dict[str, str] = field(default_factory=dict)
    paraphrases: set[str] = field(default_factory=set)
    """Questions that all ask the same."""
    joint: Line | None = None
    revision: Line | None = None
    unaided: Line | None = field(default_factory=lambda: Line("From memory."))
    standalone: str = ""
    rationale: list[Line] = field(default_factory=list)
    from_words: Line | None = None
    """What is written from a text that is no document: a rationale, or what the user told us."""
    parallel: bool = False
    completions: dict = field(default_factory=dict)
    before: dict = field(default_factory=dict)
    """For an RPC's name, a coroutine function that runs first, with the request and context."""
    calls: list = field(default_factory=list)

    async def called(self, name, request, context):
        self.calls.append((name, request))
        if name in self.before:
            await self.before[name](request, context)

    def count(self, name):
        return sum(called == name for called, _ in self.calls)

    def doc(self, passage):
        return next(doc for doc in self.docs if doc.id == passage.document_id)

    def line(self, text):
        lines = [self.joint, self.revision, self.from_words, self.verdict, *self.rationale]
        lines += [*(line for doc in self.docs for line in doc.lines)]
        return next((line for line in lines if line and line.text == text), None)


def judged(group, probability, source=Source.CRITIC):
    yes, no = POLES[group]
    return encode(Reflection, reflect(group, source, MODEL, {yes: probability, no: 1 - probability}))


class Scripted:
    def __init__(self, script):
        self.script = script

    async def warm(self):
        """It has no model to load."""


class Generation(Scripted, GenerationServiceServicer):
    async def Describe(self, request, context):
        return generation.DescribeResponse(
            model=MODEL, parallel=self.script.parallel, small=self.script.small
        )

    async def Reflect(self, request, context):
        await self.script.called("Reflect", request, context)
        if request.group != GROUP_RETRIEVE:
            return generation.ReflectResponse()
        if request.passages and self.script.continues:
            reflection = encode(
                Reflection, reflect(Group.RETRIEVE, Source.PROMPTED, MODEL, {tokens.CONTINUE: 1})
            )
        else:
            reflection = judged(Group.RETRIEVE, self.script.retrieve, Source.PROMPTED)
        return generation.ReflectResponse(reflections=[reflection])

    async def RewriteQuery(self, request, context):
        await self.script.called("RewriteQuery", request, context)
        return generation.RewriteQueryResponse(query=REWRITE)

    async def Resolve(self, request, context):
        await self.script.called("Resolve", request, context)
        return generation.ResolveResponse(question=self.script.standalone or request.question.text)

    async def Explain(self, request, context):
        await self.script.called("Explain", request, context)
        sentences = [Candidate(text=line.text, claim=line.text) for line in self.script.rationale]
        rationale = Candidate(text=" ".join(sentence.text for sentence in sentences))
        return generation.ExplainResponse(rationale=rationale, sentences=sentences)

    async def Generate(self, request, context):
        script, at = self.script, len(request.question.prefix)
        await script.called("Generate", request, context)
        if not all(passage.document_id for passage in request.passages):
            line, final = script.from_words, False
        elif request.rejected or len(request.passages) != 1:
            line = (
                script.revision if request.rejected else script.joint if request.passages else script.unaided
            )
            final = True
        else:
            lines = script.doc(request.passages[0]).lines
            line, final = lines[at] if at < len(lines) else None, at + 1 >= len(lines)
        candidate = line and Candidate(
            text=line.text,
            claim=line.text,
            sequence=line.sequence,
            final=final,
            choice=line.choice,
            model=MODEL,
            fragment_words=len(line.text.split()) * line.fragment,
        )
        cost = generation.Cost(usage=Usage(input_tokens=10, output_tokens=2), prompt_version="1")
        own = [judged(Group.IS_USE, line.believed, Source.PROMPTED)] if line and line.believed else []
        return generation.GenerateResponse(candidate=candidate, reflections=own, cost=cost)

    async def MakeClaims(self, request, context):
        return generation.MakeClaimsResponse(claims=request.sentences)


class Critique(Scripted, CritiqueServiceServicer):
    async def JudgeRetrieve(self, request, context):
        await self.script.called("JudgeRetrieve", request, context)
        return critique.JudgeRetrieveResponse(reflections=[judged(Group.RETRIEVE, self.script.retrieve)])

    async def JudgeRelevance(self, request, context):
        await self.script.called("JudgeRelevance", request, context)
        reflections = [
            judged(Group.IS_REL, self.script.doc(passage).relevance) for passage in request.passages
        ]
        return critique.JudgeRelevanceResponse(reflections=reflections)

    async def JudgeSupport(self, request, context):
        await self.script.called("JudgeSupport", request, context)
        line = self.script.line(request.text)
        support = line.support if line and request.passages else 0.0
        citations = [sentences(passage)[0].cite() for passage in request.passages]
        reflections = [judged(Group.IS_SUP, support)]
        if line and line.believed:
            reflections.append(judged(Group.IS_CONSISTENT, line.consistent))
        return critique.JudgeSupportResponse(reflections=reflections, citations=citations, support=support)

    async def JudgeUtility(self, request, context):
        await self.script.called("JudgeUtility", request, context)
        line = self.script.line(request.text)
        useful = line.useful if line else 0.5
        return critique.JudgeUtilityResponse(reflections=[judged(Group.IS_USE, useful)])

    async def Complete(self, request, context):
        return critique.CompleteResponse(text=self.script.completions.get(request.text, request.text))

    async def Quote(self, request, context):
        """The script names the best sentence, and the real code widens it and lays it out."""
        await self.script.called("Quote", request, context)
        docs = ((passage, self.script.doc(passage)) for passage in request.passages)
        matching = (
            sentence
            for passage, doc in docs
            for sentence in sentences(passage)
            if doc.named in request.question.text and doc.best_sentence in sentence.text
        )
        if (best := next(matching, None)) is None:
            return critique.QuoteResponse()
        outline = Outline([best.passage, *request.passages, *request.surroundings])
        form = Form[trace.Form.Name(request.form).removeprefix("FORM_")]
        excerpt = compose({best: 1.0}, outline, form, Limits(request.max_words, request.max_list_words, 0.05))
        sections = lay_out(excerpt.sentences, best_first=True)
        whole = Candidate(
            text="\n\n".join(section.text for section in sections),
            final=True,
            cut_short=excerpt.cut_short,
            passage_ids=dict.fromkeys(sentence.passage.id for sentence in (best, *excerpt.sentences)),
        )
        return critique.QuoteResponse(candidate=whole, sections=sections)

    async def JudgeForm(self, request, context):
        await self.script.called("JudgeForm", request, context)
        parts = self.script.parts
        form = parts.get(request.question.text, Form.PARTS if parts else self.script.form)
        reflection = encode(Reflection, reflect(Group.FORM, Source.CRITIC, MODEL, {form.token: 1}))
        return critique.JudgeFormResponse(reflections=[reflection], parts=parts if form is Form.PARTS else ())

    async def FindConflict(self, request, context):
        cited = {citation.document_id for citation in request.cited}
        others = (passage for passage in request.passages if passage.document_id not in cited)
        rival = next((passage for passage in others if self.script.doc(passage).contradiction), None)
        if rival is None:
            return critique.FindConflictResponse()
        contradiction = self.script.doc(rival).contradiction
        response = critique.FindConflictResponse(reflection=judged(Group.IS_CONSISTENT, 1 - contradiction))
        if contradiction >= request.threshold:
            response.quote.CopyFrom(lay_out(sentences(rival)[:1], best_first=True)[0])
            response.sides.add(citation=request.cited[0], date="2021-01-01")
            response.sides.add(citation=response.quote.citations[0])
        return response

    async def FindParaphrases(self, request, context):
        await self.script.called("FindParaphrases", request, context)
        same = self.script.paraphrases if request.question in self.script.paraphrases else set()
        return critique.FindParaphrasesResponse(paraphrases=dict.fromkeys(same & set(request.others), 0.9))

    async def Aggregate(self, request, context):
        await self.script.called("Aggregate", request, context)
        written = request.candidate
        if written.action.candidate_kind == trace.CANDIDATE_KIND_QUOTE:
            confidence = self.script.doc(written.sentences[0].citations[0]).quote_confidence
        else:
            line = self.script.line(written.candidate.text) or Line("", useful=0)
            confidence = line.useful if line.confidence is None else line.confidence
        return critique.AggregateResponse(
            confidence=confidence, signals={"scripted": confidence}, aggregator=AGGREGATOR
        )


class Retrieval(Scripted, DocumentServiceServicer, RetrievalServiceServicer, RecallServiceServicer):
    async def EraseDocument(self, request, context):
        await self.script.called("EraseDocument", request, context)
        return EraseDocumentResponse()

    async def Reword(self, request, context):
        await self.script.called("Reword", request, context)
        return RewordResponse(query=self.script.reworded.get(request.query, request.query))

    async def Surround(self, request, context):
        return SurroundResponse()

    async def GetVersions(self, request, context):
        readable = (doc for doc in self.script.docs if request.scope.groups or not doc.restricted)
        return GetVersionsResponse(versions={doc.id: doc.version for doc in readable})

    async def EraseTurns(self, request, context):
        return EraseTurnsResponse()

    async def GetDocument(self, request, context):
        doc = self.script.doc(Passage(document_id=request.id))
        if doc.restricted and not request.scope.groups:
            raise NotFoundError(f"no document {request.id!r}")
        return documents.GetDocumentResponse(document=documents.Document(id=doc.id, text=doc.text))

    async def Search(self, request, context):
        await self.script.called("Search", request, context)
        results = []
        for query in request.queries:
            docs = [doc for doc in self.script.docs if query == REWRITE or not doc.after_rewrite]
            docs = [doc for doc in docs if doc.named in query]
            passages = [
                Passage(
                    id=f"p{self.script.docs.index(doc)}",
                    document_id=doc.id,
                    version=doc.version,
                    text=doc.text,
                    end=len(doc.text),
                    score=doc.search_score,
                )
                for doc in docs[: request.limit]
            ]
            results.append(documents.SearchResult(passages=passages))
        return documents.SearchResponse(results=results)


@asynccontextmanager
async def scripted_server(script):
    """Yield the address of the scripted services."""
    server = Server("127.0.0.1:0", [Generation(script), Critique(script), Retrieval(script)], 60)
    await server.start()
    try:
        yield server.address
    finally:
        await server.stop(0)


@contextmanager
def scripted_gateway(script, data_dir, scripted=SCRIPTED, addresses=None, **settings):
    """Yield the address of a real gateway, with every service real but the `scripted` and the `addresses`."""

    @asynccontextmanager
    async def both():
        async with scripted_server(script) as address:
            elsewhere = dict.fromkeys(scripted, address) | (addresses or {})
            configured = Settings(data_dir=data_dir, listen="127.0.0.1:0", addresses=elsewhere, **settings)
            async with run(configured, [name for name in SERVICES if name not in elsewhere]) as running:
                await running.warm()
                yield running.address
        await asyncio.sleep(0)

    with in_background(both()) as address:
        yield address


@contextmanager
def gateway_with_documents(script, data_dir, embedder, **settings):
    """Yield the address of a gateway whose retrieval is real too, with this embedder for the model."""
    with ExitStack() as stack:
        with patch("selfrag.retrieval.service.ModelEmbedder", return_value=embedder):
            gateway = scripted_gateway(script, data_dir, ("generation", "critique"), **settings)
            address = stack.enter_context(gateway)
        yield address


@pytest.fixture
def script():
    return Script()


@pytest.fixture
def gateway_address(script, tmp_path):
    with scripted_gateway(script, tmp_path / "data") as address:
        yield address


@pytest.fixture
def client(gateway_address):
    """A client of a real gateway, whose models follow the `script` fixture."""
    with Client(gateway_address, timeout=60) as connected:
        yield connected
