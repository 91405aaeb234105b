"""The files in infra/. test_cluster.py runs their queries."""

import subprocess
from pathlib import Path

import pytest

from tests.runtime.telemetry.watching import INFRA, program


@pytest.mark.slow
def test_promtool_accepts_the_configuration_and_the_alerts_fire_when_they_should():
    promtool = program("promtool")
    subprocess.run([promtool, "check", "config", INFRA / "prometheus.yaml"], check=True)
    subprocess.run([promtool, "test", "rules", Path(__file__).with_name("alerts_test.yaml")], check=True)
