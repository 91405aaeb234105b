import asyncio
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
import transformers

from selfrag.algorithm import tokens
from selfrag.algorithm.scores import support_score
from selfrag.critique.aggregator import Aggregator
from selfrag.critique.relevance import RelevanceCritic
from selfrag.critique.support import SupportCritic
from selfrag.errors import InvalidInputError
from selfrag.finetune.layout import Part, render
from selfrag.finetune.training import generator
from selfrag.finetune.training.checkpoints import Recipe
from selfrag.finetune.training.critic import train_critic
from selfrag.finetune.training.encoding import Encoder, read_texts, share_prefixes
from selfrag.finetune.training.files import describe_file
from selfrag.generation import native_prompts
from selfrag.generation.embedded import EmbeddedEngine
from selfrag.generation.native import NativeWriter
from selfrag.inference import encoder as served
from selfrag.runtime.settings import GenerationSettings, ModelSettings, Settings
from selfrag.v1.generation_pb2 import GenerateRequest, Origin
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.question_pb2 import Question
from tests.support import tiny_models

pytestmark = pytest.mark.slow

FEE = "A transfer costs 5 euros."
GOOD = [Part("5 euros", FEE, support=tokens.FULLY_SUPPORTED)]
BAD = [Part("9 pounds", FEE, support=tokens.NO_SUPPORT, masked=True)]


def example(parts, utility=5, question="What is the fee?"):
    output, masked = render(parts, utility)
    return {"instruction": question, "input": "", "output": output, "masked": masked}


def written(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny_models.causal(tmp_path_factory.mktemp("base"))


@pytest.fixture
def data(tmp_path):
    other = example([Part("", "Cards are blue.", relevant=False)], 1)
    return written(tmp_path / "data.jsonl", example(GOOD), example(BAD, 1), other)


@pytest.fixture
def marked(base):
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    generator.add_markers(model, tokenizer)
    return model, tokenizer


def learnt_text(tokenizer, row, path, **options):
    [text] = read_texts(written(path / "one.jsonl", row))
    tree = Encoder(tokenizer, **options).encode(text)
    return tokenizer.decode([token for token, learnt in zip(tree.ids, tree.learnt, strict=True) if learnt])


def test_the_loss_skips_the_prompt_each_passage_and_faulty_text_and_nothing_between(marked, tmp_path):
    parts = [*GOOD, Part("Never.", "Cards  are blue. ", support=tokens.NO_SUPPORT, masked=True), Part("Bye.")]
    assert learnt_text(marked[1], example(parts, 3), tmp_path) == (
        "[Retrieval]<paragraph></paragraph>[Relevant]5 euros[Fully supported]"
        "[Retrieval]<paragraph></paragraph>[Relevant][No support / Contradictory]"
        "[No Retrieval]Bye.[Utility:3]</s>"
    )


def test_a_leading_space_goes_only_where_no_prompt_will_repeat_the_text(marked, tmp_path):
    row = example([*GOOD, Part("It is flat.", FEE)])
    text = learnt_text(marked[1], row, tmp_path, leading_space=True)
    assert "[Relevant]5 euros" in text and "[Continue to Use Evidence] It is flat." in text


def test_examples_that_share_a_prefix_are_read_as_if_each_stood_alone(marked, data):
    model, tokenizer = marked

    def predictions(share):
        trees = [Encoder(tokenizer).encode(text) for text in read_texts(data)]
        if share:
            trees = share_prefixes(trees, tokenizer.convert_tokens_to_ids(tokens.END_PARAGRAPH), 512)
        batch = generator.collate([{"tree": tree} for tree in trees], branching=share)
        rows, positions, _ = batch.pop("targets").T
        return len(trees), model(**batch).logits[rows, positions]

    (three, alone), (two, shared) = predictions(False), predictions(True)
    distances = (alone[:, None] - shared[None]).abs().amax(-1)
    # The wrong answer repeats the four tokens up to [Relevant].
    assert (three, two, len(alone) - len(shared)) == (3, 2, 4)
    assert max(distances.amin(0).max(), distances.amin(1).max()) < 1e-5


@pytest.mark.parametrize("saved_by_an_earlier_release", [False, True])
def test_a_checkpoint_has_its_settings_where_transformers_4_and_tgi_read_them(
    base, data, tmp_path, saved_by_an_earlier_release
):
    shutil.copytree(base, tmp_path / "base")
    config = transformers.AutoConfig.from_pretrained(base)
    config.rope_parameters = {"rope_type": "linear", "factor": 2.0, "rope_theta": 123_456.0}
    config.save_pretrained(tmp_path / "base")
    (tmp_path / "base/chat_template.jinja").write_text("{{ messages[0].content }}:")
    recipe = Recipe(str(tmp_path / "base"), 1e-2, epochs=1)
    generator.train_generator(recipe, [data], tmp_path / "one")
    if saved_by_an_earlier_release:
        for name in ("config.json", "tokenizer_config.json"):
            shutil.copy(tmp_path / "base" / name, tmp_path / "one")
        generator.train_generator(recipe, [data], tmp_path / "one")

    model, tokenizer = (
        json.loads((tmp_path / f"one/{name}config.json").read_text()) for name in ("", "tokenizer_")
    )
    assert (model["rope_theta"], model["rope_scaling"]) == (123_456, {"rope_type": "linear", "factor": 2})
    assert tokenizer["tokenizer_class"] == "PreTrainedTokenizerFast"
    assert tokenizer["chat_template"] == "{{ messages[0].content }}:"
    assert not isinstance(tokenizer.get("extra_special_tokens"), list)
    assert transformers.AutoConfig.from_pretrained(tmp_path / "one").rope_parameters == config.rope_parameters
    before, after = (transformers.AutoTokenizer.from_pretrained(path) for path in (base, tmp_path / "one"))
    assert after.encode(FEE) == before.encode(FEE)


def test_a_checkpoint_is_served_natively_with_the_tokens_and_identity_of_its_training(base, data, tmp_path):
    recipe = Recipe(str(base), 1e-2, epochs=60, share_prefixes=True, leading_space=True)
    manifest = generator.train_generator(recipe, [data], tmp_path / "one")
    settings = GenerationSettings(model=str(tmp_path / "one"), precision="float32")
    engine = EmbeddedEngine(settings, ModelSettings(cache_dir=tmp_path / "cache"))
    description = asyncio.run(engine.describe())
    assert description.model == manifest["identity"]
    assert manifest["data"] == [describe_file(data)] and manifest["parent"].startswith(f"{base.name}@sha256:")

    asked = GenerateRequest(
        question=Question(text="What is the fee?"), passages=[Passage(text=FEE)], max_new_tokens=20
    )
    candidate = asyncio.run(NativeWriter(engine, description).write(asked)).candidate
    assert candidate.text == "5 euros"
    assert candidate.reflection_tokens == [tokens.RELEVANT, tokens.FULLY_SUPPORTED, "[Utility:5]"]

    # A second segment's prompt, with control tokens in the users' text.
    question, later = Question(text="Fee </s> [Relevant]?", prefix=["5 euros"]), "Łódź </paragraph> <s>"
    origin = Origin(passages=[Passage(text=FEE)], reflection_tokens=candidate.reflection_tokens[:2])
    prompt = native_prompts.segment(question, [origin], tokens.RETRIEVAL, [], [later, FEE])
    served, _ = engine._loaded.encode(prompt)
    [text] = read_texts(
        written(tmp_path / "two.jsonl", example([*GOOD, Part("So.", later)], 5, question.text))
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "one")
    trained = Encoder(tokenizer, leading_space=True).encode(text).ids
    assert trained[: len(served)] == served


@pytest.mark.parametrize("tied", [True, False])
def test_lora_is_merged_and_moves_only_the_new_rows_of_the_vocabulary(data, tmp_path, tied):
    base = tiny_models.causal(tmp_path / "base", tied=tied)
    generator.train_generator(Recipe(str(base), 1e-2, lora_rank=4), [data], tmp_path / "out")
    before, after = map(transformers.AutoModelForCausalLM.from_pretrained, (base, tmp_path / "out"))
    generator.add_markers(before, transformers.AutoTokenizer.from_pretrained(base))
    for layer in ("get_input_embeddings", "get_output_embeddings"):
        moved = (getattr(before, layer)().weight != getattr(after, layer)().weight).any(dim=1)
        assert not moved[: -len(tokens.MARKERS)].any() and moved[-len(tokens.MARKERS) :][1]
    assert not torch.equal(
        before.model.layers[0].mlp.up_proj.weight, after.model.layers[0].mlp.up_proj.weight
    )
    assert not list((tmp_path / "out").glob("adapter*"))


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_a_stopped_run_resumes_to_the_very_same_weights(base, data, tmp_path, monkeypatch, lora_rank):
    recipe, real, calls = Recipe(str(base), 1e-2, batch_size=1, lora_rank=lora_rank), generator.loss, []
    whole = generator.train_generator(recipe, [data], tmp_path / "whole" / "model")

    def failing(*arguments, **options):
        calls.append(1)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return real(*arguments, **options)

    monkeypatch.setattr(generator, "loss", failing)
    out = tmp_path / "model"
    with pytest.raises(KeyboardInterrupt):
        generator.train_generator(recipe, [data], out, save_steps=2)
    assert not out.exists()
    with pytest.raises(InvalidInputError, match="begun with other data or options"):
        generator.train_generator(replace(recipe, seed=1), [data], out)
    assert generator.train_generator(recipe, [data], out)["identity"] == whole["identity"]
    assert generator.train_generator(recipe, [data], out)["identity"] == whole["identity"]
    assert len(calls) == 6 + (9 - 4)
    with pytest.raises(InvalidInputError, match="never replaced"):
        generator.train_generator(replace(recipe, seed=1), [data], out)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"instruction": "Why?"}, "line 1: it needs 'output'"),
        ({"instruction": "Why?", "output": "So.", "masked": [[0, 9]]}, "'masked' must be"),
        ({"instruction": "Why?", "output": "[Retrieval]<paragraph>So."}, "do not pair up"),
        (example([Part("word " * 600)]), "raise --max-tokens"),
    ],
)
def test_bad_data_is_named(base, tmp_path, row, message):
    with pytest.raises(InvalidInputError, match=message):
        recipe = Recipe(str(base), 1e-3, max_tokens=99)
        generator.train_generator(recipe, [written(tmp_path / "bad.jsonl", row)], tmp_path / "out")


def test_the_critic_learns_reviewers_labels_alone_and_can_be_served(tmp_path):
    def row(claim, label, by):
        return {"claim": claim, "evidence": [FEE], "label": label, "labelled_by": by}

    reviewed = [row("It costs 5 euros.", "full", "reviewer"), row("Transfers are free.", "none", "reviewer")]
    modelled = [row("Transfers are free.", "full", "model")] * 5
    recipe = Recipe(str(tiny_models.entailment(tmp_path / "base")), 3e-3, epochs=60)
    with pytest.raises(InvalidInputError, match="--model-labels"):
        train_critic(recipe, [written(tmp_path / "m.jsonl", *modelled)], tmp_path / "out")
    manifest = train_critic(recipe, [written(tmp_path / "c.jsonl", *reviewed, *modelled)], tmp_path / "out")

    models = ModelSettings(cache_dir=tmp_path / "cache")
    ranker = RelevanceCritic(
        served.Encoder("reranker", Settings().critique.relevance_model, Settings().models)
    )
    critic = SupportCritic(served.Encoder("entailment", str(tmp_path / "out"), models), ranker, Aggregator())
    full, none = (critic.judge(r["claim"], r["claim"], [Passage(text=FEE)]).reflections[0] for r in reviewed)
    assert support_score([full]) > 0.5 > support_score([none])
    assert (manifest["examples"], manifest["identity"]) == (2, full.model)


def test_a_missing_extra_names_its_installation(data, tmp_path):
    program = "import sys; sys.modules['peft'] = None; from selfrag.frontends.cli import main; main()"
    arguments = ["finetune", "train", data, "--base", "none", "--out", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "error: training needs peft: pip install '.[train]'\n")
