"""What the log shows and withholds, and the settings."""

import json
import logging
import socket
import subprocess
import sys

import pytest

from selfrag import InvalidInputError, NotFoundError, PreconditionError, UnavailableError
from selfrag.runtime.database import open_database
from selfrag.runtime.settings import Settings, load_settings
from selfrag.runtime.telemetry import observed

logger = logging.getLogger("selfrag.test")
NAME = "Ingrid"


def crash():
    try:
        raise ExceptionGroup(NAME, [KeyError(NAME)]) from UnavailableError("the database is down")
    except ExceptionGroup:
        logger.exception("It failed")


def test_a_traceback_keeps_its_lines_and_types_and_only_the_deployments_messages(capsys):
    with observed(Settings(), ["audit"]):
        crash()
        logger.warning("%s, %s", NotFoundError(NAME), UnavailableError("cannot reach audit"))
        logging.getLogger("library").warning(NAME)
        logger.warning("%d", NAME)
    log = capsys.readouterr().err
    assert NAME not in log
    for words in ("in crash\n", "\nKeyError\n", "UnavailableError: the database is down", "library logged"):
        assert words in log
    assert "NotFoundError, cannot reach audit\n" in log
    assert "selfrag.test logged" in log


def test_unredacted_shows_messages_but_never_a_secret(capsys):
    settings = Settings(
        telemetry={"log_unredacted": True, "log_format": "json"},
        database_url="postgresql://selfrag:open%20sesame@db/selfrag",
        retrieval={"qdrant_api_key": "qdrant-key\n"},
    )
    with observed(settings, ["audit"]):
        crash()
        logging.getLogger("library").warning("open sesame, %s\n%r", "open%20sesame", b"qdrant-key\n")
    first, second = map(json.loads, capsys.readouterr().err.splitlines())
    assert f"KeyError: '{NAME}'" in first["exception"]
    assert (first["level"], first["service"], first["message"]) == ("error", "selfrag-audit", "It failed")
    assert second["message"] == "***, ***\nb'***\\n'"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("otlp_endpoint", "collector:4317"),
        ("otlp_endpoint", "http://collector:4318/v1/traces"),
        ("otlp_endpoint", "https://me:sesame@collector:4317"),
        ("otlp_endpoint", "http://collector:sesame"),
        ("metrics_listen", "9464"),
        ("metrics_listen", "localhost:99999"),
        ("trace_ratio", 2),
    ],
)
def test_a_wrong_setting_is_named_and_not_repeated(name, value):
    with pytest.raises(InvalidInputError, match=f"^SELFRAG_TELEMETRY__{name.upper()}: ") as raised:
        load_settings(telemetry={name: value})
    assert "sesame" not in str(raised.value)


def test_a_password_with_a_bare_at_sign_is_not_taken_for_a_host(tmp_path):
    settings = Settings(database_url=f"postgresql://selfrag:open@sesame@/selfrag?host={tmp_path}")
    with pytest.raises(InvalidInputError, match="write it as %40") as raised:
        open_database(settings, "audit", tmp_path)
    assert "sesame" not in str(raised.value)


def test_a_metrics_port_in_use_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = Settings(telemetry={"metrics_listen": f"127.0.0.1:{taken.getsockname()[1]}"})
        with pytest.raises(PreconditionError, match="METRICS_LISTEN"), observed(settings, ["audit"]):
            pass


def test_telemetry_that_is_off_is_not_even_imported():
    program = """
import sys
import selfrag.frontends.cli, selfrag.gateway.service
from selfrag.runtime import settings, telemetry
with telemetry.observed(settings.Settings(), ["gateway"]):
    assert not telemetry.server_interceptors([]) + telemetry.client_interceptors()
assert not {"opentelemetry", "prometheus_client"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
