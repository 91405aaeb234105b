"""Judge: one critic's judgment of text from any source."""

from selfrag.gateway.peers import Peers
from selfrag.gateway.recording import CallRecord
from selfrag.v1 import critique_pb2 as critique
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import JudgeRequest, JudgeResponse, VerifyRequest
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.question_pb2 import Question
from selfrag.v1.reflection_pb2 import GROUP_IS_REL, GROUP_RETRIEVE


async def judge(peers: Peers, record: CallRecord, request: JudgeRequest) -> JudgeResponse:
    # The record keeps these three as it does for Verify, where erasure already reaches them.
    record.describe(
        verify=VerifyRequest(question=request.question, text=request.text, evidence=request.evidence)
    )
    scope, question = request.scope, Question(text=request.question)
    passages = [
        Passage(document_id=str(at), text=text, end=len(text))
        for at, text in enumerate(request.evidence.texts)
    ]
    if request.group == GROUP_RETRIEVE:
        kind = trace.ACTION_KIND_RETRIEVE
        need = critique.JudgeRetrieveRequest(scope=scope, question=question)
        reflections = (await peers.critique.JudgeRetrieve(need)).reflections
    elif request.group == GROUP_IS_REL:
        kind = trace.ACTION_KIND_RELEVANCE
        relevance = critique.JudgeRelevanceRequest(scope=scope, query=request.question, passages=passages)
        reflections = (await peers.critique.JudgeRelevance(relevance)).reflections
    else:
        kind = trace.ACTION_KIND_UTILITY
        use = critique.JudgeUtilityRequest(
            scope=scope, question=question, text=request.text, passages=passages
        )
        reflections = (await peers.critique.JudgeUtility(use)).reflections
    record.add(step=trace.Step(action=trace.Action(kind=kind), reflections=reflections))
    return JudgeResponse(request_id=record.request_id, reflections=reflections)
