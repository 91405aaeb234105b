import asyncio
import json
import shutil
from dataclasses import replace

import pytest
import torch
import transformers

from selfrag.algorithm import seq2seq_format, tokens
from selfrag.algorithm.scores import relevance_score, support_score
from selfrag.errors import InvalidInputError
from selfrag.finetune.layout import Part, render
from selfrag.finetune.training import seq2seq
from selfrag.finetune.training.agreement import trained_support
from selfrag.finetune.training.checkpoints import Recipe
from selfrag.finetune.training.encoding import text_of
from selfrag.finetune.training.files import write_rows
from selfrag.finetune.training.generator import train_generator
from selfrag.finetune.training.seq2seq_encoding import Seq2SeqEncoder
from selfrag.generation.embedded import EmbeddedEngine
from selfrag.generation.seq2seq import Seq2SeqWriter
from selfrag.runtime.settings import GenerationSettings, ModelSettings
from selfrag.text.passages import as_paragraph
from selfrag.v1.generation_pb2 import GenerateRequest, Origin
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.question_pb2 import Question
from tests.support import tiny_models

pytestmark = pytest.mark.slow

FEE = Passage(title="Fees", text="The fee is 5 euros.")
STEPS = Passage(title="Cards", text="To get a card, sign the form and then pay.")
OFF_TOPIC = Passage(text="Our branches close on Sundays and holidays.")
FULL, NONE = tokens.FULLY_SUPPORTED, tokens.NO_SUPPORT


def row(question, parts, utility=5):
    output, masked = render(parts, utility)
    return {"instruction": question, "output": output, "masked": list(map(list, masked))}


ROWS = [
    row("Fee?", [Part("5 euros", as_paragraph(FEE), support=FULL)]),
    row("Fee?", [Part("a month", as_paragraph(FEE), support=NONE, masked=True)], 1),
    row("Fee?", [Part("", as_paragraph(OFF_TOPIC), relevant=False)], 1),
    row("How?", [Part(step, as_paragraph(STEPS), support=FULL) for step in ("Sign.", "Then pay.")]),
]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny_models.t5(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    write_rows(path := tmp_path_factory.mktemp("data") / "rows.jsonl", ROWS)
    return path


@pytest.fixture(scope="module")
def checkpoint(base, data, tmp_path_factory):
    out = tmp_path_factory.mktemp("out") / "trained"
    train_generator(Recipe(str(base), 1e-2, epochs=150), [data], out, save_steps=1000)
    return out


@pytest.fixture(scope="module", params=["int8", "float32"])
def write(checkpoint, request):
    settings = GenerationSettings(model=str(checkpoint), precision=request.param, device="cpu")
    engine = EmbeddedEngine(settings, ModelSettings(cache_dir=checkpoint.with_name("cache")))

    def written(question, passage, prefix=(), **options):
        writer = Seq2SeqWriter(engine, asyncio.run(engine.describe()), small=True)
        asked = Question(text=question, prefix=prefix)
        request = GenerateRequest(question=asked, passages=[passage], max_new_tokens=20, **options)
        return asyncio.run(writer.write(request))

    return written


def test_each_paragraph_is_one_prompt_and_only_faulty_words_are_masked(checkpoint):
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    parts = [
        Part("One.", "Fees\nFirst </s>", support=FULL),
        Part("Two.", "Fees\nFirst </s>", support=NONE, masked=True),
        Part("Aside."),
        Part("Three.", "Second", support=FULL),
    ]
    first, second = Seq2SeqEncoder(tokenizer).replies(text_of("", row("Fee?", parts)))
    learnt = [token for token, counts in zip(first.ids, first.learnt, strict=True) if counts]
    assert tokenizer.decode(learnt) == f"One.{FULL}{tokens.CONTINUE}{NONE}{tokens.NO_RETRIEVAL}"
    assert "Fees:\nFirst" in tokenizer.decode(first.prompt) and tokenizer.eos_token_id not in first.prompt
    assert list(second.prompt) == tokenizer.encode(
        seq2seq_format.prompt("Fee?", "Second", "One. Two. Aside.")
    )
    assert tokenizer.decode(second.ids) == f"Three.{FULL}[Utility:5]</s>"


def test_serving_writes_and_judges_as_training_did(checkpoint, write):
    written = write("Fee?", FEE)
    assert (written.candidate.text, written.candidate.final) == ("5 euros", True)
    assert written.candidate.reflection_tokens == [FULL, "[Utility:5]"]
    assert relevance_score(written.reflections) > 0.5
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(checkpoint)
    trained = trained_support(
        model, transformers.AutoTokenizer.from_pretrained(checkpoint), text_of("", ROWS[0])
    )
    assert support_score(written.reflections) == pytest.approx(trained, abs=0.02)


def test_an_irrelevant_passage_gives_no_candidate(write):
    written = write("Fee?", OFF_TOPIC)
    assert written.candidate is None
    assert relevance_score(written.reflections) < 0.5


def test_a_later_segment_continues_under_the_same_passage(write):
    first = write("How?", STEPS).candidate
    assert (first.text, first.final) == ("Sign.", False)
    second = write("How?", STEPS, [first.text], continued=True, origins=[Origin(passages=[STEPS])])
    assert (second.candidate.text, second.candidate.final) == ("Then pay.", True)
    assert relevance_score(second.reflections) is None


def test_the_encoder_and_its_embeddings_are_unchanged_and_old_servers_read_the_output_layer(base, checkpoint):
    before, after = map(transformers.AutoModelForSeq2SeqLM.from_pretrained, (base, checkpoint))
    ids = torch.tensor([[5, 6, 7]])
    assert torch.equal(before.encoder(ids).last_hidden_state, after.encoder(ids).last_hidden_state)
    assert json.loads((checkpoint / "config.json").read_text())["tie_word_embeddings"] is False


def test_adding_the_tokens_changes_no_logit_of_a_word(base):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(base).requires_grad_(False)
    inputs = {"input_ids": torch.tensor([[5, 6, 7]]), "decoder_input_ids": torch.tensor([[0, 5]])}
    before = model(**inputs).logits
    seq2seq._add_markers(model, transformers.AutoTokenizer.from_pretrained(base))
    assert torch.allclose(model(**inputs).logits[..., : before.shape[-1]], before, atol=1e-5)


def test_a_stopped_run_resumes_to_the_same_weights_and_a_checkpoint_trains_further(
    base, data, tmp_path, monkeypatch
):
    recipe = Recipe(str(base), 1e-2, epochs=6, lora_rank=2)
    whole = train_generator(recipe, [data], tmp_path / "out", save_steps=2)
    shutil.rmtree(tmp_path / "out")
    loss, calls = seq2seq._loss, iter(range(3))
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):

        def stopping(model, batch):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            return loss(model, batch)

        patched.setattr(seq2seq, "_loss", stopping)
        train_generator(recipe, [data], tmp_path / "out", save_steps=2)
    assert train_generator(recipe, [data], tmp_path / "out", save_steps=2)["identity"] == whole["identity"]
    second = train_generator(replace(recipe, base=str(tmp_path / "out")), [data], tmp_path / "second")
    assert second["parent"] == whole["identity"]


def test_data_with_no_paragraph_is_refused(base, tmp_path):
    write_rows(tmp_path / "rows.jsonl", [row("Say hello.", [Part("Hello.")])])
    with pytest.raises(InvalidInputError, match="no example has a paragraph"):
        train_generator(Recipe(str(base), 1e-2), [tmp_path / "rows.jsonl"], tmp_path / "out")
