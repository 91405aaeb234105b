"""Which checkpoints were trained on which requests."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa

from selfrag.finetune.store import open_store
from selfrag.finetune.tables import erased, models, trained_on
from selfrag.runtime.database import insert_new
from selfrag.runtime.settings import Settings


@dataclass(frozen=True)
class Trained:
    identity: str
    name: str
    parent: str
    time: str
    requests: int
    """How many of the selected requests it was trained on, including through its ancestors."""


def record_model(
    settings: Settings, *, identity: str, name: str, parent: str, data_files: Sequence[Path]
) -> None:
    request_ids = set()
    for path in data_files:
        with path.open("rb") as lines:
            request_ids |= {json.loads(line).get("request_id") for line in lines if line.strip()}
    time = datetime.now(UTC).isoformat(timespec="seconds")
    with open_store(settings) as store, store.database.writing() as connection:
        insert_new(connection, models, {"identity": identity, "name": name, "parent": parent, "time": time})
        if rows := [
            {"identity": identity, "request_id": str(request_id)} for request_id in request_ids if request_id
        ]:
            insert_new(connection, trained_on, rows)


def list_models(settings: Settings, *, request_id: str = "", only_erased: bool = False) -> list[Trained]:
    """List every checkpoint, or those that learnt from one request or from any erased one."""
    wanted = sa.select(trained_on.c.identity, sa.func.count()).group_by(trained_on.c.identity)
    if request_id:
        wanted = wanted.where(trained_on.c.request_id == request_id)
    if only_erased:
        wanted = wanted.where(trained_on.c.request_id.in_(sa.select(erased.c.request_id)))
    with open_store(settings) as store, store.database.reading() as connection:
        counts: dict[str, int] = dict(connection.execute(wanted).all())
        rows = connection.execute(sa.select(models).order_by(models.c.time)).all()
    # A folder can be renamed, so a checkpoint is known by the digest after the "@".
    by_digest = {row.identity.rpartition("@")[2]: row for row in rows}

    def inherited(identity: str) -> int:
        total, left = 0, dict(by_digest)
        while row := left.pop(identity.rpartition("@")[2], None):
            total, identity = total + counts.get(row.identity, 0), row.parent
        return total

    found = [Trained(**row._asdict(), requests=inherited(row.identity)) for row in rows]
    return [model for model in found if model.requests or not (request_id or only_erased)]
