"""Records a reviewer's verdict."""

from selfrag.audit.access import require_access
from selfrag.audit.store import reading, recording, verdicts
from selfrag.audit.store.writer import Writer
from selfrag.errors import ConflictError, PreconditionError
from selfrag.record.describe import words_for
from selfrag.record.events import annotation
from selfrag.v1.audit_pb2 import AddReviewRequest
from selfrag.v1.events_pb2 import ReviewVerdict


def add_review(writer: Writer, request: AddReviewRequest) -> None:
    require_access(request.scope, request.request_id, writer.connection, writer.keys)
    row = recording.find(writer.connection, writer.tenant, request.request_id)
    if row["erased"] or row["method"] != "Answer" or not row["result_sequence"]:
        raise PreconditionError(f"the request {row['id']} has no answer to review, or was erased")
    if request.HasField("replaces") and request.replaces < row["review_sequence"]:
        [record] = reading.at(writer.connection, writer.tenant, [row["review_sequence"]]).values()
        latest = record.event(writer.keys).event
        if latest.review == request.review and latest.scope.end_user == request.scope.end_user:
            return
        verdict, reviewer = words_for(ReviewVerdict, latest.review.verdict), latest.scope.end_user
        raise ConflictError(f"{reviewer or 'somebody'} reviewed this answer in the meantime: {verdict}")
    recording.annotate(writer, annotation(request.scope, request.request_id, review=request.review))
    verdicts.update(writer, row, request.review)
