"""SmolLM2-135M on each runtime. With the reflection tokens added, all must give the same distributions."""

import asyncio
import math
import os
from contextlib import contextmanager

import pytest

from selfrag.algorithm import native_format, tokens
from selfrag.algorithm.native_format import Layout
from selfrag.generation.engine import Chat
from selfrag.generation.service import GenerationServicer
from selfrag.v1.generation_pb2 import GenerateRequest, ReflectRequest
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.question_pb2 import Question
from selfrag.v1.reflection_pb2 import GROUP_RETRIEVE
from tests.support.checkpoints import SMOL, smol_with_markers
from tests.support.engines import embedded, engine_for, remote
from tests.support.real_servers import container, llama_server
from tests.support.serving import serving
from tests.support.stand_ins import Tgi, Vllm

pytestmark = pytest.mark.slow

PASSAGE = "Leave\nZoë gets 15 days of paid leave a year."
PROMPTS = [
    Layout(
        (
            native_format.header("How much leave does Zoë get?"),
            *native_format.opening(tokens.RETRIEVAL, PASSAGE),
        )
    ),
    Layout((native_format.header("Say hello."), *native_format.opening(tokens.NO_RETRIEVAL), "Hello there.")),
    Chat(f"{PASSAGE}\n\nHow much leave does Zoë get?", "She gets"),
]
# Containers run in half precision.
TOLERANCES = {"llamacpp": 0.005, "tgi": 0.005, "vllm": 0.005, "real tgi": 0.3, "real vllm": 0.3}


async def completions(generation):
    async with engine_for(generation) as engine:
        return (await engine.describe()).markers, [await engine.complete(prompt, 6) for prompt in PROMPTS]


@pytest.fixture(scope="module")
def expected():
    return asyncio.run(completions(embedded(smol_with_markers())))


@contextmanager
def served(name):
    folder, backend = smol_with_markers(), name.removeprefix("real ")
    if name in ("tgi", "vllm"):
        with serving({"tgi": Tgi, "vllm": Vllm}[name](folder)) as server:
            yield remote(backend, server.url)
    else:
        with (
            llama_server(folder, "--ctx-size", "512")
            if name == backend
            else container(backend, folder) as url
        ):
            yield remote(backend, url)


@pytest.mark.parametrize("name", TOLERANCES)
def test_a_server_agrees_with_the_embedded_engine(name, expected):
    with served(name) as generation:
        markers, got = asyncio.run(completions(generation))
    assert markers == expected[0]
    gaps, markers_compared = [], 0
    for ours, theirs in zip(expected[1], got, strict=True):
        assert ours.input_tokens == theirs.input_tokens
        assert ours.text == theirs.text or name.startswith("real ")
        for one, other in zip(ours.tokens, theirs.tokens, strict=False):
            known = {token.id: token.logprob for token in one.alternatives}
            shared = [token for token in other.alternatives if token.id in known]
            gaps += [abs(token.logprob - known[token.id]) for token in shared]
            markers_compared += sum(token.id in markers for token in shared)
            if one.text != other.text:
                break
            gaps.append(abs(one.logprob - other.logprob))
    assert markers_compared >= 5
    assert max(gaps) < TOLERANCES[name]


@pytest.mark.skipif(
    "TEST_CHECKPOINT" not in os.environ, reason="it needs a trained checkpoint on a TGI server"
)
async def test_a_trained_checkpoint_reflects_on_tgi_as_in_the_embedded_engine():
    """TEST_CHECKPOINT is a folder that `selfrag finetune train` wrote, and TEST_CHECKPOINT_URL serves it."""

    async def reflections(generation):
        async with engine_for(generation) as engine:
            servicer, question = (
                GenerationServicer(engine, "any"),
                Question(text="How much leave does Zoë get?"),
            )
            replies = [await servicer.Reflect(ReflectRequest(question=question, group=GROUP_RETRIEVE), None)]
            for text in (PASSAGE, "Cards are blue."):
                request = GenerateRequest(question=question, passages=[Passage(text=text)], max_new_tokens=30)
                replies.append(await servicer.Generate(request, None))
        return {
            (number, token): probability
            for number, reply in enumerate(replies)
            for reflection in reply.reflections
            for token, probability in reflection.probabilities.items()
        }

    ours = await reflections(embedded(os.environ["TEST_CHECKPOINT"]))
    theirs = await reflections(remote("tgi", os.environ["TEST_CHECKPOINT_URL"]))
    assert {tokens.RETRIEVAL, tokens.RELEVANT, tokens.FULLY_SUPPORTED} <= {token for _, token in ours}
    assert theirs == pytest.approx(ours, abs=0.01)


async def test_the_embedded_engine_runs_an_instruction_model_through_its_chat_template():
    question = Question(text="How many days of paid leave does Zoë get?")
    request = GenerateRequest(question=question, passages=[Passage(text=PASSAGE)], max_new_tokens=30)
    async with engine_for({"model": SMOL, "device": "cpu"}) as engine:
        assert not (await engine.describe()).markers
        candidate = (await GenerationServicer(engine, "embedded").Generate(request, None)).candidate
        counted = await engine.complete(Chat("Count from one to ten.", "1, 2, 3,"), 4)
    assert "15" in candidate.text
    assert math.exp(-3) < candidate.sequence <= 1
    assert counted.text.startswith(" 4")
