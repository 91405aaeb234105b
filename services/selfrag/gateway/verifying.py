"""Verify: sentence-by-sentence support for text from any system."""

from selfrag import limits
from selfrag.algorithm.codec import encode_enum
from selfrag.algorithm.hypotheses import support_outcome
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.steps import Outcome
from selfrag.errors import InvalidInputError
from selfrag.gateway.documents import search
from selfrag.gateway.peers import Peers, together
from selfrag.gateway.recording import CallRecord
from selfrag.text.sentences import split_sentences
from selfrag.text.words import words
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.critique_pb2 import JudgeSupportRequest
from selfrag.v1.documents_pb2 import SearchRequest
from selfrag.v1.gateway_pb2 import Segment, VerifyRequest, VerifyResponse
from selfrag.v1.generation_pb2 import MakeClaimsRequest
from selfrag.v1.passage_pb2 import Passage


async def verify(peers: Peers, record: CallRecord, request: VerifyRequest, policy: Policy) -> VerifyResponse:
    text = request.text
    sentences = [text[start:end] for start, end in split_sentences(text) if words(text[start:end])]
    if len(sentences) > limits.VERIFY_SENTENCES:
        raise InvalidInputError(
            f"the text has {len(sentences)} sentences, and the limit is {limits.VERIFY_SENTENCES}"
        )
    asked = MakeClaimsRequest(scope=request.scope, question=request.question, sentences=sentences)
    claims = list((await peers.generation.MakeClaims(asked)).claims)

    async def judge(sentence: str, claim: str, passages: list[Passage]) -> Segment:
        judged = await peers.critique.JudgeSupport(
            JudgeSupportRequest(scope=request.scope, text=sentence, claim=claim, passages=passages)
        )
        outcome = support_outcome(judged.support, policy)
        return Segment(
            text=sentence,
            support=judged.support,
            citations=() if outcome is Outcome.UNSUPPORTED else judged.citations,
            outcome=encode_enum(trace.Outcome.DESCRIPTOR, outcome),
            claim=claim,
            reflections=judged.reflections,
        )

    segments = await together(
        map(judge, sentences, claims, await _evidence(peers, record, request, claims, policy))
    )
    return VerifyResponse(
        request_id=record.request_id,
        support=min(segment.support for segment in segments),
        supported=all(segment.outcome == trace.OUTCOME_SUPPORTED for segment in segments),
        segments=segments,
    )


async def _evidence(
    peers: Peers, record: CallRecord, request: VerifyRequest, claims: list[str], policy: Policy
) -> list[list[Passage]]:
    """Return the passages for each claim."""
    if request.HasField("evidence"):
        texts = enumerate(request.evidence.texts)
        return [[Passage(document_id=str(at), text=text, end=len(text)) for at, text in texts]] * len(claims)
    queries = [claim[: limits.QUESTION_CHARACTERS] for claim in claims]
    asked = SearchRequest(scope=request.scope, queries=queries, limit=policy.passages, filter=request.filter)
    found = await search(peers, record, asked)
    return [list(result.passages) for result in found.results]
