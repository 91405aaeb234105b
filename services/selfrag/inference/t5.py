"""Writes a T5 model as two graphs. Used by the converter alone.

`encoder.onnx` takes a prompt's ids, and gives the keys and values that each decoder layer attends to.
`decoder.onnx` takes new ids, the keys and values of the earlier ones, and the encoder's. It gives the
logits that follow each new id, and the keys and values so far. Keys are [heads, width, tokens], and
values are [heads, tokens, width].
"""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from selfrag.inference.graphs import Quantize, export


def export_t5(model: Any, out: Path, quantize: Quantize) -> None:
    ids = torch.tensor([5, 6, 7])
    export(model, partial(_encode, model), {"ids": ids}, {"ids": [0]}, out / "encoder.onnx", quantize)
    with torch.no_grad():
        encoded = _encode(model, ids)
    samples, axes = {"ids": ids[:2]}, {"ids": [0]}
    for kind in ("past", "prompt"):
        for at, sample in enumerate(encoded):
            samples[f"{kind}{at}"], axes[f"{kind}{at}"] = sample.clone(), [1 if at % 2 else 2]
    export(model, partial(_decode, model), samples, axes, out / "decoder.onnx", quantize)


def _encode(model: Any, ids: Tensor) -> list[Tensor]:
    stack = model.encoder
    state, places = stack.embed_tokens(ids), torch.arange(ids.shape[0])
    bias = _bias(stack, places[None] - places[:, None])
    for own, feed in (block.layer for block in stack.block):
        normed = _norm(own.layer_norm, state)
        state = state + _attend(own.SelfAttention, normed, *_project(own.SelfAttention, normed), bias)
        state = state + feed.DenseReluDense(_norm(feed.layer_norm, state))
    state = _norm(stack.final_layer_norm, state)
    cross = (block.layer[1].EncDecAttention for block in model.decoder.block)
    return [tensor for attention in cross for tensor in _project(attention, state)]


def _decode(model: Any, ids: Tensor, *cached: Tensor) -> list[Tensor]:
    stack = model.decoder
    past, prompt = cached[: len(cached) // 2], cached[len(cached) // 2 :]
    state, earlier = stack.embed_tokens(ids), past[1].shape[1]
    offsets = torch.arange(earlier + ids.shape[0])[None] - torch.arange(ids.shape[0])[:, None] - earlier
    bias, present = _bias(stack, offsets).masked_fill(offsets > 0, -torch.inf), list[Tensor]()
    for own, cross, feed in (block.layer for block in stack.block):
        at, normed = len(present), _norm(own.layer_norm, state)
        keys, values = _project(own.SelfAttention, normed)
        present += [torch.cat([past[at], keys], 2), torch.cat([past[at + 1], values], 1)]
        state = state + _attend(own.SelfAttention, normed, present[at], present[at + 1], bias)
        normed = _norm(cross.layer_norm, state)
        state = state + _attend(cross.EncDecAttention, normed, prompt[at], prompt[at + 1])
        state = state + feed.DenseReluDense(_norm(feed.layer_norm, state))
    state = _norm(stack.final_layer_norm, state)
    scale = model.model_dim**-0.5 if model.config.scale_decoder_outputs else 1
    return [model.lm_head(state * scale), *present]


def _norm(layer: Any, state: Tensor) -> Tensor:
    """Compute the same normalisation as the layer, in the form that ONNX Runtime fuses."""
    weight: Tensor = layer.weight
    return state / torch.sqrt(state.pow(2).mean(-1, keepdim=True) + layer.variance_epsilon) * weight


def _bias(stack: Any, offsets: Tensor) -> Tensor:
    """What each head adds to a score, for a key that is so many places after the query."""
    first = stack.block[0].layer[0].SelfAttention
    buckets = first._relative_position_bucket(
        offsets,
        bidirectional=not first.is_decoder,
        num_buckets=first.relative_attention_num_buckets,
        max_distance=first.relative_attention_max_distance,
    )
    bias: Tensor = first.relative_attention_bias(buckets)
    return bias.permute(2, 0, 1)


def _heads(attention: Any, projected: Tensor) -> Tensor:
    return projected.view(-1, attention.n_heads, attention.key_value_proj_dim).transpose(0, 1)


def _project(attention: Any, state: Tensor) -> tuple[Tensor, Tensor]:
    return _heads(attention, attention.k(state)).transpose(1, 2), _heads(attention, attention.v(state))


def _attend(attention: Any, state: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Any:
    scores = _heads(attention, attention.q(state)) @ keys
    weights = (scores if bias is None else scores + bias).softmax(-1)
    return attention.o((weights @ values).transpose(0, 1).reshape(-1, attention.inner_dim))
