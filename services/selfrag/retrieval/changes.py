"""Decides whether an upsert creates, updates or leaves a document. This is checked again at commit."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import astuple, replace

from selfrag.errors import AlreadyExistsError, ConflictError, SelfRagError
from selfrag.retrieval.editions import Edition
from selfrag.retrieval.entities import Comparable, Content, CurrentVersion, Draft
from selfrag.v1 import documents_pb2 as pb
from selfrag.v1.scope_pb2 import REACH_OWN, Scope


def digest_of(content: Content) -> str:
    blocks = content.parsed.rows()
    parts = [content.title, content.parsed.text, blocks, content.url, content.metadata, content.groups]
    # A document that has none of these keeps the digest that earlier releases gave it.
    if content.folder or content.edition != Edition():
        parts += [content.folder, astuple(content.edition)]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def written_by(digest: str, caller: str) -> str:
    """The digest as it is stored, with a mark of who wrote the version. Earlier releases stored no mark."""
    return f"{digest}:{hashlib.sha256((digest + caller).encode()).hexdigest()[:32]}"


def comparable(scope: Scope, allowed_groups: Collection[str]) -> Comparable:
    """Which stored versions a caller may be told that a document with these groups is equal to.

    "Unchanged" confirms a guess at the stored text, and so do a version that stays and a quick reply. A
    document that may not be compared is therefore embedded and stored as if it differed. Equal documents have
    equal groups, so the stored groups need not be read.
    """
    if scope.reach and allowed_groups and set(allowed_groups).isdisjoint(scope.groups):
        return "none"
    return "own" if scope.reach == REACH_OWN else "any"


def is_unchanged(current: CurrentVersion, digest: str, among: Comparable) -> bool:
    content = digest.partition(":")[0]
    if among == "any":
        return current.digest.partition(":")[0] == content
    return among == "own" and current.digest in (digest, content)


def with_settings_of(earlier: pb.Document, content: Content) -> Content:
    """Fill what the content leaves empty. Dates are kept or replaced together, so that they stay in order."""
    kept = Edition(
        earlier.edition.effective_from, earlier.edition.effective_until, tuple(earlier.edition.supersedes)
    )
    dated = content.edition if content.edition.effective_from or content.edition.effective_until else kept
    return replace(
        content,
        url=content.url or earlier.url,
        metadata=dict(earlier.metadata) | content.metadata,
        groups=content.groups or tuple(earlier.allowed_groups),
        edition=replace(dated, supersedes=content.edition.supersedes or kept.supersedes),
    )


def check_source(current: CurrentVersion | None, source: str) -> None:
    if current and current.source != source:
        raise AlreadyExistsError(
            f"its id is held by a document from {current.source or 'a caller that gave no source'}; "
            "use --prefix to keep both, or --replace to take the id over"
        )


def decide(
    draft: Draft, current: CurrentVersion | None, last_version: int, same_source_only: bool
) -> pb.DocumentChange:
    try:
        if same_source_only:
            check_source(current, draft.source)
        if current and is_unchanged(current, draft.digest, draft.comparable):
            return pb.DocumentChange(
                document_id=draft.document_id,
                change=pb.CHANGE_UNCHANGED,
                version=current.version,
                chunks=current.chunks,
                warnings=draft.warnings,
            )
        if draft.body is None or draft.base != (current.key if current else None):
            raise ConflictError("another call changed it while it was being ingested; send it again")
    except SelfRagError as error:
        return failure(draft.document_id, error)
    return pb.DocumentChange(
        document_id=draft.document_id,
        change=pb.CHANGE_UPDATED if current else pb.CHANGE_CREATED,
        version=last_version + 1,
        chunks=len(draft.body.chunks),
        warnings=draft.warnings,
    )


def failure(document_id: str, error: SelfRagError) -> pb.DocumentChange:
    return pb.DocumentChange(
        document_id=document_id, change=pb.CHANGE_FAILED, error=str(error), error_code=error.code
    )
