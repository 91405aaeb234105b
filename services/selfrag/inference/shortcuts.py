"""Changes a classifier so that it gives the same output for less work. Used by the converter alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor


def shorten(model: Any, run: Callable[[], Tensor]) -> None:
    """Apply each shortcut that fits the model. `run` gives its output for a sample, which must not change."""
    with torch.no_grad():
        expected = run()
        for shortcut in (_finish_first_token_only, _attend_to_distances_in_use):
            undo: list[Callable[[], None]] = []
            try:
                shortcut(model.base_model.encoder, undo)
                fits = torch.allclose(run(), expected, atol=1e-4)
            except (AttributeError, IndexError, RuntimeError, TypeError):
                fits = False  # The model has another architecture.
            for step in [] if fits else undo:
                step()


def _finish_first_token_only(encoder: Any, undo: list[Callable[[], None]]) -> None:
    """A classifier reads the first token alone, so the last layer need not finish the others."""
    output = encoder.layer[-1].attention.output
    undo.append(output.register_forward_pre_hook(lambda _, states: tuple(s[:, :1] for s in states)).remove)


def _attend_to_distances_in_use(encoder: Any, undo: list[Callable[[], None]]) -> None:
    """DeBERTa scores each token against all 512 relative positions, of which a short input uses few."""
    for attention in (layer.attention.self for layer in encoder.layer):
        embeddings = encoder.get_rel_embedding()[: 2 * attention.pos_ebd_size]
        keys, queries = (
            _heads(attention, project(embeddings)).transpose(1, 2).contiguous()
            for project in (attention.key_proj, attention.query_proj)
        )
        attention.forward = partial(_attend, attention, keys, queries)
        undo.append(partial(delattr, attention, "forward"))


def _attend(
    attention: Any,
    far_keys: Tensor,
    far_queries: Tensor,
    state: Tensor,
    *_: Any,
    relative_pos: Tensor,
    **__: Any,
) -> tuple[Tensor, None]:
    """Disentangled attention (He et al., 2021, equation 4) for one input with no padding."""
    places = (relative_pos[0] + attention.pos_ebd_size).clamp(0, 2 * attention.pos_ebd_size - 1)
    first, end = places[0, -1], places[-1, 0] + 1
    places = (places - first).expand(attention.num_attention_heads, -1, -1)
    queries, keys, values = (
        _heads(attention, project(state))
        for project in (attention.query_proj, attention.key_proj, attention.value_proj)
    )
    to_content = queries @ keys.transpose(1, 2)
    to_position = (queries @ far_keys[:, :, first:end]).gather(2, places)
    from_position = (keys @ far_queries[:, :, first:end]).gather(2, places.transpose(1, 2)).transpose(1, 2)
    scores = (to_content + to_position + from_position) * (3 * attention.attention_head_size) ** -0.5
    return (scores.softmax(-1) @ values).transpose(0, 1).reshape(1, -1, attention.all_head_size), None


def _heads(attention: Any, projected: Tensor) -> Tensor:
    return projected.view(-1, attention.num_attention_heads, attention.attention_head_size).transpose(0, 1)
