import json
import os
import subprocess
import sys
import threading
from contextlib import asynccontextmanager

import pytest

from selfrag import Client
from selfrag.app.embedded import in_background, local_gateway
from selfrag.errors import PreconditionError
from selfrag.runtime.data_folder import DataFolder, FolderInUseError
from selfrag.runtime.settings import Settings

HOLDER = """
import pathlib, sys
from selfrag.runtime.data_folder import DataFolder
folder = DataFolder(pathlib.Path(sys.argv[1]))
with folder.locked():
    folder.advertise("stale")
    print(flush=True)
    sys.stdin.read()
"""


def refusal(path):
    with pytest.raises(PreconditionError) as raised, DataFolder(path).locked():
        pass
    return raised.value


def test_a_folder_in_use_names_its_holder_and_is_free_afterwards(tmp_path):
    with DataFolder(tmp_path).locked():
        assert f"in use by process {os.getpid()}; wait" in str(refusal(tmp_path))
    with DataFolder(tmp_path).locked():
        pass
    assert not (tmp_path / "owner.json").exists()


def test_a_second_server_is_told_where_the_first_listens(tmp_path):
    with (folder := DataFolder(tmp_path)).locked():
        folder.advertise("host:1")
        assert "which serves it on host:1" in str(refusal(tmp_path))


@pytest.mark.parametrize("content", ["", "{", "7", "[1]"])
def test_a_spoilt_owner_file_still_gives_a_clear_refusal(tmp_path, content):
    with DataFolder(tmp_path).locked():
        (tmp_path / "owner.json").write_text(content)
        assert "in use by another process" in str(refusal(tmp_path))


def test_a_file_is_no_data_folder(tmp_path):
    (tmp_path / "file").touch()
    assert "it is a file; set SELFRAG_DATA_DIR" in str(refusal(tmp_path / "file"))


def test_a_killed_servers_address_is_not_used(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert refusal(tmp_path).address == "stale"
        holder.kill()
    with local_gateway(Settings(data_dir=tmp_path)) as address, Client(address) as client:
        assert list(client.list_documents()) == []
        assert json.loads((tmp_path / "owner.json").read_text())["address"] == ""


def test_a_command_waits_for_a_server_that_has_no_address_yet(tmp_path):
    with (folder := DataFolder(tmp_path)).locked():
        threading.Timer(0.3, folder.advertise, ["host:1"]).start()
        with local_gateway(Settings(data_dir=tmp_path), wait_seconds=60) as address:
            assert address == "host:1"


def test_a_command_gives_up_on_a_folder_that_another_command_keeps(tmp_path):
    gateway = local_gateway(Settings(data_dir=tmp_path), wait_seconds=0)
    with DataFolder(tmp_path).locked(), pytest.raises(FolderInUseError), gateway:
        pass


def test_background_services_are_closed_after_ctrl_c():
    closed = []

    @asynccontextmanager
    async def services():
        yield
        closed.append(True)

    with pytest.raises(KeyboardInterrupt), in_background(services()):
        raise KeyboardInterrupt
    assert closed
