import pytest

from selfrag import InvalidInputError
from selfrag.runtime.settings import load_settings
from selfrag.runtime.settings.variables import warn_of_unknown_variables


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("SELFRAG_DATADIR", "SELFRAG_DATA_DIR"),
        ("SELFRAG_GENERATION_MODEL", "SELFRAG_GENERATION__MODEL"),
        ("SELFRAG_CRITIC__SUPPORT_MODEL", "SELFRAG_CRITIQUE__SUPPORT_MODEL"),
    ],
)
def test_a_misspelt_variable_is_named_with_the_one_that_was_meant(monkeypatch, caplog, name, meant):
    monkeypatch.setenv(name, "secret")
    warn_of_unknown_variables()
    assert caplog.messages == [f"warning: {name} is no setting, and is ignored; did you mean {meant}?"]


def test_settings_and_kubernetes_service_variables_pass_in_silence(monkeypatch, caplog):
    settings = ["SERVER", "TENANT", "LISTEN", "POLICY__BEAM_WIDTH", "MODELS__THREADS"]
    links = ["PORT", "GATEWAY_SERVICE_HOST", "GATEWAY_SERVICE_PORT_GRPC", "GATEWAY_PORT_50051_TCP_ADDR"]
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "1")
    for name in settings + links:
        monkeypatch.setenv(f"SELFRAG_{name}", "1")
    warn_of_unknown_variables()
    assert caplog.messages == []


def test_outside_a_cluster_a_port_variable_is_a_mistake(monkeypatch, caplog):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setenv("SELFRAG_PORT", "8000")
    warn_of_unknown_variables()
    assert caplog.messages == ["warning: SELFRAG_PORT is no setting, and is ignored"]


def test_a_wrong_setting_is_reported_without_the_validators_preamble(monkeypatch):
    monkeypatch.setenv("SELFRAG_AUTH__ENABLED", "true")
    monkeypatch.setenv("SELFRAG_AUTH__ROOT_KEY", "short")
    with pytest.raises(InvalidInputError, match="SELFRAG_AUTH: ROOT_KEY needs 32 characters"):
        load_settings()
