import signal

import pytest

from selfrag import Client, UnavailableError
from selfrag.app import SERVICES
from tests.frontends.cli.process import failure, rows, selfrag
from tests.support.scripted import SCRIPTED

pytestmark = pytest.mark.slow


def test_services_work_as_separate_processes_and_end_cleanly_on_sigterm(serve, monkeypatch):
    selection, address, _ = serve("selection")
    monkeypatch.setenv("SELFRAG_ADDRESSES__SELECTION", address)
    _, address, _ = serve(*(name for name in SERVICES if name not in (*SCRIPTED, "selection")))
    with Client(address) as client:
        assert client.answer("Why?").text == "A fact."
        selection.send_signal(signal.SIGTERM)
        assert selection.wait() == 0
        with pytest.raises(UnavailableError, match="selection"):
            client.answer("Why?")


def test_a_command_finds_the_server_that_holds_its_folder_and_a_second_server_is_refused(serve):
    _, address, _ = serve(*(name for name in SERVICES if name not in ("generation", "critique")))
    [result] = rows(selfrag("verify", "A fact.", "--evidence", "Words.", "--json"))
    assert result["support"] == 0.9  # Only the script says so.
    assert f"which serves it on {address}" in failure(selfrag("serve", "--listen", "127.0.0.1:0"))


def test_a_lone_gateway_names_the_addresses_that_it_lacks():
    assert "SELFRAG_ADDRESSES__SELECTION" in failure(selfrag("serve", "gateway", "--listen", "127.0.0.1:0"))


@pytest.mark.parametrize("stopped", ["gateway", "audit"])
def test_a_followed_tail_does_not_hold_a_stopping_server(serve, monkeypatch, stopped):
    audit, address, _ = serve("audit")
    monkeypatch.setenv("SELFRAG_ADDRESSES__AUDIT", address)
    gateway, address, _ = serve(*(name for name in SERVICES if name not in (*SCRIPTED, "audit")))
    with Client(address) as client:
        events = client.audit.tail(1, follow=True)
        assert next(events).event.read.method == "Tail"
        process = gateway if stopped == "gateway" else audit
        process.send_signal(signal.SIGTERM)
        assert process.wait(timeout=15) == 0
        with pytest.raises(UnavailableError, match="the server is stopping"):
            next(events)
