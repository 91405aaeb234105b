"""A process that starts while something it needs is down, or is told to stop before it is ready."""

import os
import signal
import subprocess
import sys

import pytest

from selfrag import UnavailableError
from selfrag.app import SERVICES
from tests.faults.load import health
from tests.frontends.cli.process import COMMAND, failure, selfrag
from tests.support.cluster import ANSWER, PATIENCE, QUESTION, Cluster, eventually
from tests.support.serving import HttpError, serving

WAITING = "Not ready, and trying again"


@pytest.fixture
def alone(tmp_path):
    with Cluster(tmp_path, layout={"all": SERVICES}) as cluster:
        yield cluster


class ChatServer:
    """Answers 503, as an inference server does while it loads its model."""

    def __init__(self):
        self.key, self.requests, self.replies, self.loaded = None, [], [], False

    def v1_models(self, _body):
        if not self.loaded:
            raise HttpError(503)
        return {"data": [{"id": "served"}]}

    def v1_chat_completions(self, _body):
        yield {"choices": [{"delta": {"content": "Hello"}, "finish_reason": "length"}]}


def test_a_server_waits_for_its_database(postgres, tmp_path):
    postgres.kill()
    with Cluster(tmp_path, f"{postgres.url}/postgres", {"all": SERVICES}) as cluster:
        cluster.start(wait=False)
        cluster.wait_for("all", f"{WAITING}: cannot open the")
        with cluster.client() as client, pytest.raises(UnavailableError):
            client.answer(QUESTION)
        postgres.start()
        cluster.wait_for("all", "Serving")
        cluster.seed()
        with cluster.client() as client:
            assert client.answer(QUESTION).text == ANSWER


def test_a_server_waits_for_its_inference_server_and_says_so_once(tmp_path):
    with serving(ChatServer()) as chat:
        variables = {"SELFRAG_GENERATION__BACKEND": "openai", "SELFRAG_GENERATION__URL": chat.url}
        with Cluster(
            tmp_path, layout={"generation": ["generation"]}, command=COMMAND, **variables
        ) as cluster:
            cluster.start(wait=False)
            cluster.wait_for("generation", f"{WAITING}: the openai server")
            eventually(lambda: len(chat.requests) > 6)
            assert health(cluster.ports["generation"]) == "NOT_SERVING"
            chat.loaded = True
            cluster.wait_for("generation", "Serving")
            assert health(cluster.ports["generation"]) == "SERVING"
            assert cluster.log("generation").count(WAITING) == 1


def test_a_damaged_database_file_is_not_waited_for(tmp_path):
    (tmp_path / "audit.db").write_text("This is no database. " * 100)
    result = selfrag("serve", "audit", "--listen", "127.0.0.1:0", SELFRAG_DATA_DIR=str(tmp_path))
    assert "cannot open the audit database: file is not a database" in failure(result)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_while_a_model_loads_ends_the_server_cleanly(alone, number):
    with alone.holding("ready") as reached:
        alone.start(wait=False)
        reached()
        assert health(alone.ports["all"]) == "NOT_SERVING"
        alone.processes["all"].send_signal(number)
        assert alone.processes["all"].wait(PATIENCE) == 0
    assert alone.log("all") == "Draining\n"
    assert not (alone.folder / "data/owner.json").exists()


def test_ctrl_c_ends_a_command_whose_model_is_busy_and_leaves_it_on_the_record(alone):
    def run(*arguments):
        # A test run in the background inherits an ignored SIGINT.
        heed = "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        program = heed + "runpy.run_module('tests.support.cluster', run_name='__main__')"
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-c", program, *arguments]
        return subprocess.Popen(command, env=os.environ | alone.variables, text=True, **pipes)

    (alone.folder / "note.txt").write_text("This is stuck")
    with alone.holding("stuck") as reached:
        process = run("ingest", alone.folder / "note.txt")
        reached()
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=PATIENCE)[1].strip(), process.returncode) == (
            "error: interrupted",
            130,
        )
    assert '"CANCELLED"' in run("audit", "export").communicate(timeout=PATIENCE)[0]
