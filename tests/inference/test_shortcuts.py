"""A classifier's graph does less work than the model, and gives the same output."""

import pytest
import torch
import transformers

from selfrag.inference.convert import convert
from selfrag.inference.devices import open_session
from selfrag.inference.shortcuts import shorten
from tests.support import tiny_models

# The ONNX exporter that traces is deprecated, and warns of each branch that it fixes.
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings(
        "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning", "ignore:To copy construct"
    ),
]

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
# Large weights make the output depend strongly on the positions.
SIZES |= {"initializer_range": 0.3, "vocab_size": len(tiny_models.tokenizer())}
V3 = {"relative_attention": True, "position_buckets": 32, "share_att_key": True, "norm_rel_ebd": "layer_norm"}


def classifier(architecture, **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(architecture, **SIZES, **options)
    return transformers.AutoModelForSequenceClassification.from_config(
        config, attn_implementation="eager"
    ).eval()


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("bert", {}),
        ("deberta-v2", V3 | {"pos_att_type": ["p2c", "c2p"]}),
        ("deberta-v2", V3 | {"pos_att_type": ["c2p"]}),
        ("deberta-v2", V3 | {"pos_att_type": ["p2c", "c2p"], "conv_kernel_size": 3}),
        ("distilbert", {}),
    ],
)
def test_the_graph_agrees_with_transformers_at_any_length(tmp_path, architecture, options):
    model = classifier(architecture, **options)
    model.save_pretrained(tmp_path / "model")
    tiny_models.tokenizer().save_pretrained(tmp_path / "model")
    convert("float-entailment", str(tmp_path / "model"), tmp_path / "out")
    session = open_session(tmp_path / "out" / "model.onnx", 1)
    for length in (2, 9, 70, 512):
        ids = torch.randint(2, SIZES["vocab_size"], (1, length))
        inputs = {"input_ids": ids.numpy(), "token_type_ids": ids.numpy() * 0}
        [got] = session.run(None, {argument.name: inputs[argument.name] for argument in session.get_inputs()})
        assert got == pytest.approx(model(ids).logits.detach().numpy(), abs=1e-3)


def test_the_default_support_critic_s_architecture_takes_both_shortcuts():
    model, ids = classifier("deberta-v2", **V3, pos_att_type=["p2c", "c2p"]), torch.arange(2, 12)[None]
    shorten(model, lambda: model(ids).logits)
    assert model.deberta(ids).last_hidden_state.shape[1] == 1
    assert "forward" in vars(model.deberta.encoder.layer[0].attention.self)


def test_a_model_that_reads_every_token_keeps_them():
    model, ids = classifier("bert"), torch.arange(2, 12)[None]
    shorten(model, lambda: model.bert(ids).last_hidden_state.mean(1))
    assert model.bert(ids).last_hidden_state.shape[1] == 10
