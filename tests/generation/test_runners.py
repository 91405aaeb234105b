"""Both runtimes decode and score as transformers does."""

import numpy as np
import pytest
import torch
import transformers
from ctranslate2.converters import TransformersConverter

from selfrag.generation import runners
from selfrag.generation.runners import CTranslate2Runner, Decoding, T5Runner
from selfrag.inference.devices import open_session
from selfrag.inference.graphs import by_tensor, by_token, export
from selfrag.inference.store import Model
from selfrag.inference.t5 import export_t5
from tests.support import tiny_models

# The ONNX exporter that traces is deprecated.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

VARIANTS = {"original": {}, "flan": {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}}
# Longer than the distance at which T5's position buckets run out.
SOURCE = [(7 * at) % 250 + 2 for at in range(140)]


@pytest.fixture(scope="module", params=[("onnx", "original"), ("onnx", "flan"), ("ctranslate2", "flan")])
def pair(request, tmp_path_factory):
    """A model on transformers, and a runner of it in float32."""
    runtime, variant = request.param
    folder, out = tmp_path_factory.mktemp("t5"), tmp_path_factory.mktemp("converted")
    tiny_models.t5(folder, **VARIANTS[variant])
    reference = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    converted = Model(out, {"start_token": 0, "encoder_decoder": True})
    if runtime == "onnx":
        export_t5(reference, out, quantize=None)
        return reference, T5Runner(converted, 1)
    TransformersConverter(str(folder)).convert(str(out), force=True)
    words = transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer
    return reference, CTranslate2Runner(converted, words, 1, "float32", gpu=False)


def decode(runner, job, stop_after=None):
    taken = []

    def take(token, logprob, everything):
        taken.append((token, logprob, everything().copy()))
        return len(taken) == stop_after

    runner.decode(job, take)
    return taken


@pytest.mark.parametrize("forced", [[], [9], [9, 30, 41, 52]])
def test_every_step_has_the_distribution_that_transformers_gives(pair, forced):
    reference, runner = pair
    taken = decode(runner, Decoding(SOURCE, forced, [1], 5))
    written = [0, *forced, *(token for token, _, _ in taken)]
    with torch.no_grad():
        [logits] = reference(torch.tensor([SOURCE]), decoder_input_ids=torch.tensor([written])).logits
    assert len(taken) == 5
    for (token, logprob, everything), expected in zip(taken, logits[len(forced) :], strict=False):
        assert everything[token] == pytest.approx(logprob, abs=1e-3)
        assert everything[2:] - everything[2] == pytest.approx((expected[2:] - expected[2]).numpy(), abs=1e-3)


REPLIES = [[9, 30, 41, 1], [52, 1]]


def total(logits, reply):
    return float(logits[-len(reply) :].log_softmax(-1)[range(len(reply)), reply].sum())


@torch.no_grad()
def test_a_reply_has_the_log_probability_that_transformers_gives(pair):
    reference, runner = pair
    source = torch.tensor([SOURCE])
    expected = [total(reference(source, labels=torch.tensor([reply])).logits[0], reply) for reply in REPLIES]
    assert runner.score(SOURCE, REPLIES) == pytest.approx(expected, abs=1e-2)


@torch.no_grad()
def test_a_causal_model_scores_the_reply_and_not_the_prompt(tmp_path):
    folder, source = tiny_models.causal(tmp_path / "model"), [0, *SOURCE]
    reference = transformers.AutoModelForCausalLM.from_pretrained(folder)
    TransformersConverter(str(folder)).convert(str(tmp_path / "out"))
    words = transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer
    runner = CTranslate2Runner(
        Model(tmp_path / "out", {"encoder_decoder": False}), words, 1, "float32", gpu=False
    )
    expected = [total(reference(torch.tensor([source + reply[:-1]])).logits[0], reply) for reply in REPLIES]
    assert runner.score(source, REPLIES) == pytest.approx(expected, abs=1e-2)


def test_it_stops_when_told_to(pair):
    assert len(decode(pair[1], Decoding(SOURCE, [], [1], 5), stop_after=2)) == 2


@pytest.mark.parametrize("pair", [("onnx", "flan")], indirect=True)
def test_it_may_end_at_once_only_where_a_reply_was_begun(pair):
    def written(forced, ends):
        return [token for token, _, _ in decode(pair[1], Decoding(SOURCE, forced, ends, 3))]

    first, after = written([], [1])[0], written([9], [1])[0]
    assert written([], [first])[0] != first
    assert written([9], [after]) == [after]


@pytest.mark.parametrize("pair", [("onnx", "flan")], indirect=True)
@pytest.mark.parametrize(("right", "steps"), [(0, 8), (1, 4), (3, 2)])
def test_a_guess_saves_steps_and_changes_no_token(pair, monkeypatch, right, steps):
    job, guesses = Decoding(SOURCE, [], [], 8), []
    monkeypatch.setattr(runners, "_continuation", lambda *_: [])
    tokens, _, expected = zip(*decode(pair[1], job), strict=True)

    def guess(_source, written):
        guesses.append([*tokens[len(written) :][:right], min({2, 3, 4, 5, 6, 7, 8, 9, 10} - set(tokens)), 9])
        return guesses[-1]

    monkeypatch.setattr(runners, "_continuation", guess)
    got, _, distributions = zip(*decode(pair[1], job), strict=True)
    assert (got, len(guesses)) == (tokens, steps)
    assert np.array(distributions) == pytest.approx(np.array(expected), abs=1e-3)


def test_the_guess_follows_the_longest_match_in_the_prompt():
    assert runners._continuation([5, 6, 1, 4, 5, 7, 8], [9, 4, 5]) == [7, 8]
    assert runners._continuation([5, 6], [7]) == runners._continuation([5, 6], []) == []


def test_a_scale_for_each_token_keeps_small_tokens_beside_a_huge_one(tmp_path):
    torch.manual_seed(0)
    layer, tokens = torch.nn.Linear(64, 32, bias=False), torch.randn(4, 64)
    tokens[0] *= 1000
    tokens[1] = 0

    def error(quantize):
        path = tmp_path / f"{quantize.__name__}.onnx"
        export(layer, layer, {"tokens": tokens}, {}, path, quantize)
        [got] = open_session(path, 1).run(None, {"tokens": tokens.numpy()})
        return np.abs(got - layer(tokens).detach().numpy())[1:].max()

    assert error(by_token) < 0.05 < 0.5 < error(by_tensor)
