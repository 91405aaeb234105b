"""Trains the support critic on labelled claims."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from selfrag.errors import InvalidInputError
from selfrag.finetune.training.checkpoints import Recipe, Run, load
from selfrag.finetune.training.files import Row, read_rows
from selfrag.finetune.training.fitting import Batch, fit
from selfrag.inference.encoder import entailment_label


def train_critic(
    recipe: Recipe, data: Sequence[Path], out: Path, save_steps: int = 100, *, model_labels: bool = False
) -> Row | None:
    """Return the checkpoint's manifest, in the first process alone."""
    run = Run("critic with model labels" if model_labels else "critic", recipe, data, out)
    if manifest := run.finished():
        return manifest
    # A critic that learns its own verdicts only grows surer of its mistakes.
    rows = [
        row for path in data for row in _read(path) if model_labels or row.get("labelled_by") == "reviewer"
    ]
    supported = sum(row["label"] == "full" for row in rows)
    if not 0 < supported < len(rows):
        raise InvalidInputError(
            f"training needs both labels, and has {supported} 'full' and {len(rows) - supported} 'none'"
            + ("" if model_labels else " from reviewers; --model-labels adds those from models")
        )
    transformers.set_seed(recipe.seed)
    tokenizer = load(transformers.AutoTokenizer, recipe.base)
    model = load(transformers.AutoModelForSequenceClassification, recipe.base, dtype=torch.float32)
    labels = [label for _, label in sorted(model.config.id2label.items())]
    if len(labels) < 2 or (entailed := entailment_label(labels)) is None:
        raise InvalidInputError(f"{recipe.base!r} cannot judge support: none of its labels means entailment")
    longest = min(recipe.max_tokens, tokenizer.model_max_length)
    items = [
        dict(tokenizer("\n".join(row["evidence"]), row["claim"], truncation=True, max_length=longest))
        | {"supported": row["label"] == "full"}
        for row in rows
    ]
    padded = transformers.DataCollatorWithPadding(tokenizer)
    figures = fit(run, model, items, padded, partial(_loss, entailed=entailed), save_steps)
    counts = {"examples": len(rows), "supported": supported}
    return figures and run.finish(model, tokenizer, counts | figures)


def _read(path: Path) -> list[Row]:
    rows = []
    for place, row in read_rows(path, {"claim": str, "evidence": list, "label": str}):
        if row["label"] not in ("full", "none") or not all(isinstance(text, str) for text in row["evidence"]):
            raise InvalidInputError(
                f"{place}: 'label' must be 'full' or 'none', and 'evidence' a list of texts"
            )
        rows.append(row)
    return rows


def _loss(model: Any, batch: Batch, *, entailed: int) -> torch.Tensor:
    """Entailment against every other label, since 'none' does not say whether a claim is contradicted."""
    logits = model(**{name: value for name, value in batch.items() if name != "supported"}).logits.float()
    others = torch.cat([logits[:, :entailed], logits[:, entailed + 1 :]], dim=1)
    odds = logits[:, entailed] - others.logsumexp(dim=1)
    return torch.nn.functional.binary_cross_entropy_with_logits(odds, batch["supported"].float())
