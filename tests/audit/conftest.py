import asyncio
import json
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import sqlalchemy as sa

from selfrag import Client
from selfrag.audit.retention import apply_retention
from selfrag.audit.service import MIGRATIONS, open_log
from selfrag.record.proof import verify_export
from selfrag.record.signatures import from_pem
from selfrag.runtime.database import open_database
from selfrag.runtime.key_file import KeyFile
from selfrag.runtime.settings import Settings
from selfrag.v1.receipt_pb2 import Receipt
from tests.support.scripted import Doc, Line, Script, scripted_gateway


@dataclass
class Deployment:
    """A real gateway and audit service, with scripted models, and a way into the database behind them."""

    script: Script
    client: Client
    address: str
    data_dir: Path
    options: dict

    @property
    def audit(self):
        return self.client.scoped(end_user="reviewer").audit

    @property
    def settings(self):
        return Settings(data_dir=self.data_dir, **self.options)

    def ask(self, question="What is the limit?", **scope):
        return self.client.scoped(**scope).answer(question)

    def verify(self, lines=None, receipts=()):
        keys = from_pem(self.audit.status().public_keys)
        held = [{f.name: getattr(receipt, f.name) for f in Receipt.DESCRIPTOR.fields} for receipt in receipts]
        return verify_export(self.audit.export() if lines is None else lines, keys, held)

    def records(self, where=None):
        return [json.loads(line) for line in self.audit.export(where)][:-1]

    def sql(self, statement, **values):
        engine = open_database(self.settings, "audit", MIGRATIONS)
        try:
            with engine.begin() as connection:
                result = connection.execute(sa.text(statement), values)
                return result.all() if result.returns_rows else None
        finally:
            engine.dispose()

    def retain(self, now):
        async def apply():
            async with open_log(self.settings) as log:
                await apply_retention(log, self.settings, now)

        asyncio.run(apply())

    @contextmanager
    def replica(self):
        with (
            scripted_gateway(self.script, self.data_dir, **self.options) as address,
            Client(address) as client,
        ):
            yield client


@contextmanager
def deploy(tmp_path, **options):
    script = Script(docs=[Doc("policy.md", [Line("It is 500.")], text="The limit is 500. It may change.")])
    with (
        scripted_gateway(script, tmp_path / "data", **options) as address,
        Client(address, timeout=60) as client,
    ):
        yield Deployment(script, client, address, tmp_path / "data", options)


@pytest.fixture
def embedded(tmp_path):
    with deploy(tmp_path) as deployment:
        yield deployment


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def log(request, tmp_path):
    options = {}
    if request.param == "postgres":
        KeyFile(tmp_path / "keys.json").create()
        options = {
            "database_url": request.getfixturevalue("postgres_url"),
            "audit": {"keys_file": tmp_path / "keys.json"},
        }
    with deploy(tmp_path, **options) as deployment:
        yield deployment
