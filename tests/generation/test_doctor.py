"""`selfrag doctor`."""

import json
import subprocess
import sys

import pytest

from selfrag.app import doctor
from selfrag.runtime.settings import Settings
from tests.support.checkpoints import table_model
from tests.support.engines import remote
from tests.support.scripted import Script, scripted_gateway
from tests.support.serving import serving
from tests.support.stand_ins import TextOnlyChat

pytestmark = pytest.mark.slow


@pytest.fixture
def generator_only(monkeypatch):
    monkeypatch.setattr(doctor, "CHECKS", {"generator": doctor.check_generator})


def worst(*arguments, **settings):
    findings = list(doctor.diagnose(Settings(**settings), *arguments))
    return max(findings, key=lambda finding: ("ok", "warning", "problem").index(finding.status))


def run(*arguments):
    command = [sys.executable, "-c", "from selfrag.frontends.cli import main; main()", "doctor", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_sound_deployment_passes(real_server):
    result = run("--server", real_server, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"]) == (0, True)
    passed = {finding["check"] for finding in report["findings"] if finding["status"] == "ok"}
    assert passed >= {"generator", "critics", "documents"}


def test_one_problem_fails_the_command_and_the_other_checks_still_run(tgi, monkeypatch, tmp_path):
    tgi.max_top = 5
    monkeypatch.setenv("SELFRAG_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("SELFRAG_GENERATION__BACKEND", "tgi")
    monkeypatch.setenv("SELFRAG_GENERATION__URL", tgi.url)
    result = run()
    assert (result.returncode, result.stderr.splitlines()[-1]) == (
        1,
        "error: these checks found a problem: generator",
    )
    assert "--max-top-n-tokens 20" in result.stdout
    assert "selfrag ingest" in result.stdout


def test_a_servers_limit_shows_through_a_gateway(tgi, tmp_path, generator_only):
    tgi.max_top = 5
    with scripted_gateway(
        Script(), tmp_path, ("retrieval", "critique"), generation=remote("tgi", tgi.url)
    ) as at:
        assert "--max-top-n-tokens" in worst(at).detail


def test_a_servers_error_is_the_finding(tgi, generator_only):
    assert worst(generation=remote("tgi", tgi.url)).status == "ok"
    tgi.key = "right"
    assert "SELFRAG_GENERATION__API_KEY" in worst(generation=remote("tgi", tgi.url)).detail


@pytest.mark.parametrize("preset, status", [("balanced", "warning"), ("paper", "problem")])
def test_having_no_log_probabilities_is_a_problem_only_without_the_critics(preset, status, generator_only):
    with serving(TextOnlyChat(table_model(native=False))) as server:
        finding = worst(generation=remote("openai", server.url), policy={"preset": preset})
    assert (finding.status, "absent" in finding.detail) == (status, True)
