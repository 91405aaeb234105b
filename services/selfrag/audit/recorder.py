"""selfrag.v1.RecorderService."""

import json
from functools import partial

from selfrag.audit.log import Log
from selfrag.audit.store import reading, recording, verdicts
from selfrag.audit.store.writer import Writer
from selfrag.errors import InvalidInputError, NotFoundError
from selfrag.record.events import annotation, trace_of
from selfrag.runtime.rpc import Context
from selfrag.v1 import recorder_pb2 as pb
from selfrag.v1.events_pb2 import REVIEW_VERDICT_WITHDRAWN, Event, Read
from selfrag.v1.gateway_pb2 import AnswerRequest, AnswerResponse
from selfrag.v1.receipt_pb2 import Receipt
from selfrag.v1.recorder_pb2_grpc import RecorderServiceServicer
from selfrag.v1.scope_pb2 import Scope


class RecorderServicer(RecorderServiceServicer):
    def __init__(self, log: Log) -> None:
        self._log = log

    async def Append(self, request: pb.AppendRequest, context: Context) -> pb.AppendResponse:
        ids = {event.request_id for event in request.events}
        if len(ids) != 1 or not ids.pop().isalnum() or request.offset < 0:
            raise InvalidInputError("an append takes the events of one request")
        return pb.AppendResponse(receipt=await self._log.append(request))

    async def FindAnswer(self, request: pb.FindAnswerRequest, context: Context) -> pb.FindAnswerResponse:
        scope, request_id = request.scope, request.request_id
        if retry := request.HasField("retry"):
            key = request.retry.idempotency_key
            row = await self._log.read(
                lambda connection, keys: recording.find_retry(connection, keys, scope, key)
            )
            if row is None:
                return pb.FindAnswerResponse()
            request_id = row["id"]
        read = annotation(scope, request_id, read=Read(method="Answer" if retry else "GetAnswer"))

        def find(writer: Writer) -> pb.FindAnswerResponse:
            (first_event, *events), answer = _recorded(writer, scope, request_id)
            if retry and not _repeats(first_event, scope, request.retry):
                raise InvalidInputError("the idempotency key was already used for a different request")
            recording.annotate(writer, read)
            latest = next((event for event in reversed(events) if event.HasField("review")), None)
            if latest and not retry and latest.review.verdict != REVIEW_VERDICT_WITHDRAWN:
                answer.later_review.CopyFrom(verdicts.as_reviewed(latest))
            return pb.FindAnswerResponse(answer=answer, collection=first_event.scope.collection)

        found, _ = await self._log.write(scope.tenant, find)
        return found

    async def AppendFeedback(
        self, request: pb.AppendFeedbackRequest, context: Context
    ) -> pb.AppendFeedbackResponse:
        event = annotation(request.scope, request.request_id, feedback=request.feedback)

        def append(writer: Writer) -> None:
            events, _ = _recorded(writer, request.scope, request.request_id)
            # Only the asker can rate, so the same feedback twice in a row is a double click or a retry.
            latest = next(earlier for earlier in reversed(events) if not earlier.HasField("read"))
            if latest.feedback != request.feedback:
                recording.annotate(writer, event)

        _, receipt = await self._log.write(request.scope.tenant, append)
        return pb.AppendFeedbackResponse(receipt=receipt)

    async def ListVerdicts(
        self, request: pb.ListVerdictsRequest, context: Context
    ) -> pb.ListVerdictsResponse:
        return pb.ListVerdictsResponse(
            questions=await self._log.read(partial(verdicts.questions, request=request))
        )

    async def GetVerdicts(self, request: pb.GetVerdictsRequest, context: Context) -> pb.GetVerdictsResponse:
        read = partial(verdicts.answers, scope=request.scope, request_ids=list(request.request_ids))
        return pb.GetVerdictsResponse(answers=await self._log.read(read))


def _recorded(writer: Writer, scope: Scope, request_id: str) -> tuple[list[Event], AnswerResponse]:
    """Return a request's events and its answer, if the scope could have asked for it."""
    row = recording.find(writer.connection, writer.tenant, request_id)
    if row["erased"]:
        raise NotFoundError(f"the request {request_id} was erased")
    records = reading.of_requests(writer.connection, writer.tenant, [request_id])
    logged = [record.event(writer.keys) for record in records]
    # Erasing a reviewer takes the text of their reviews, and of the answers that served their corrections.
    first_event, *events = (
        one.event
        for one in logged
        if not (one.erased and (one.event.HasField("review") or one.event.result.answer.HasField("reviewed")))
    )
    if not recording.could_have_asked(scope, first_event):
        raise recording.no_such_request(request_id)
    answer = next((event.result.answer for event in events if event.result.HasField("answer")), None)
    if answer is None:
        raise NotFoundError(f"the request {request_id} has no answer")
    answer.receipt.CopyFrom(Receipt(**json.loads(row["receipt"])))
    answer.trace.extend(trace_of(events))
    return [first_event, *events], answer


def _repeats(first_event: Event, scope: Scope, retry: AnswerRequest) -> bool:
    """Whether a retry is the same request. Labels may differ, since callers put attempt numbers in them."""

    def compared_fields(request: AnswerRequest, its_scope: Scope) -> list[object]:
        names = ("question", "history", "choices", "policy", "filter", "strategy", "conversation_id")
        return [its_scope.collection, its_scope.subject, *(getattr(request, name) for name in names)]

    return compared_fields(first_event.request.answer, first_event.scope) == compared_fields(retry, scope)
