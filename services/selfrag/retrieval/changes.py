"""What an upsert means for one document. Decided before embedding, and again at the switch."""

import hashlib
import json

from selfrag.errors import AlreadyExistsError, ConflictError, SelfRagError
from selfrag.retrieval.records import Content, Draft, Head
from selfrag.v1 import documents_pb2 as pb


def digest_of(content: Content) -> str:
    blocks = content.parsed.rows()
    parts = [content.title, content.parsed.text, blocks, content.url, content.metadata, content.groups]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def check_source(head: Head | None, source: str) -> None:
    if head and head.source != source:
        raise AlreadyExistsError(
            f"its id is held by a document from {head.source or 'a caller that gave no source'}; "
            "use --prefix to keep both, or --replace to take the id over"
        )


def decide(draft: Draft, head: Head | None, last_version: int, same_source_only: bool) -> pb.DocumentChange:
    try:
        if same_source_only:
            check_source(head, draft.source)
        if head and head.digest == draft.digest:
            return pb.DocumentChange(
                document_id=draft.document_id,
                change=pb.CHANGE_UNCHANGED,
                version=head.version,
                chunks=head.chunks,
            )
        if draft.body is None or draft.base != (head.key if head else None):
            raise ConflictError("another call changed it while it was being ingested; send it again")
    except SelfRagError as error:
        return failure(draft.document_id, error)
    return pb.DocumentChange(
        document_id=draft.document_id,
        change=pb.CHANGE_UPDATED if head else pb.CHANGE_CREATED,
        version=last_version + 1,
        chunks=len(draft.body.chunks),
    )


def failure(document_id: str, error: SelfRagError) -> pb.DocumentChange:
    return pb.DocumentChange(
        document_id=document_id, change=pb.CHANGE_FAILED, error=str(error), error_code=error.code
    )
