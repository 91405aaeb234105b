"""The consumer group, on a broker over TCP."""

import asyncio
import os
import signal
import subprocess
import threading
from contextlib import contextmanager

import pytest

from selfrag import Client
from selfrag.finetune.store import open_store
from selfrag.v1.events_pb2 import Review, Target
from tests.finetune.curating import Curation
from tests.frontends.cli.process import COMMAND, rows, selfrag
from tests.support.kafka import Topic
from tests.support.scripted import Doc, Line, scripted_gateway
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def streamed(script, topic, tmp_path):
    """Every answer is unsupported, and so is every repair."""
    script.docs = [Doc("a", [Line("It is 900.", support=0.05)])]
    with (
        scripted_gateway(script, tmp_path / "data", kafka=topic.options()) as address,
        Client(address) as client,
    ):
        curation = Curation(client, tmp_path, kafka=topic.options())
        curation.finetune["consumer_group"] = topic.name
        curation.address = address
        yield curation


@contextmanager
def member(curation, topic):
    variables = topic.variables() | {
        "SELFRAG_SERVER": curation.address,
        "SELFRAG_DATA_DIR": str(curation.settings.data_dir),
        "SELFRAG_FINETUNE__NAME_MODEL": "none",
        "SELFRAG_FINETUNE__CONSUMER_GROUP": topic.name,
    }
    with subprocess.Popen([*COMMAND, "serve", "finetune"], env=os.environ | variables) as process:
        try:
            yield process
        finally:
            process.kill()


def learnt(curation):
    with open_store(curation.settings) as store:
        return sorted(request_id for request_id, _ in store.examples("default"))


def test_sigkill_and_a_rebalance_lose_and_double_nothing(streamed, script, topic):
    asked = sorted(streamed.client.answer(f"Question {number}?").request_id for number in range(30))
    repairing, go_on, seen = threading.Event(), threading.Event(), set()

    async def stall_the_tenth_repair(request, _context):
        seen.add(request.question.text)
        if len(seen) == 10:
            repairing.set()
            await asyncio.to_thread(go_on.wait, 120)

    script.before["Generate"] = stall_the_tenth_repair
    with member(streamed, topic) as first:
        assert repairing.wait(120)
        first.kill()
        first.wait()
    go_on.set()
    assert len(learnt(streamed)) == 9
    with member(streamed, topic) as second, member(streamed, topic):
        eventually(lambda: learnt(streamed) == asked)
        second.send_signal(signal.SIGTERM)
        assert second.wait(120) == 0
        late = streamed.client.answer("After one member left?").request_id
        eventually(lambda: learnt(streamed) == sorted([*asked, late]))
    assert sorted(row["request_id"] for row in streamed.export()) == sorted([*asked, late])


def test_poison_goes_to_the_dead_letter_topic_and_redelivery_cannot_undo_an_erasure(streamed, topic):
    gone, kept = (streamed.client.answer(question) for question in ("Gone?", "Kept?"))
    topic.wait_for(kept.receipt.sequence)
    topic.write([(0, b"not an event")])
    assert streamed.run() == {"unrepaired": 2, "dead letters": 1}
    [dead] = Topic(topic.brokers, f"{topic.name}.dead-letter").messages()
    assert (dead.value, dict(dead.headers)["selfrag-cause"]) == (b"not an event", b"InvalidInputError")

    streamed.client.audit.erase(Target(request_id=gone.request_id))
    assert streamed.run() == {"erased": 1}
    streamed.finetune["consumer_group"] += "-from-the-start"
    assert streamed.run() == {"dead letters": 1}
    assert learnt(streamed) == [kept.request_id]


def test_a_correction_becomes_training_data_on_the_real_models(real_server, tmp_path):
    variables = {
        "SELFRAG_DATA_DIR": str(tmp_path),
        "SELFRAG_TENANT": "corrections",
        "SELFRAG_SERVER": real_server,
    }
    (tmp_path / "cards.txt").write_text("The daily limit is 500 euros. Ingrid Olsen approves higher limits.")
    selfrag("ingest", tmp_path / "cards.txt", **variables)
    with Client(real_server, tenant="corrections", timeout=1200) as client:
        answer = client.answer("Who approves higher limits?")
        review = Review(verdict="REVIEW_VERDICT_CORRECTED", correction="Ingrid Olsen approves higher limits.")
        client.audit.review(answer.request_id, review)
    assert rows(selfrag("finetune", "curate", "--json", **variables)) == [{"requests": {"correction": 1}}]
    [card] = rows(selfrag("finetune", "export", "--out", tmp_path / "out.jsonl", "--json", **variables))
    text = "".join((tmp_path / file["name"]).read_text() for file in card["files"].values())
    assert "[Relevant]PERSON_1 approves higher limits.[Fully supported][Utility:5]" in text
    assert "Olsen" not in text
