import json
from contextlib import nullcontext

import pytest
import transformers

from selfrag import InvalidInputError
from selfrag.algorithm.extensions.instruct_prompts import Document, instruction
from selfrag.app.teacher import open_teacher
from selfrag.finetune.training.checkpoints import Recipe
from selfrag.finetune.training.encoding import Encoder, read_texts
from selfrag.finetune.training.generator import train_generator
from selfrag.finetune.training.rationales import Draft, Options, Teacher, synthesise
from selfrag.generation import backends
from selfrag.generation.chat_template import ChatTemplate
from selfrag.generation.demonstrations import Demonstrations
from selfrag.runtime.settings import Settings
from tests.frontends.cli.process import lines
from tests.support import tiny_models
from tests.support.engines import Playback
from tests.support.scripted import Doc, Line

pytestmark = pytest.mark.slow

FEE = Document("Fees", "A transfer costs 5 euros.")
ROW = {
    "version": 1,
    "question": "What is the fee?",
    "documents": [FEE._asdict()],
    "answers": ["5 euros"],
    "rationale": "Document 1 says 5 euros.",
}
SOUND = "Document 2 gives 5 euros."


@pytest.fixture
def synthesised(script, client, tmp_path, monkeypatch):
    """Have a teacher give one reply. The critic supports two sentences, and no others."""
    supported = [Line("the text gives 5 euros."), Line("Cards are blue.")]
    script.docs = [Doc("fee", supported, text=FEE.text), Doc("card", text="Cards are blue. " * 20)]

    def synthesised(reply, answers=("5 euros",), window=2048, **options):
        engine = Playback(reply, window=window)
        monkeypatch.setattr(backends, "open_engine", lambda _: nullcontext(engine))
        (tmp_path / "q.jsonl").write_text(lines({"question": "Fee?", "answers": answers}))
        with open_teacher(Settings()) as teacher:
            card = synthesise(
                client, teacher, tmp_path / "q.jsonl", tmp_path / "out.jsonl", Options(**options)
            )
        return card, [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()], engine

    return synthesised


def test_a_sound_rationale_is_kept_with_its_documents_and_is_a_training_example(synthesised, tmp_path):
    card, [row], engine = synthesised(f"Document 1 is no help. {SOUND} And so the", max_new_tokens=12)
    assert row["rationale"] == f"Document 1 is no help. {SOUND}"
    assert (card["teacher"], card["rationales"], row["documents"][0]["text"]) == ("played@1", 1, FEE.text)
    assert f"Document 2: {FEE.text}" in engine.prompts[0] and "Answer: 5 euros" in engine.prompts[0]
    [text] = read_texts(tmp_path / "out.jsonl")
    assert f"Document 2: {FEE.text}" in text.prompt and "Answer: 5 euros" not in text.prompt


def test_each_filter_drops_a_rationale_and_is_counted(synthesised):
    cases = [
        ("Cards are blue.", ["5 euros"], "lacks_answer"),
        ("Document 2 helps.", ["2"], "lacks_answer"),
        ("", ["5 euros"], "lacks_answer"),
        ("5 euros.", ["5 euros"], "only_answer"),
        ("Cards are blue. I recall 5 euros.", ["5 euros"], "unsupported"),
        (f"{SOUND} It rose in May. It falls in June.", ["5 euros"], "unsupported"),
        (SOUND, [], "unanswerable"),
    ]
    for reply, answers, reason in cases:
        card, rows, _ = synthesised(reply, answers)
        assert (card["dropped"], rows) == ({reason: 1}, []), reply


def test_a_row_holds_only_the_documents_that_the_teacher_read_so_that_its_numbers_hold(synthesised):
    _, [row], _ = synthesised("Document 1 gives 5 euros.", window=80)
    assert [document["text"] for document in row["documents"]] == [FEE.text]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tiny_models.causal(tmp_path_factory.mktemp("base"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template = "{{ bos_token }}User: {{ messages[0].content }}\nModel:"
    tokenizer.save_pretrained(folder)
    return folder


def test_a_model_learns_the_rationale_alone_after_the_prompt_that_serving_sends(base, tmp_path):
    (data := tmp_path / "data.jsonl").write_text(lines(ROW))
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    tree = Encoder(tokenizer).encode(next(read_texts(data)))
    learnt = [token for token, is_learnt in zip(tree.ids, tree.learnt, strict=True) if is_learnt]
    assert tokenizer.decode(learnt) == ROW["rationale"] + tokenizer.eos_token

    template = ChatTemplate(tokenizer.chat_template, tokenizer.bos_token, tokenizer.eos_token)
    served = template.render(instruction(ROW["question"], [FEE]), "")
    assert tree.ids == tokenizer.encode(served, add_special_tokens=False) + learnt

    manifest = train_generator(Recipe(str(base), 1e-2, epochs=2, lora_rank=2), [data], tmp_path / "one")
    assert manifest["examples"] == 1
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "one").get_vocab() == tokenizer.get_vocab()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([ROW | {"version": 2}], "needs 'version' 1"),
        ([ROW | {"documents": ["text"]}], "in 'documents': it needs 'title'"),
        ([ROW, {"instruction": "Hello", "output": "[No Retrieval]Hello"}], "mixes rationales"),
    ],
)
def test_training_refuses_rationales_that_it_cannot_use(base, tmp_path, rows, message):
    (tmp_path / "data.jsonl").write_text(lines(*rows))
    with pytest.raises(InvalidInputError, match=message):
        train_generator(Recipe(str(base), 1e-2), [tmp_path / "data.jsonl"], tmp_path / "out")


def test_the_real_critic_passes_a_true_rationale_and_refuses_a_false_one(real, tmp_path):
    def write(prompt, texts, _most):
        years = "five" if "How long" in prompt(texts) else "nine"
        return Draft(f"Complaint records are kept for {years} years.", True, texts)

    rows = [
        {"question": "How long are complaint records kept?", "answer": "five years"},
        {"question": "For how many years do you keep complaint records?", "answer": "nine years"},
    ]
    (tmp_path / "q.jsonl").write_text(lines(*rows))
    card = synthesise(
        real, Teacher("fixed@1", write), tmp_path / "q.jsonl", tmp_path / "out.jsonl", Options()
    )
    assert (card["rationales"], card["dropped"]) == (1, {"unsupported": 1})
    assert "five years" in Demonstrations.load(tmp_path / "out.jsonl").pool[0].rationale
