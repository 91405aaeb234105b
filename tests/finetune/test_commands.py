"""What the fine-tuning commands say when they have nothing to work with."""

import threading

from selfrag import UnauthenticatedError
from selfrag.finetune.curation import service
from selfrag.runtime.settings import load_settings
from tests.frontends.cli.process import failure, selfrag


def test_a_consumer_without_a_key_logs_which_one_it_needs(client, monkeypatch, caplog):
    stop = threading.Event()

    def refuse(*_, **__):
        stop.set()
        raise UnauthenticatedError("this needs an API key or token")

    monkeypatch.setattr(service, "curate", refuse)
    service.serve(load_settings(), client, stop)
    assert "needs a SELFRAG_TOKEN with the ask and review roles" in caplog.text


def test_an_export_needs_a_name_and_an_empty_one_points_to_curation(tmp_path):
    def export(out):
        return selfrag("finetune", "export", "--out", out, SELFRAG_DATA_DIR=str(tmp_path))

    assert failure(export("")) == "error: --out takes a file's name"
    assert "`selfrag finetune curate`" in export(tmp_path / "train.jsonl").stderr
