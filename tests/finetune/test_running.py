"""What the fine-tuning commands say when they have nothing to work with."""

import threading

from selfrag import UnauthenticatedError
from selfrag.finetune.curation import running
from selfrag.runtime.settings import load_settings


def test_a_consumer_without_a_key_logs_which_one_it_needs(client, monkeypatch, caplog):
    stop = threading.Event()

    def refuse(*_, **__):
        stop.set()
        raise UnauthenticatedError("this needs an API key or token")

    monkeypatch.setattr(running, "curate", refuse)
    running.serve(load_settings(), client, stop)
    assert "needs a SELFRAG_TOKEN with the ask and review roles" in caplog.text
