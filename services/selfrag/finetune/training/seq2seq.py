"""Trains a T5 model to write segments and reflection tokens, and keeps its answers as good as they were.

FLAN-T5 can already read and judge, and gradient steps from untrained tokens damage its answers. So the new
tokens' output rows are first fitted by logistic regression on the unchanged model, and only then are the
decoder's upper layers tuned: linear probing, then fine-tuning (Kumar et al., 2022). The encoder is never
changed, so it reads each prompt once.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any

import peft
import torch
import transformers
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers.modeling_outputs import BaseModelOutput

from selfrag.algorithm import seq2seq_format, tokens
from selfrag.errors import InvalidInputError
from selfrag.finetune.training.checkpoints import Run, load
from selfrag.finetune.training.encoding import Text
from selfrag.finetune.training.files import Row
from selfrag.finetune.training.fitting import Batch, batches, fit
from selfrag.finetune.training.output_rows import Positions, fitted, suppressed
from selfrag.finetune.training.seq2seq_encoding import Reply, Seq2SeqEncoder
from selfrag.runtime.progress import with_progress

# A token's input row starts as its label word's. Its output row starts as that of what the model would
# have written in its place: the label word for a token that opens a reply, and else the end token.
_OPENING = (tokens.IRRELEVANT, tokens.RETRIEVAL, tokens.NO_RETRIEVAL)
_LABEL_WORDS = {
    tokens.RETRIEVAL: "answer",
    tokens.NO_RETRIEVAL: "write",
    tokens.IRRELEVANT: "unanswerable",
    tokens.FULLY_SUPPORTED: "yes",
    tokens.PARTIALLY_SUPPORTED: "partly",
    tokens.NO_SUPPORT: "no",
}
# Half of the answers in training are faulty, and far fewer in service. Training adds this to the logit of
# [No support], so the model learns a lower one (logit adjustment; Menon et al., 2021).
_FAULT_OFFSET = 1.8
_GUESS_TOKENS = 10
# About 3 GB for T5-base.
_CACHED_PROMPTS = 4096


def train_seq2seq(run: Run, texts: Sequence[Text], save_steps: int) -> Row | None:
    recipe = run.recipe
    tokenizer = load(transformers.AutoTokenizer, recipe.base)
    model = load(transformers.AutoModelForSeq2SeqLM, recipe.base, dtype=torch.float32, dropout_rate=0.0)
    model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").requires_grad_(False)
    untrained = not tokenizer.get_vocab().keys() >= set(tokens.MARKERS)
    markers = _add_markers(model, tokenizer)
    encoder = Seq2SeqEncoder(tokenizer)
    found = [replies for text in texts if (replies := list(encoder.replies(text)))]
    kept = [replies for replies in found if all(len(r.prompt + r.ids) <= recipe.max_tokens for r in replies)]
    if not kept:
        raise InvalidInputError(f"no example has a paragraph and fits into {recipe.max_tokens} tokens")
    items: list[Row] = [{"input_ids": reply.prompt, "reply": reply} for replies in kept for reply in replies]
    items += [{"input_ids": reply.prompt, "reply": reply} for reply in encoder.retrieve_replies()]
    counts = {
        "examples": len(kept),
        "too_long": len(found) - len(kept),
        "tokens": sum(len(reply.prompt + reply.ids) for replies in kept for reply in replies),
    }
    collate = _collator(model, markers)
    declining = tokenizer.encode(_LABEL_WORDS[tokens.IRRELEVANT], add_special_tokens=False)[0]

    rows = run.work / "output-rows.pt"
    run.begin()
    abstentions = [item for item in items if item["reply"].ids[0] == markers[tokens.IRRELEVANT]]
    for batch in with_progress(batches(abstentions, recipe.batch_size, recipe.seed), "Guessed at", "batches"):
        guesses = _guesses(model, collate(batch), markers, declining)
        items += [
            item | {"reply": Reply(item["input_ids"], *guess)}
            for item, guess in zip(batch, guesses, strict=True)
        ]
    changed = [*markers.values(), declining, tokenizer.eos_token_id]
    if untrained and run.last_step():
        model.lm_head.weight[changed] = torch.load(rows).to(model.device)
    elif untrained:
        read = map(collate, with_progress(batches(items, recipe.batch_size, recipe.seed), "Read", "batches"))
        _fit_rows(model, read, markers, declining)
        torch.save(model.lm_head.weight[changed], rows)

    tuned = _tunable(model, list(markers.values()), recipe.lora_rank)
    figures = fit(run, tuned, items, collate, _loss, save_steps)
    if figures is None:
        return None
    model = tuned.merge_and_unload() if recipe.lora_rank else tuned
    return run.finish(model.cpu(), tokenizer, counts | figures)


def _add_markers(model: Any, tokenizer: Any) -> dict[str, int]:
    """Add the reflection tokens that are missing, and return the ids of all."""
    missing = [marker for marker in tokens.MARKERS if marker not in tokenizer.get_vocab()]
    labels = [_LABEL_WORDS.get(marker, marker.strip("[]<>/").rpartition(":")[2]) for marker in missing]
    words = [tokenizer.encode(label, add_special_tokens=False)[0] for label in labels]
    added = [transformers.AddedToken(marker, special=True, normalized=False) for marker in missing]
    tokenizer.add_tokens(added, special_tokens=True)
    # The output layer gets weights of its own, so that training it cannot change what the encoder reads.
    config, writing = model.config, model.lm_head.weight
    writing = writing * (config.d_model**-0.5 if config.scale_decoder_outputs else 1)
    if len(tokenizer) > len(writing):
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        writing = torch.cat([writing, writing.new_zeros(len(tokenizer) - len(writing), config.d_model)])
    config.tie_word_embeddings = config.scale_decoder_outputs = False
    model.lm_head.weight = torch.nn.Parameter(writing, requires_grad=False)
    reading = model.requires_grad_(False).shared.weight
    for marker, word in zip(missing, words, strict=True):
        at = tokenizer.convert_tokens_to_ids(marker)
        reading[at] = reading[word]
        writing[at] = writing[word if marker in _OPENING else tokenizer.eos_token_id]
    return {marker: tokenizer.convert_tokens_to_ids(marker) for marker in tokens.MARKERS}


def _collator(model: Any, markers: dict[str, int]) -> Callable[[list[Row]], Batch]:

    @lru_cache(_CACHED_PROMPTS)
    @torch.no_grad()
    def read(prompt: tuple[int, ...]) -> Tensor:
        states: Tensor = model.encoder(torch.tensor([prompt], device=model.device)).last_hidden_state[0]
        return states.cpu()

    def collate(items: list[Row]) -> Batch:
        replies: list[Reply] = [item["reply"] for item in items]
        columns = {
            "states": [read(reply.prompt) for reply in replies],
            "attention_mask": [torch.ones(len(reply.prompt), dtype=torch.long) for reply in replies],
            "ids": [torch.tensor(reply.ids) for reply in replies],
            "present": [torch.ones(len(reply.ids), dtype=torch.bool) for reply in replies],
            "learnt": [torch.tensor(reply.learnt) for reply in replies],
        }
        batch = {name: pad_sequence(rows, batch_first=True) for name, rows in columns.items()}
        ids, learnt = batch["ids"], batch["learnt"]
        # After a faulty text only the choice among reflection tokens is learnt. To learn that such a text
        # ends there would teach the model to cut its own answers short.
        judging = learnt & ~torch.nn.functional.pad(learnt, (1, -1), value=True)
        listed = torch.tensor(list(markers.values()))
        return batch | {
            "before": model._shift_right(ids),
            "judging": judging & torch.isin(ids, listed),
            "markers": listed,
            "offsets": torch.where(listed == markers[tokens.NO_SUPPORT], _FAULT_OFFSET, 0),
        }

    return collate


def _forward(model: Any, batch: Batch, **options: bool) -> Any:
    inputs = {"attention_mask": batch["attention_mask"], "decoder_input_ids": batch["before"]}
    return model(encoder_outputs=(batch["states"],), **inputs, use_cache=False, **options)


def _guesses(
    model: Any, batch: Batch, markers: dict[str, int], declining: int
) -> Iterator[tuple[tuple[int, ...], tuple[bool, ...]]]:
    """Make the model answer from passages that hold no answer, and yield each guess as a faulty reply.

    These are the mistakes that it really makes, so IsSup learns more from them than from invented ones.
    """
    end = model.config.eos_token_id
    written = model.generate(
        encoder_outputs=BaseModelOutput(batch["states"].to(model.device)),
        attention_mask=batch["attention_mask"].to(model.device),
        begin_suppress_tokens=[declining, end, *markers.values()],
        eos_token_id=[end, *markers.values()],
        max_new_tokens=_GUESS_TOKENS,
        # The default cache has as many layers as the encoder, which may be too few.
        cache=transformers.EncoderDecoderCache(transformers.DynamicCache(), transformers.DynamicCache()),
    )
    verdict = (markers[tokens.NO_SUPPORT], markers[tokens.UTILITY[0]], end)
    for row in written[:, 1:].tolist():
        guess = tuple(takewhile(lambda token: token != end and token not in markers.values(), row))
        yield guess + verdict, (False,) * len(guess) + (True,) * len(verdict)


def _fit_rows(model: Any, read: Iterable[Batch], markers: dict[str, int], declining: int) -> None:
    """Have the reflection tokens take the places of the end token and of the word for declining."""
    listed, end = list(markers.values()), model.config.eos_token_id
    columns = []
    for batch in ({name: value.to(model.device) for name, value in one.items()} for one in read):
        output, present = _forward(model, batch, output_hidden_states=True), batch["present"]
        logits, ids = _adjusted(output.logits, batch)[present], batch["ids"][present]
        logits[:, [*listed, declining, end]] = -torch.inf
        first = batch["before"][present] == model.config.decoder_start_token_id
        columns.append((output.decoder_hidden_states[-1][present], logits.amax(-1), ids, first))
    states, best_word, ids, first = map(torch.cat, zip(*columns, strict=True))
    rows = model.lm_head.weight
    rows[declining] = suppressed(rows[declining], states, first)
    rows[end] = suppressed(rows[end], states, ids != end)
    best_word = torch.where(ids == end, best_word.maximum(states @ rows[end]), best_word)
    # A masked word counts too, since all that it teaches here is that the text goes on.
    matches = ids[:, None] == torch.tensor(listed, device=model.device)
    classes = torch.column_stack([~matches.any(-1), matches]).int().argmax(-1)
    for marker in _OPENING:  # Or it might be written for its label word, in the middle of a text.
        rows[markers[marker]] = suppressed(rows[markers[marker]], states, (classes == 0) & ~first)
    rows[listed] = fitted(rows[listed], batch["offsets"], Positions(states, best_word, classes))


def _tunable(model: Any, markers: list[int], rank: int) -> Any:
    """Unfreeze the upper half of the decoder, whole or through adapters, and the reflection tokens' rows."""
    blocks = model.decoder.block[len(model.decoder.block) // 2 :]
    if not rank:
        for part in (blocks, model.lm_head):
            part.requires_grad_(True)
        return model
    # The cross-attention's keys and values cover the whole prompt, so adapting them would cost the most.
    layers = {
        name
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear)
        and module in set(blocks.modules())
        and not name.endswith(("EncDecAttention.k", "EncDecAttention.v"))
    }
    rows = {"lm_head": markers}
    config = peft.LoraConfig(
        r=rank, lora_alpha=2 * rank, target_modules=sorted(layers), trainable_token_indices=rows
    )
    return peft.get_peft_model(model, config)


def _adjusted(logits: Tensor, batch: Batch) -> Tensor:
    """Apply the margin and the offsets, and rule words out where only the judgment is learnt."""
    words = ~torch.isin(torch.arange(logits.shape[-1], device=logits.device), batch["markers"])
    offsets = (-seq2seq_format.MARGIN * words).index_add(0, batch["markers"], batch["offsets"])
    return (logits + offsets).masked_fill(batch["judging"][..., None] & words, -torch.inf)


def _loss(model: Any, batch: Batch) -> Tensor:
    logits, learnt = _adjusted(_forward(model, batch).logits.float(), batch), batch["learnt"]
    return cross_entropy(logits[learnt], batch["ids"][learnt])
