"""Writes one tenant's examples as a training set, a held-out set and a data card."""

import hashlib
import json
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from selfrag.client import Client
from selfrag.errors import NotFoundError, PermissionDeniedError, PreconditionError
from selfrag.finetune.examples import TrainingExample, is_held_out
from selfrag.finetune.layout import Part
from selfrag.finetune.rows import ABSTENTION, FORMATS, Row
from selfrag.finetune.store import open_store
from selfrag.runtime.files import replacing
from selfrag.runtime.settings import Settings
from selfrag.text.words import words
from selfrag.v1.keys_pb2 import ROLE_ADMIN, ROLE_REVIEW

CARD_FORMAT = 1
# With more than one abstention for this many answers, a model starts to learn to refuse.
_ANSWERS_PER_ABSTENTION = 4
_RANKS = {"model": 0, "user": 1, "reviewer": 2}


def require_access(settings: Settings, client: Client, *, remote: bool) -> str:
    """Return the client's tenant, if its key may read the examples and they came from its gateway.

    No gateway serves the examples. They are in the database of whoever ran the curation.
    """
    identity = client.keys.whoami()
    if {ROLE_REVIEW, ROLE_ADMIN}.isdisjoint(identity.roles):
        raise PermissionDeniedError("curated examples need the review role, which this key or token lacks")
    tenant = identity.scope.tenant
    with open_store(settings) as store:
        latest = store.latest_request(tenant)
    if remote and not (latest and _is_recorded(client, latest)):
        raise PreconditionError(
            f"nothing was curated here from that server for the tenant {tenant}; "
            "run `selfrag finetune curate`, or set the SELFRAG_DATA_DIR or SELFRAG_DATABASE_URL "
            "that its finetune consumer uses"
        )
    return tenant


def _is_recorded(client: Client, request_id: str) -> bool:
    try:
        client.audit.get_request(request_id, omit_text=True)
    except NotFoundError:
        return False
    return True


def export(settings: Settings, tenant: str, form: str, out: Path) -> dict[str, Any]:
    """Return the card."""
    if settings.finetune.excludes(tenant):
        raise PreconditionError(f"the tenant {tenant} has opted out of fine-tuning")
    with open_store(settings) as store:
        examples = _without_overruled(list(store.examples(tenant)))
    found = [
        (request_id, " ".join(words(example.question)), row)
        for request_id, example in examples
        for row in FORMATS[form](example)
    ]
    distinct = _distinct(found)
    kept = _balanced(distinct)

    paths = {"train": out, "held_out": out.with_suffix(".held-out.jsonl")}
    digests, counts = {name: hashlib.sha256() for name in paths}, Counter[str]()
    with ExitStack() as stack:
        files = {name: stack.enter_context(replacing(path)) for name, path in paths.items()}
        for name, (request_id, question, row) in kept.items():
            # Split by question, so that no question is in both sets, in this export or a later one.
            split = "held_out" if is_held_out(question) else "train"
            lineage = {"id": name, "dataset_name": f"selfrag-{tenant}", "request_id": request_id}
            line = (
                json.dumps(row.content | lineage | {"kind": row.kind, "labelled_by": row.labelled_by}) + "\n"
            )
            files[split].write(line)
            digests[split].update(line.encode())
            counts[split] += 1
        request_ids = {request_id for request_id, _, _ in kept.values()}
        card = {
            "format": CARD_FORMAT,
            "kind": form,
            "tenant": tenant,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "release": version("selfrag"),
            "files": {
                name: {"name": path.name, "rows": counts[name], "sha256": digests[name].hexdigest()}
                for name, path in paths.items()
            },
            "kinds": Counter(row.kind for _, _, row in kept.values()),
            "labelled_by": Counter(row.labelled_by for _, _, row in kept.values()),
            "left_out": {"duplicates": len(found) - len(distinct), "abstentions": len(distinct) - len(kept)},
            "requests": len(request_ids),
            "answered_by": Counter(
                example.model for request_id, example in examples if request_id in request_ids
            ),
        }
        stack.enter_context(replacing(out.with_suffix(".card.json"))).write(json.dumps(card, indent=1) + "\n")
    return card


def _without_overruled(examples: list[tuple[str, TrainingExample]]) -> list[tuple[str, TrainingExample]]:
    """Drop a good answer if a reviewer overruled the same answer to the same question in another request."""

    def key(example: TrainingExample, parts: tuple[Part, ...]) -> tuple[str, str]:
        return " ".join(words(example.question)), " ".join(words(" ".join(part.text for part in parts)))

    overruled = {
        key(example, fault.parts)
        for _, example in examples
        for fault in example.faults
        if fault.labelled_by == "reviewer"
    }

    def checked(example: TrainingExample) -> TrainingExample:
        good = example.good
        if good is None or good.labelled_by == "reviewer" or key(example, good.parts) not in overruled:
            return example
        return replace(example, good=None, verdicts=tuple(v for v in example.verdicts if not v.supported))

    return [(request_id, checked(example)) for request_id, example in examples]


Sourced = tuple[str, str, Row]


def _distinct(found: list[Sourced]) -> dict[str, Sourced]:
    """Key rows by their words. Of equal rows the first is kept, unless a person labelled a later one."""
    distinct: dict[str, Sourced] = {}
    for sourced in found:
        row = sourced[2]
        texts = (str(value) for key, value in row.content.items() if key != "masked")
        name = hashlib.sha256(json.dumps([words(text) for text in texts]).encode()).hexdigest()[:24]
        if name not in distinct or _RANKS[row.labelled_by] > _RANKS[distinct[name][2].labelled_by]:
            distinct[name] = sourced
    return distinct


def _balanced(rows: dict[str, Sourced]) -> dict[str, Sourced]:
    kinds = Counter(row.kind for _, _, row in rows.values())
    answers = kinds.total() - kinds[ABSTENTION] - kinds["fault"]
    abstentions = [name for name, (_, _, row) in rows.items() if row.kind == ABSTENTION]
    excess = set(abstentions[max(1, answers // _ANSWERS_PER_ABSTENTION) :])
    return {name: sourced for name, sourced in rows.items() if name not in excess}
