"""selfrag.v1.RecorderService."""

import json

from selfrag.audit.log import Log
from selfrag.audit.store import reading, recording
from selfrag.audit.store.writer import Writer
from selfrag.errors import InvalidInputError, NotFoundError
from selfrag.record.events import annotation, trace_of
from selfrag.runtime.rpc import Context
from selfrag.v1 import recorder_pb2 as pb
from selfrag.v1.events_pb2 import Event, Read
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

        def find(writer: Writer) -> AnswerResponse:
            first_event, answer = _recorded(writer, scope, request_id)
            if retry and not _repeats(first_event, scope, request.retry):
                raise InvalidInputError("the idempotency key was already used for a different request")
            recording.annotate(writer, read)
            return answer

        answer, _ = await self._log.write(scope.tenant, find)
        return pb.FindAnswerResponse(answer=answer)

    async def AppendFeedback(
        self, request: pb.AppendFeedbackRequest, context: Context
    ) -> pb.AppendFeedbackResponse:
        event = annotation(request.scope, request.request_id, feedback=request.feedback)

        def append(writer: Writer) -> None:
            _recorded(writer, request.scope, request.request_id)
            recording.annotate(writer, event)

        _, receipt = await self._log.write(request.scope.tenant, append)
        return pb.AppendFeedbackResponse(receipt=receipt)


def _recorded(writer: Writer, scope: Scope, request_id: str) -> tuple[Event, AnswerResponse]:
    """Return a request's first event and its answer, if the scope could have asked for it."""
    row = recording.find(writer.connection, writer.tenant, request_id)
    if row["erased"]:
        raise NotFoundError(f"the request {request_id} was erased")
    records = reading.of_requests(writer.connection, writer.tenant, [request_id])
    first_event, *events = (record.event(writer.keys).event for record in records)
    if not recording.could_have_asked(scope, first_event):
        raise recording.no_such_request(request_id)
    answer = next((event.result.answer for event in events if event.result.HasField("answer")), None)
    if answer is None:
        raise NotFoundError(f"the request {request_id} has no answer")
    answer.receipt.CopyFrom(Receipt(**json.loads(row["receipt"])))
    answer.trace.extend(trace_of(events))
    return first_event, answer


def _repeats(first_event: Event, scope: Scope, retry: AnswerRequest) -> bool:
    """Whether a retry is the same request. Labels may differ, since callers put attempt numbers in them."""

    def compared_fields(request: AnswerRequest, its_scope: Scope) -> list[object]:
        names = ("question", "history", "choices", "policy", "filter", "strategy", "conversation_id")
        return [its_scope.collection, its_scope.subject, *(getattr(request, name) for name in names)]

    return compared_fields(first_event.request.answer, first_event.scope) == compared_fields(retry, scope)
