"""Faults of PostgreSQL and of its clients that close no connection."""

import psycopg
import pytest
import sqlalchemy as sa

from selfrag import UnavailableError
from selfrag.audit.service import MIGRATIONS
from selfrag.runtime import database
from selfrag.runtime.settings import Settings

INSERT = sa.text("INSERT INTO notes VALUES (1)")
LOCK = sa.text("LOCK TABLE notes")


@pytest.fixture
def admin(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute("CREATE TABLE notes (id int)")
        yield connection


@pytest.fixture
def store(postgres_url, admin):
    engine = database.open_database(Settings(database_url=postgres_url), "audit", MIGRATIONS)
    yield database.Database(engine, "audit")
    engine.dispose()


def test_a_writer_that_stalls_gives_up_its_locks_and_its_changes(store, admin, monkeypatch):
    monkeypatch.setattr(database, "IDLE_WRITE_TIMEOUT", "200ms")
    with pytest.raises(UnavailableError), store.writing() as stalled:
        stalled.execute(LOCK)
        stalled.execute(INSERT)
        admin.execute("SET lock_timeout = '60s'")
        assert admin.execute("SELECT count(*) FROM notes").fetchone() == (0,)


def test_connections_to_a_server_that_became_read_only_are_replaced(store):
    with store.writing() as connection:
        connection.execute(sa.text("SET default_transaction_read_only = on"))
    with pytest.raises(UnavailableError, match="read-only"), store.writing() as connection:
        connection.execute(INSERT)
    with store.writing() as connection:
        assert connection.execute(INSERT).rowcount == 1


def test_dead_connections_are_probed_and_the_url_may_say_how(postgres_url):
    settings = Settings(database_url=f"{postgres_url}?keepalives_idle=99")
    engine = database.open_database(settings, "audit", MIGRATIONS)
    with engine.connect() as connection:
        parameters = connection.connection.driver_connection.info.get_parameters()
    engine.dispose()
    assert (parameters["keepalives_idle"], parameters["tcp_user_timeout"]) == ("99", "30000")
