"""Whether a model counts as small or as capable."""

from dataclasses import replace

import pytest

from selfrag.generation.service import GenerationServicer
from selfrag.v1.generation_pb2 import DescribeRequest
from tests.support import tiny_models
from tests.support.engines import Playback, embedded, engine_for, remote


async def is_small(engine, profile=None):
    servicer = GenerationServicer(engine, "embedded", profile=profile)
    return (await servicer.Describe(DescribeRequest(), None)).small


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize(
    ("model", "profile", "small"),
    [
        ("google/flan-t5-base@1", None, True),
        ("bigscience/mt0-base@1", None, True),
        ("Qwen/Qwen3-8B@t5", None, False),
        ("gpt5@1", None, False),
        ("google/flan-t5-xxl@1", "capable", False),
        ("HuggingFaceTB/SmolLM2-135M@1", "small", True),
    ],
)
async def test_the_profile_follows_the_setting_or_the_name_wherever_the_model_runs(
    model, profile, small, parallel
):
    engine = Playback()
    engine.description = replace(engine.description, model=model, parallel=parallel)
    assert await is_small(engine, profile) is small


@pytest.mark.slow
async def test_a_fine_tuned_t5_is_small_whatever_its_folder_is_called(tmp_path, monkeypatch):
    monkeypatch.setenv("SELFRAG_MODELS__CACHE_DIR", str(tmp_path / "cache"))
    tiny_models.t5(tmp_path / "v2")
    async with engine_for(embedded(tmp_path / "v2")) as engine:
        assert await is_small(engine)


@pytest.mark.slow
@pytest.mark.parametrize("closes_input", [False, True])
async def test_a_checkpoint_on_tgi_is_an_encoder_decoder_if_its_input_ends_with_a_token(tgi, closes_input):
    tokenize, end = tgi.tokenize, {"id": tgi.tokenizer.eos_token_id, "text": "", "start": 0, "stop": 0}
    tgi.tokenize = lambda body: tokenize(body) + [end] * closes_input
    async with engine_for(remote("tgi", tgi.url)) as engine:
        description = await engine.describe()
    assert description.markers and description.encoder_decoder is closes_input
