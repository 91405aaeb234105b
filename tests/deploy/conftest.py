import pytest

from tests.deploy.host import Host


@pytest.fixture
def host(tmp_path):
    with Host(tmp_path) as host:
        yield host
