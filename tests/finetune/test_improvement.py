"""`selfrag finetune improve` beside a server. test_training_loop.py has it train a real model."""

import json
import shutil
from dataclasses import replace

import pytest

from selfrag import Client
from selfrag.app.confidence import refit_confidence
from selfrag.app.embedded import local_gateway, trial_gateway
from selfrag.app.improving import deployment
from selfrag.critique.aggregator import DEFAULT_PATH, Aggregator
from selfrag.errors import InvalidInputError, PreconditionError
from selfrag.finetune.improvement import Deployment, Improvement, Plan
from selfrag.finetune.layout import Part, render
from selfrag.finetune.training.files import write_rows
from selfrag.runtime.settings import Settings
from selfrag.v1 import events_pb2 as events
from tests.frontends.cli.process import failure, selfrag
from tests.support.scripted import Doc, Line


class TrainingReached(Exception):
    pass


def example(question, answer="5 euros", **more):
    return {"instruction": question, "output": render([Part(answer, "The fee is 5 euros.")], 5)[0], **more}


@pytest.fixture
def improve(client, tmp_path):
    """Run the stages up to training, with these curated rows."""

    def run(rows, held_out=(), **options):
        def curate(out):
            write_rows(out, rows)
            write_rows(out.with_suffix(".held-out.jsonl"), held_out)
            return {}

        def train(*_):
            raise TrainingReached

        (tmp_path / "work").mkdir(exist_ok=True)
        place = Deployment(client, curate, None, train, None)
        Improvement(place, replace(Plan("base"), **options), tmp_path / "work").run()

    return run


def test_too_little_data_is_refused_with_the_way_out_and_leaves_the_folder_free(improve):
    reviewed = [example("Is there a fee?", kind="correction", labelled_by="reviewer")]
    with pytest.raises(
        PreconditionError, match=r"1 examples .* of 100 needed, and 1 questions .* --generate"
    ):
        improve([example("Fee?")], reviewed)
    with pytest.raises(TrainingReached):
        improve([example("Fee?")], reviewed, min_examples=1, epochs=1)
    with pytest.raises(InvalidInputError, match="begun with other options"):
        improve([example("Fee?")], reviewed, min_examples=1, epochs=3)


def test_the_gate_asks_what_reviewers_answered_and_nothing_that_was_trained_on(improve, tmp_path):
    held_out = [
        example("Is there a fee?", "It is 5 euros.", kind="correction", labelled_by="reviewer"),
        example("Is there a fee?", "No.", kind="fault", labelled_by="reviewer"),
        example("Who says?", kind="supported", labelled_by="model"),
    ]
    with pytest.raises(TrainingReached):
        improve([example("Fee?"), example("is there a FEE")], held_out, min_examples=1)
    [asked], [learnt] = (
        [json.loads(line) for line in (tmp_path / "work" / f"{name}.jsonl").read_text().splitlines()]
        for name in ("held-out", "examples")
    )
    assert (asked["question"], asked["answers"]) == ("Is there a fee?", ["It is 5 euros."])
    assert learnt["instruction"] == "Fee?"


def test_services_that_cannot_be_reached_are_named_before_any_training(client, tmp_path):
    with pytest.raises(PreconditionError, match="SELFRAG_ADDRESSES__"):
        deployment(client, Settings(data_dir=tmp_path / "elsewhere"))


def test_the_candidates_gateway_is_reached_with_the_root_key(tmp_path):
    key = "k" * 40
    settings = Settings(data_dir=tmp_path, auth={"enabled": True, "root_key": key})
    with local_gateway(settings, shared=True) as address, Client(address, token=key) as client:
        assert deployment(client, settings).precision == "int8"


def test_the_confidence_model_in_service_is_never_replaced(tmp_path):
    variables = {"SELFRAG_CRITIQUE__AGGREGATOR": str(shutil.copy(DEFAULT_PATH, tmp_path / "aggregator.json"))}
    done = selfrag(
        "finetune",
        "improve",
        "--work",
        str(tmp_path),
        "--confidence-only",
        SELFRAG_DATA_DIR=str(tmp_path / "data"),
        **variables,
    )
    assert "is in service" in failure(done)


def test_confidence_is_refitted_on_reviews_but_not_on_those_that_a_complaint_brought(
    client, script, tmp_path
):
    script.docs, out = [Doc("fee", [Line("5 euros")])], tmp_path / "aggregator.json"

    def review(numbers, verdict, *, complained=False):
        for number in numbers:
            request_id = client.answer(f"Fee {number}?").request_id
            if complained:
                client.send_feedback(request_id, helpful=False)
            client.audit.review(request_id, events.Review(verdict=verdict, this_request_only=True))

    review(range(3), events.REVIEW_VERDICT_APPROVED)
    review(range(3, 5), events.REVIEW_VERDICT_REJECTED, complained=True)
    assert refit_confidence(client, Settings(), out) == {"reviews": 3, "approved": 3, "better": False}
    assert not out.exists()
    review(range(5, 32), events.REVIEW_VERDICT_REJECTED)
    assert refit_confidence(client, Settings(), out)["better"]
    assert Aggregator(out).log_odds("written", {}) < Aggregator().log_odds("written", {}) - 1


@pytest.mark.slow
def test_a_trial_gateway_shares_a_running_servers_documents_and_record(real, real_data_dir):
    with (
        trial_gateway(Settings(data_dir=real_data_dir), "google/flan-t5-small") as address,
        Client(address, timeout=1200) as trial,
    ):
        answer = trial.answer("How much is the fee for a replacement card?", plain=True)
    assert real.audit.get_request(answer.request_id).summary.model.startswith("google/flan-t5-small@")
