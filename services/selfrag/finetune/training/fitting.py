"""The optimisation that the generator and the critic share, on transformers' Trainer."""

import logging
import math
import random
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers

from selfrag.errors import PreconditionError
from selfrag.finetune.training.checkpoints import Run
from selfrag.finetune.training.files import Row
from selfrag.runtime.progress import Progress

Batch = dict[str, torch.Tensor]

# This many batches are sorted by length at a time. A full sort would put one passage's examples together.
_POOL = 16

logger = logging.getLogger(__name__)


def fit(
    run: Run,
    model: Any,
    items: Sequence[Row],
    collate: Callable[[list[Row]], Batch],
    loss: Callable[[Any, Batch], torch.Tensor],
    save_steps: int,
) -> Row | None:
    """Train, from the last saved step if there is one. Of several processes, only the first gets figures."""
    recipe = run.recipe
    arguments = transformers.TrainingArguments(
        output_dir=str(run.work),
        num_train_epochs=recipe.epochs,
        per_device_train_batch_size=1,  # One of our own batches.
        gradient_accumulation_steps=recipe.accumulate,
        learning_rate=recipe.learning_rate,
        warmup_steps=0.05,
        seed=recipe.seed,
        bf16=recipe.precision == "bfloat16",
        use_cpu=not torch.accelerator.is_available(),
        activation_checkpointing=recipe.gradient_checkpointing,
        remove_unused_columns=False,
        ddp_find_unused_parameters=False,
        dataloader_pin_memory=False,
        save_steps=save_steps,
        save_total_limit=2,
        logging_steps=10,
        logging_nan_inf_filter=False,
        disable_tqdm=True,
        report_to="none",
    )
    with arguments.main_process_first(local=False):
        if arguments.process_index == 0:
            run.begin()

    class Trainer(transformers.Trainer):
        def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> torch.Tensor:
            return loss(model, inputs)

    batched = batches(items, recipe.batch_size, recipe.seed)
    trainer = Trainer(model, arguments, lambda one: collate(one[0]), batched, callbacks=[_Progress()])
    # The loss is a batch's mean, so the trainer must divide it among the accumulated batches.
    trainer.model_accepts_loss_kwargs = False
    trainer.remove_callback(transformers.PrinterCallback)
    last = run.last_step()
    if last:
        logger.info("Resuming from %s", last)
    with warnings.catch_warnings():
        # peft remarks on the grown vocabulary, and on the tied copy of its new rows, at every save and load.
        warnings.filterwarnings("ignore", ".*(save_embedding_layers|trainable_tokens_delta)")
        result = trainer.train(resume_from_checkpoint=str(last) if last else None)
    trainer.accelerator.wait_for_everyone()
    if not math.isfinite(result.training_loss):
        raise PreconditionError(f"training diverged; remove {run.work} and lower --learning-rate")
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    figures = {"steps": result.global_step, "loss": losses[-1] if losses else result.training_loss}
    trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
    return figures if trainer.is_world_process_zero() else None


def batches(items: Sequence[Row], size: int, seed: int) -> list[list[Row]]:
    """Batch items of similar length, to save padding. The trainer's sampler loses its order on resuming."""
    shuffled = random.Random(seed).sample(items, len(items))
    pools = (shuffled[at : at + _POOL * size] for at in range(0, len(items), _POOL * size))
    ordered = [item for pool in pools for item in sorted(pool, key=lambda row: len(row["input_ids"]))]
    return [ordered[at : at + size] for at in range(0, len(ordered), size)]


class _Progress(transformers.TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._progress = Progress("Trained", "steps", state.max_steps, state.global_step)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if state.is_world_process_zero and "loss" in logs:
            self._progress.report(state.global_step, f", loss {float(logs['loss']):.3f}")
