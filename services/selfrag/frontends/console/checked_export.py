"""An export of the record, verified as it streams in."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

from selfrag.client.audit import AuditClient
from selfrag.errors import BrokenChainError
from selfrag.record.chain import Json
from selfrag.record.proof import Proof, verify_export
from selfrag.record.signatures import from_pem
from selfrag.v1.events_pb2 import RequestFilter


@dataclass(frozen=True)
class CheckedExport:
    """It has either a fault, or a proof and the checkpoint that signs it."""

    fault: str = ""
    proof: Proof | None = None
    checkpoint: Json = field(default_factory=dict)
    records: list[Json] = field(default_factory=list)
    """The events that matched the filter. Without a filter none are kept, as they may not fit in memory."""


def check_export(audit: AuditClient, where: RequestFilter | None = None) -> CheckedExport:
    kept: list[str] = []

    def keeping(lines: Iterator[str]) -> Iterator[str]:
        line = ""
        for line in lines:
            if where is not None and '"body"' in line:
                kept.append(line)
            yield line
        kept.append(line)

    try:
        keys = from_pem(audit.status().public_keys)
        with closing(audit.export(where)) as lines:
            proof = verify_export(keeping(lines), keys)
    except BrokenChainError as error:
        return CheckedExport(fault=str(error))
    *records, last = map(json.loads, kept)
    return CheckedExport("", proof, last["checkpoint"], [record for record in records if "body" in record])
