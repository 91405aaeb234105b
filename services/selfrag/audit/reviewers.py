"""selfrag.v1.AuditService."""

from collections.abc import AsyncGenerator
from functools import partial

import sqlalchemy as sa

from selfrag.algorithm.policy_overrides import resolve_policy
from selfrag.audit import exporting, validation
from selfrag.audit.access import require_access
from selfrag.audit.log import Log
from selfrag.audit.replay import replay
from selfrag.audit.reviews import add_review
from selfrag.audit.store import audiences, exports, holds, reading, recording, removal, search
from selfrag.audit.store.summaries import add_live_requests, summaries
from selfrag.audit.store.tables import published, requests
from selfrag.audit.store.writer import Writer, read_head
from selfrag.errors import InvalidInputError
from selfrag.record.events import annotation
from selfrag.record.signatures import to_pem
from selfrag.runtime.key_file import Keys
from selfrag.runtime.rpc import Context
from selfrag.runtime.settings import Settings
from selfrag.v1 import audit_pb2 as pb
from selfrag.v1.audit_pb2_grpc import AuditServiceServicer
from selfrag.v1.events_pb2 import Event, Hold, Read, RequestFilter
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.receipt_pb2 import Receipt
from selfrag.v1.scope_pb2 import REACH_OWN, Scope

_PAGE_SIZE, _MAX_PAGE_SIZE = 50, 500
_MAX_TAIL = _MAX_CHECKED = 10_000
_REPLAYED_AT_ONCE = 50
_REVIEWER_EVENTS = ("read", "review")


class ReviewersServicer(AuditServiceServicer):
    def __init__(self, log: Log, settings: Settings) -> None:
        self._log = log
        self._settings = settings

    async def ListRequests(
        self, request: pb.ListRequestsRequest, context: Context
    ) -> pb.ListRequestsResponse:
        validation.check_range("the page size", request.page_size, _MAX_PAGE_SIZE)
        matcher, size, token = (
            self._matcher(request.scope, request.filter),
            request.page_size or _PAGE_SIZE,
            request.page_token,
        )
        if token and not (token.isascii() and token.isdecimal() and len(token) < 18):
            raise InvalidInputError("the page token did not come from ListRequests")

        def find(connection: sa.Connection, keys: Keys) -> pb.ListRequestsResponse:
            where = matcher(connection, keys) & search.listed(request.filter)
            readable = audiences.is_readable(keys, request.scope)
            rows = search.newest(connection, where & readable, int(token) if token else None, size + 1)
            found = summaries(connection, keys, request.scope.tenant, rows[:size], self._settings.audit)
            add_live_requests(connection, keys, request.scope, found, self._settings.audit)
            return pb.ListRequestsResponse(
                requests=found,
                total=search.count(connection, where & readable),
                withheld=search.count(connection, where & ~readable) > 0,
                next_page_token=str(rows[size - 1]["sequence"]) if len(rows) > size else "",
            )

        page = await self._log.read(find)
        shown = [summary.request_id for summary in page.requests]
        shown += [summary.live.request_id for summary in page.requests if summary.HasField("live")]
        await self._record_read(
            request.scope, Read(method="ListRequests", filter=request.filter, request_ids=shown)
        )
        return page

    async def GetRequest(self, request: pb.GetRequestRequest, context: Context) -> pb.GetRequestResponse:
        tenant, request_id = request.scope.tenant, request.request_id
        if request.scope.reach == REACH_OWN or (request.scope.reach and not request.omit_text):
            await self._log.read(partial(require_access, request.scope, request_id))
        if text := not request.omit_text:
            read = annotation(request.scope, request_id, read=Read(method="GetRequest"))
            await self._log.write(tenant, lambda writer: recording.annotate(writer, read))

        def find(connection: sa.Connection, keys: Keys) -> pb.GetRequestResponse:
            row = recording.find(connection, tenant, request_id)
            [summary] = summaries(connection, keys, tenant, [row], self._settings.audit, text=text)
            records = reading.of_requests(connection, tenant, [request_id])
            events = [record.event(keys, text=text) for record in records]
            events += exports.holding(connection, keys, tenant, request_id, row["sequence"], text=text)
            events.sort(key=lambda logged: logged.sequence)
            if request.scope.reach == REACH_OWN:
                for name in ("review", "review_sequence", "sampled"):
                    summary.ClearField(name)
                events = [
                    logged for logged in events if logged.event.WhichOneof("payload") not in _REVIEWER_EVENTS
                ]
            elif text:
                # A request that is still running may have found a restricted document since the first check.
                require_access(request.scope, request_id, connection, keys)
            return pb.GetRequestResponse(summary=summary, events=events)

        return await self._log.read(find)

    async def Export(self, request: pb.ExportRequest, context: Context) -> AsyncGenerator[pb.ExportResponse]:
        matcher = self._matcher(request.scope, request.filter)
        if not request.omit_text:
            await self._log.write(
                request.scope.tenant,
                lambda writer: exports.record(writer, request, matcher(writer.connection, writer.keys)),
            )
        async for lines in exporting.export(
            self._log, request, matcher if request.filter.ListFields() else None
        ):
            yield pb.ExportResponse(lines=lines)

    async def Tail(self, request: pb.TailRequest, context: Context) -> AsyncGenerator[pb.TailResponse]:
        validation.check_range("the number of events", request.last, _MAX_TAIL)
        receipt = await self._record_read(request.scope, Read(method="Tail"))
        after = max(0, receipt.sequence - request.last)
        async for events in exporting.tail(self._log, request.scope, after, follow=request.follow):
            yield pb.TailResponse(events=events)

    async def AddReview(self, request: pb.AddReviewRequest, context: Context) -> pb.AddReviewResponse:
        validation.check_review(request.review)
        _, receipt = await self._log.write(request.scope.tenant, partial(add_review, request=request))
        return pb.AddReviewResponse(receipt=receipt)

    async def Replay(self, request: pb.ReplayRequest, context: Context) -> AsyncGenerator[pb.ReplayResponse]:
        resolve_policy(request.policy, Policy())
        matcher = self._matcher(request.scope, request.filter)

        def page(after: int, connection: sa.Connection, keys: Keys) -> tuple[list[pb.ReplayResponse], int]:
            answered = search.QUESTION & requests.c.result_sequence.is_not(None)
            rows = search.oldest(connection, matcher(connection, keys) & answered, after, _REPLAYED_AT_ONCE)
            events: dict[str, list[Event]] = {row["id"]: [] for row in rows}
            for record in reading.of_requests(connection, request.scope.tenant, list(events)):
                events[record.request_id or ""].append(record.event(keys, text=False).event)
            last = rows[-1]["sequence"] if rows else 0
            return [replay(recorded, request.policy) for recorded in events.values()], last

        results, after = await self._log.read(partial(page, 0))
        while results:
            for result in results:
                yield result
            results, after = await self._log.read(partial(page, after))

    async def Erase(self, request: pb.EraseRequest, context: Context) -> pb.EraseResponse:
        validation.check_target(request.target, everything=False)
        validation.check_text("the reason", request.reason)
        erase = partial(removal.erase, request=request, template=annotation(request.scope))
        response, receipt = await self._log.write(request.scope.tenant, erase)
        if not request.dry_run:
            await self._log.database.purge()
            response.receipt.CopyFrom(receipt)
        return response

    async def PlaceHold(self, request: pb.PlaceHoldRequest, context: Context) -> pb.PlaceHoldResponse:
        validation.check_target(request.target, everything=True)
        validation.check_text("the reason", request.reason, required=True)
        event = annotation(request.scope, hold=Hold(target=request.target, reason=request.reason))
        hold, receipt = await self._log.write(request.scope.tenant, partial(holds.place, event=event))
        return pb.PlaceHoldResponse(hold=hold, receipt=receipt)

    async def ReleaseHold(self, request: pb.ReleaseHoldRequest, context: Context) -> pb.ReleaseHoldResponse:
        validation.check_text("the reason", request.reason)
        event = annotation(request.scope, hold=Hold(id=request.id, reason=request.reason, released=True))
        _, receipt = await self._log.write(request.scope.tenant, partial(holds.release, event=event))
        return pb.ReleaseHoldResponse(receipt=receipt)

    async def ListHolds(self, request: pb.ListHoldsRequest, context: Context) -> pb.ListHoldsResponse:
        await self._record_read(request.scope, Read(method="ListHolds"))
        return pb.ListHoldsResponse(
            holds=await self._log.read(partial(holds.active, tenant=request.scope.tenant))
        )

    async def GetStatistics(
        self, request: pb.GetStatisticsRequest, context: Context
    ) -> pb.GetStatisticsResponse:
        validation.check_range("a bucket's seconds", request.bucket_seconds, 366 * 86_400)
        matcher, seconds = self._matcher(request.scope, request.filter), request.bucket_seconds or 3600
        buckets = await self._log.read(
            lambda connection, keys: search.statistics(
                connection, matcher(connection, keys), seconds, self._settings.audit
            )
        )
        return pb.GetStatisticsResponse(buckets=buckets)

    async def GetStatus(self, request: pb.GetStatusRequest, context: Context) -> pb.GetStatusResponse:
        validation.check_range("the number of events to check", request.check_events, _MAX_CHECKED)
        tenant = request.scope.tenant

        def status(connection: sa.Connection, keys: Keys) -> pb.GetStatusResponse:
            head = read_head(connection, keys, tenant)
            acknowledged = connection.scalar(sa.select(published.c.sequence).filter_by(tenant=tenant)) or 0
            return pb.GetStatusResponse(
                head=Receipt(**head) if head["sequence"] else None,
                public_keys=to_pem(keys.public.values()),
                published_sequence=acknowledged if self._settings.kafka.brokers else None,
                retention_days=self._settings.audit.retention_days,
                holds=len(holds.active(connection, keys, tenant)),
            )

        response = await self._log.read(status)
        if request.check_events and response.head.sequence:
            first = response.head.sequence - request.check_events + 1
            response.check.CopyFrom(await exporting.check(self._log, tenant, first))
        return response

    def _matcher(self, scope: Scope, where: RequestFilter) -> exporting.Matcher:
        validation.check_filter(where)
        return partial(search.matching, scope=scope, wanted=where, settings=self._settings.audit)

    async def _record_read(self, scope: Scope, read: Read) -> Receipt:
        def append(writer: Writer) -> None:
            if read.HasField("filter"):
                read.filter.CopyFrom(
                    search.without_unknown_names(writer.connection, writer.keys, scope, read.filter)
                )
            writer.append([annotation(scope, read=read)])

        return (await self._log.write(scope.tenant, append))[1]
