"""Checks what callers were given against the audit log."""

import json

from selfrag.record.events import join
from selfrag.record.proof import verify_export
from selfrag.record.signatures import from_pem


def lost(client, answers):
    """Return the ids of the answers that the log lacks, holds otherwise, or holds after their receipts.

    Raises BrokenChainError unless the chain and every receipt verify.
    """
    missing = {answer.request_id: answer for answer in answers}

    def lines():
        for line in client.audit.export():
            record = json.loads(line)
            body = record.get("body", {})
            if "result" in body and (given := missing.get(body["request_id"])):
                kept = join(body, record.get("text")).result.answer
                same = (kept.text, kept.outcome, kept.segments) == (given.text, given.outcome, given.segments)
                if same and record["sequence"] <= given.receipt.sequence:
                    del missing[given.request_id]
            yield line

    receipts = [
        {field.name: getattr(answer.receipt, field.name) for field in answer.receipt.DESCRIPTOR.fields}
        for answer in answers
    ]
    verify_export(lines(), from_pem(client.audit.status().public_keys), receipts)
    return list(missing)
