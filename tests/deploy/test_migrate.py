import psycopg

from selfrag.app.wiring import run
from selfrag.finetune.store import open_store
from selfrag.runtime.key_file import KeyFile
from selfrag.runtime.settings import Settings
from tests.frontends.cli.process import failure, selfrag


def schema(url):
    with psycopg.connect(url) as connection:
        query = "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'public'"
        return set(connection.execute(query))


async def test_migrate_leaves_the_services_nothing_to_add(postgres_url, tmp_path):
    result = selfrag("migrate", SELFRAG_DATABASE_URL=postgres_url)
    assert (result.returncode, result.stderr) == (0, "")
    migrated = schema(postgres_url)

    KeyFile(tmp_path / "keys.json").create()
    audit = {"keys_file": tmp_path / "keys.json"}
    settings = Settings(data_dir=tmp_path, database_url=postgres_url, listen="127.0.0.1:0", audit=audit)
    async with run(settings):
        with open_store(settings):
            assert schema(postgres_url) == migrated


def test_migrate_without_a_database_is_refused():
    assert "SELFRAG_DATABASE_URL" in failure(selfrag("migrate"))


def test_tables_from_a_newer_release_are_refused(postgres_url):
    with psycopg.connect(postgres_url) as connection:
        connection.execute("CREATE TABLE audit_format AS SELECT '9999' AS version_num")
    assert "newer selfrag" in failure(selfrag("migrate", SELFRAG_DATABASE_URL=postgres_url))
