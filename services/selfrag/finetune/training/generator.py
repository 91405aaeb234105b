"""Trains a causal model to write segments and reflection tokens (Asai et al., 2023, 3.2.2), or rationales."""

import inspect
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from selfrag.algorithm import tokens
from selfrag.errors import InvalidInputError
from selfrag.finetune.training.checkpoints import Recipe, Run, load
from selfrag.finetune.training.encoding import Encoder, Text, Tree, read_texts, share_prefixes
from selfrag.finetune.training.files import Row
from selfrag.finetune.training.fitting import Batch, fit
from selfrag.finetune.training.portable import make_portable
from selfrag.finetune.training.seq2seq import train_seq2seq

_SHORT = 512

logger = logging.getLogger(__name__)


def train_generator(recipe: Recipe, data: Sequence[Path], out: Path, save_steps: int = 100) -> Row | None:
    """Return the checkpoint's manifest, in the first process alone."""
    run = Run("generator", recipe, data, out)
    if manifest := run.finished():
        make_portable(out)  # An earlier release may have saved it.
        return manifest
    texts = [text for path in data for text in read_texts(path)]
    if not texts:
        raise InvalidInputError("the data has no examples")
    chat = texts[0].chat
    if any(text.chat != chat for text in texts):
        raise InvalidInputError("the data mixes rationales with Self-RAG examples; train a model on one kind")
    if chat and (recipe.share_prefixes or recipe.leading_space):
        raise InvalidInputError("--share-prefixes and --leading-space do not apply to rationales")
    transformers.set_seed(recipe.seed)
    config = load(transformers.AutoConfig, recipe.base)
    if config.is_encoder_decoder:
        if chat or config.model_type != "t5":
            needed = "rationales need a causal model" if chat else "of those only T5 can be trained"
            raise InvalidInputError(f"{recipe.base!r} is an encoder-decoder, and {needed}")
        if recipe.share_prefixes or recipe.leading_space:
            raise InvalidInputError("--share-prefixes and --leading-space do not apply to an encoder-decoder")
        return train_seq2seq(run, texts, save_steps)
    # Weights that are updated need float32, or small steps would round away.
    dtype = getattr(torch, recipe.precision) if recipe.lora_rank else torch.float32
    tokenizer = load(transformers.AutoTokenizer, recipe.base)
    if tokenizer.eos_token_id is None:
        raise InvalidInputError("the model's tokenizer has no token to end an answer with")
    if chat and (not tokenizer.chat_template or tokenizer.get_vocab().keys() >= set(tokens.MARKERS)):
        raise InvalidInputError(
            "rationales need an instruction model with a chat template and no reflection tokens, "
            f"which {recipe.base!r} is not"
        )
    # On a CPU eager attention is faster, as long as the examples are short enough for its memory use.
    plain = recipe.max_tokens <= _SHORT and not torch.accelerator.is_available()
    attention = "eager" if plain else None
    model = load(transformers.AutoModelForCausalLM, recipe.base, dtype=dtype, attn_implementation=attention)
    # A model that has the reflection tokens is served as a Self-RAG checkpoint.
    markers = [] if chat else add_markers(model, tokenizer)
    trees, counts = _encode(texts, tokenizer, config, recipe)

    accepted = inspect.signature(model.forward).parameters
    if recipe.share_prefixes and ("position_ids" not in accepted or getattr(config, "alibi", False)):
        raise InvalidInputError(f"{recipe.base!r} takes no token positions, which --share-prefixes needs")
    if recipe.lora_rank:
        model = _with_lora(model, markers, recipe.lora_rank)
    items = [{"input_ids": tree.ids, "tree": tree} for tree in trees]
    batched = partial(collate, branching=recipe.share_prefixes, dtype=dtype)
    compute_loss = partial(loss, trim_logits="logits_to_keep" in accepted)
    figures = fit(run, model, items, batched, compute_loss, save_steps)
    if figures is None:
        return None
    model = model.cpu().float()
    if recipe.lora_rank:
        model = model.merge_and_unload()
    model.config.use_cache = True
    return run.finish(model.to(config.dtype or torch.float32), tokenizer, counts | figures)


def add_markers(model: Any, tokenizer: Any) -> list[int]:
    """Add the reflection tokens that are missing, and return the ids of all."""
    known = tokenizer.get_vocab()
    word_ids = {
        marker: tokenizer.encode(marker.strip("[]<>"), add_special_tokens=False)
        for marker in tokens.MARKERS
        if marker not in known
    }
    tokenizer.add_tokens(
        [transformers.AddedToken(marker, special=True, normalized=False) for marker in word_ids],
        special_tokens=True,
    )
    if len(tokenizer) > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    with torch.no_grad():
        # A new token starts as the mean of its words' embeddings, so a group's tokens differ from the start.
        for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
            for marker, pieces in word_ids.items():
                layer.weight[tokenizer.convert_tokens_to_ids(marker)] = layer.weight[pieces].mean(0)
    return list(tokenizer.convert_tokens_to_ids(list(tokens.MARKERS)))


def collate(items: list[Row], *, branching: bool, dtype: torch.dtype = torch.float32) -> Batch:
    trees: list[Tree] = [item["tree"] for item in items]
    width = max(len(tree.ids) for tree in trees)
    ids = torch.tensor([tree.ids + [0] * (width - len(tree.ids)) for tree in trees])
    targets = [
        (row, tree.parents[at], token)
        for row, tree in enumerate(trees)
        for at, token in enumerate(tree.ids)
        if tree.learnt[at]
    ]
    batch = {"input_ids": ids, "targets": torch.tensor(targets)}
    if not branching:
        return batch | {
            "attention_mask": torch.tensor([[at < len(t.ids) for at in range(width)] for t in trees]).long()
        }
    # A token sees its ancestors alone, so each branch is read as if it stood by itself.
    sees = torch.eye(width, dtype=torch.bool).repeat(len(trees), 1, 1)
    for row, tree in enumerate(trees):
        for at, parent in enumerate(tree.parents[1:], 1):
            sees[row, at] |= sees[row, parent]
    mask = torch.zeros(sees.shape, dtype=dtype).masked_fill(~sees, torch.finfo(torch.bfloat16).min)
    return batch | {"attention_mask": mask[:, None], "position_ids": sees.sum(-1) - 1}


def loss(model: Any, batch: Batch, *, trim_logits: bool) -> torch.Tensor:
    """Cross-entropy of the learnt tokens. With `trim_logits`, logits are computed for those alone."""
    inputs = {name: value for name, value in batch.items() if name != "targets"}
    rows, positions, wanted = batch["targets"].T
    if trim_logits:
        inputs["logits_to_keep"], positions = positions.unique(return_inverse=True)
    logits = model(**inputs, use_cache=False).logits
    return torch.nn.functional.cross_entropy(logits[rows, positions].float(), wanted)


def _encode(texts: Sequence[Text], tokenizer: Any, config: Any, recipe: Recipe) -> tuple[list[Tree], Row]:
    limits = [recipe.max_tokens, getattr(config, "max_position_embeddings", None)]
    if recipe.share_prefixes:
        # A mask of our own replaces the model's sliding window.
        limits.append(getattr(config, "sliding_window", None))
    longest = min(filter(None, limits))
    encoder = Encoder(tokenizer, leading_space=recipe.leading_space)
    # Cutting an example short would drop its judgments, which come last.
    trees = [chain for chain in map(encoder.encode, texts) if len(chain.ids) <= longest]
    counts = {"examples": len(trees), "too_long": len(texts) - len(trees)}
    if not trees:
        raise InvalidInputError(f"every example is longer than {longest} tokens; raise --max-tokens")
    if counts["too_long"]:
        logger.warning("Left out %d examples of more than %d tokens", counts["too_long"], longest)
    if recipe.share_prefixes:
        trees = share_prefixes(trees, tokenizer.convert_tokens_to_ids(tokens.END_PARAGRAPH), longest)
    return trees, counts | {"tokens": sum(len(tree.ids) for tree in trees)}


def _with_lora(model: Any, markers: list[int], rank: int) -> Any:
    """Adapters alone would leave the new tokens as they start, so their rows are trained too."""
    reading, writing = model.get_input_embeddings(), model.get_output_embeddings()
    layers = [reading] if reading.weight is writing.weight else [reading, writing]
    rows = {name: markers for name, module in model.named_modules() if module in layers}
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        trainable_token_indices=rows if markers else None,
    )
    return peft.get_peft_model(model, config)
