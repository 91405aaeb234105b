"""The Go and Java examples generate their stubs from protos/, and call a gateway that asks for a key."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from selfrag import Client
from selfrag.v1.keys_pb2 import ROLE_ASK, ApiKey
from tests.support.scripted import Doc, Line, scripted_gateway

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"
ROOT_KEY = "k" * 32
COMMANDS = {
    "go": (["go", "generate"], ["go", "run", "."]),
    "java": (
        ["mvn", "--batch-mode", "--quiet", "compile"],
        ["java", "-cp", "target/classes:target/dependency/*", "Ask"],
    ),
}


@pytest.mark.parametrize("language", COMMANDS)
def test_an_example_streams_a_cited_answer_and_fails_on_a_wrong_key(language, script, tmp_path):
    build, ask = COMMANDS[language]
    if not shutil.which(build[0]):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{build[0]} is not on PATH")

    def run(command, **variables):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # For buf.
        environment = os.environ | {"PATH": path} | variables
        return subprocess.run(
            command, cwd=EXAMPLES / language, env=environment, capture_output=True, text=True, timeout=900
        )

    built = run(build)
    assert built.returncode == 0, built.stdout + built.stderr
    script.docs = [Doc("fees.md", [Line("One."), Line("Two.")], text="A transfer costs 5 euros.")]
    with (
        scripted_gateway(script, tmp_path, auth={"enabled": True, "root_key": ROOT_KEY}) as address,
        Client(address, token=ROOT_KEY) as admin,
    ):
        key = admin.keys.create(ApiKey(name="example", roles=[ROLE_ASK])).secret
        answered = run([*ask, "What does it cost?"], SELFRAG_SERVER=address, SELFRAG_TOKEN=key)
        refused = run([*ask, "What does it cost?"], SELFRAG_SERVER=address, SELFRAG_TOKEN="wrong")
        assert answered.returncode == 0, answered.stderr
        [recorded] = admin.audit.list_requests().requests
    citation = "  fees.md: A transfer costs 5 euros."
    outcome = f"OUTCOME_SUPPORTED {recorded.request_id}"
    assert answered.stdout.splitlines() == ["One.", citation, "Two.", citation, outcome]
    assert refused.returncode and "the API key is unknown" in refused.stderr
