"""`make cluster`, on the real models."""

import subprocess
import sys

import pytest

from tests.deploy.host import ROOT


@pytest.mark.usefixtures("kafka_broker", "postgres_server")  # To be skipped where those cannot run.
def test_seven_processes_take_a_question_to_a_verified_topic_and_a_training_example():
    command = [sys.executable, "-m", "scripts.cluster"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=1800)
    assert result.returncode == 0, result.stdout + result.stderr
    assert len({line.split()[-1] for line in result.stdout.splitlines() if " is process " in line}) == 7
    assert "Intact: events 1 to" in result.stdout
    assert "[Relevant]The daily limit for cash withdrawals is €500.[Fully supported]" in result.stdout
