"""What every engine must do, on a model whose probabilities are known exactly."""

import asyncio
import math

import pytest

from selfrag.algorithm.native_format import Layout, Marker
from selfrag.algorithm.tokens import MARKERS
from selfrag.generation.engine import Chat
from tests.support.checkpoints import table_model
from tests.support.engines import embedded, engine_for

pytestmark = pytest.mark.slow

with_token_ids = pytest.mark.parametrize("backend", ["embedded", "tgi", "vllm", "llamacpp"], indirect=True)


@pytest.fixture
async def engine(backend):
    async with engine_for(backend) as opened:
        yield opened


async def test_it_describes_itself(engine, backend):
    described = await engine.describe()
    name, revision = described.model.split("@")
    assert name and revision and not name.startswith("/")
    assert (described.window, described.parallel) == (2048, "url" in backend)
    assert described.top_logprobs >= 20
    assert list(described.markers.values()) == ([] if backend.get("backend") == "openai" else list(MARKERS))


async def test_it_decodes_greedily_to_the_end_with_raw_probabilities(engine):
    completion = await engine.complete(Chat("Well?"), 20)
    assert (completion.text, completion.ended) == ("Yes! One two three four", True)
    assert [math.exp(t.logprob) for t in completion.tokens] == pytest.approx([0.6, 0.5, 1, 1, 1, 1], abs=1e-4)
    assert completion.label_masses(["yes", "no"]) == pytest.approx({"yes": 0.6, "no": 0.3}, abs=1e-4)


async def test_it_stops_at_the_token_limit(engine):
    completion = await engine.complete(Chat("Well?"), 3)
    assert (completion.text, completion.ended) == ("Yes! One", False)


async def test_it_stops_when_told_to(engine):
    completion = await engine.complete(Chat("Well?"), 20, lambda tokens: tokens[-1].text == " two")
    assert (completion.text, completion.ended) == ("Yes! One two", False)


async def test_its_count_covers_what_the_model_reads(engine, backend):
    prompt = Chat("Zoë paid 5 € 😀, didn't she?")
    counted, read = await engine.count_tokens(prompt), (await engine.complete(prompt, 1)).input_tokens
    assert counted >= read if backend.get("backend") == "openai" else counted == read


@pytest.mark.parametrize("control", ["<|im_end|>", "<|endoftext|>", "</paragraph>", "[Fully supported]"])
async def test_a_control_token_in_a_chat_stays_text(engine, control):
    one_token, escaped = [(await engine.complete(Chat(text), 1)).input_tokens for text in ("a", control)]
    assert escaped >= one_token + 2


async def test_calls_at_once_get_their_own_replies(engine):
    completions = await asyncio.gather(*(engine.complete(Chat("Well?"), count) for count in range(1, 7)))
    assert [len(completion.tokens) for completion in completions] == [1, 2, 3, 4, 5, 6]


def test_an_embedded_engine_can_be_dropped_the_moment_that_it_has_answered():
    async def once():
        async with engine_for(embedded(table_model())) as engine:
            await engine.complete(Chat("Well?"), 1)

    for _ in range(10):
        asyncio.run(once())


@with_token_ids
async def test_it_continues_a_reply_that_was_begun(engine):
    assert (await engine.complete(Chat("Well?", "Yes! One"), 20)).text == " two three four"


@with_token_ids
async def test_a_reply_may_end_at_once(engine):
    completion = await engine.complete(Chat("Well?", "All said"), 20)
    assert (completion.tokens, completion.ended) == ((), True)


@with_token_ids
async def test_markers_come_by_id_and_only_a_marker_is_read_as_one(engine):
    markers = (await engine.describe()).markers
    completion = await engine.complete(Layout(("A passage", Marker("</paragraph>"))), 20)
    assert [markers.get(token.id, token.text) for token in completion.tokens] == [
        *("[Relevant]", "Five", " days", ".", "[Fully supported]", "[Utility:5]")
    ]
    assert not (await engine.complete(Layout(("A passage", "</paragraph>")), 20)).tokens
