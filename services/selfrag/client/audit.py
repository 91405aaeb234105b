"""Reviewers' calls, reached as `Client.audit`."""

from collections.abc import Generator, Iterator

from selfrag.client.connection import Connection, as_policy
from selfrag.v1 import audit_pb2 as pb
from selfrag.v1.audit_pb2_grpc import AuditServiceStub
from selfrag.v1.events_pb2 import Hold, RequestFilter, Review, Target
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.receipt_pb2 import Receipt
from selfrag.v1.scope_pb2 import Scope


class AuditClient:
    def __init__(self, connection: Connection, scope: Scope) -> None:
        self._call = connection.call
        self._stream = connection.stream
        self._stub = AuditServiceStub(connection.channel)
        self._scope = scope

    def list_requests(
        self, where: RequestFilter | None = None, *, page_size: int = 0, page_token: str = ""
    ) -> pb.ListRequestsResponse:
        """One page, newest first."""
        request = pb.ListRequestsRequest(
            scope=self._scope, filter=where, page_size=page_size, page_token=page_token
        )
        return self._call(self._stub.ListRequests, request)

    def get_request(self, request_id: str, *, omit_text: bool = False) -> pb.GetRequestResponse:
        request = pb.GetRequestRequest(scope=self._scope, request_id=request_id, omit_text=omit_text)
        return self._call(self._stub.GetRequest, request)

    def export(
        self, where: RequestFilter | None = None, *, omit_text: bool = False, from_sequence: int = 0
    ) -> Generator[str]:
        """Yield JSON lines, the last of them a signed checkpoint."""
        request = pb.ExportRequest(
            scope=self._scope, filter=where, omit_text=omit_text, from_sequence=from_sequence
        )
        for response in self._stream(self._stub.Export, request, long_running=True):
            yield from response.lines

    def tail(self, last: int = 10, *, follow: bool = False) -> Iterator[pb.LoggedEvent]:
        request = pb.TailRequest(scope=self._scope, last=last, follow=follow)
        for response in self._stream(self._stub.Tail, request, long_running=True):
            yield from response.events

    def review(self, request_id: str, review: Review, *, replaces: int | None = None) -> Receipt:
        """With the summary's `review_sequence` as `replaces`, a newer review raises ConflictError."""
        request = pb.AddReviewRequest(
            scope=self._scope, request_id=request_id, review=review, replaces=replaces
        )
        return self._call(self._stub.AddReview, request).receipt

    def replay(
        self, policy: str | Policy = "", where: RequestFilter | None = None
    ) -> Iterator[pb.ReplayResponse]:
        """Decide recorded questions again. With no policy, each one's own is used."""
        request = pb.ReplayRequest(scope=self._scope, filter=where, policy=as_policy(policy))
        return self._stream(self._stub.Replay, request, long_running=True)

    def erase(self, target: Target, reason: str = "", *, dry_run: bool = False) -> pb.EraseResponse:
        request = pb.EraseRequest(scope=self._scope, target=target, reason=reason, dry_run=dry_run)
        return self._call(self._stub.Erase, request, long_running=True)

    def place_hold(self, target: Target, reason: str) -> Hold:
        request = pb.PlaceHoldRequest(scope=self._scope, target=target, reason=reason)
        return self._call(self._stub.PlaceHold, request).hold

    def release_hold(self, hold_id: str, reason: str = "") -> Receipt:
        request = pb.ReleaseHoldRequest(scope=self._scope, id=hold_id, reason=reason)
        return self._call(self._stub.ReleaseHold, request).receipt

    def list_holds(self) -> list[Hold]:
        return list(self._call(self._stub.ListHolds, pb.ListHoldsRequest(scope=self._scope)).holds)

    def statistics(self, where: RequestFilter | None = None, *, bucket_seconds: int = 0) -> list[pb.Bucket]:
        request = pb.GetStatisticsRequest(scope=self._scope, filter=where, bucket_seconds=bucket_seconds)
        return list(self._call(self._stub.GetStatistics, request).buckets)

    def status(self, *, check_events: int = 0) -> pb.GetStatusResponse:
        return self._call(
            self._stub.GetStatus, pb.GetStatusRequest(scope=self._scope, check_events=check_events)
        )
