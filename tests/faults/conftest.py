import pytest

from tests.support.postgres import running_postgres


@pytest.fixture(scope="module")
def postgres():
    """A server of the module's own, since its tests kill it."""
    with running_postgres() as server:
        yield server
