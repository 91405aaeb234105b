"""Opening the service, and its tables."""

import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from selfrag.errors import PreconditionError
from selfrag.retrieval.service import MIGRATIONS, open_service
from selfrag.retrieval.store import tables
from selfrag.runtime.database import open_database
from tests.retrieval.harness import Caller, running


@pytest.fixture
def engine(cluster):
    engine = open_database(cluster, "documents", MIGRATIONS)
    yield engine
    engine.dispose()


def test_the_migrations_build_the_tables_as_they_are_defined(engine):
    with engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "documents_format"})
        assert compare_metadata(context, tables.schema) == []
        for table in tables.schema.tables.values():
            key = sa.inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()
            assert {"tenant", "collection"} <= set(table.columns.keys())


def test_a_database_from_a_newer_release_is_refused(engine, cluster):
    with engine.begin() as connection:
        connection.execute(sa.text("UPDATE documents_format SET version_num = '9999'"))
    with pytest.raises(PreconditionError, match="newer selfrag"):
        open_database(cluster, "documents", MIGRATIONS)


async def test_removing_a_versions_row_removes_its_text_and_keeps_its_number(engine, replica):
    await replica.put("a", "Personal.", allowed_groups=["hr"])
    with engine.begin() as connection:
        connection.execute(tables.versions.delete())
        for table in (tables.contents, tables.chunks, tables.readers):
            assert connection.execute(table.select()).all() == []
    assert (await replica.put("a", "New.")).version == 2


async def test_listing_showing_and_deleting_need_no_embedder(embedded, monkeypatch):
    async with running(embedded) as service:
        await service.put("a", "Text.")
    monkeypatch.setattr("selfrag.inference.encoder.prepare", None)
    async with open_service(embedded) as servicer:
        service = Caller(servicer)
        assert (await service.ids(), await service.counts()) == (["a"], {"default": 1})
        assert (await service.get("a")).text == "Text."
        assert not (await service.delete("a"))[0].error


def test_importing_the_service_loads_no_heavy_library():
    heavy = {"qdrant_client", "torch", "onnxruntime", "pypdfium2", "mammoth", "markdown_it", "lxml"}
    script = f"import sys, selfrag.retrieval.service; assert not {heavy} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)
