"""`selfrag finetune train` and `train-critic`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from selfrag.errors import PreconditionError
from selfrag.frontends.cli.options import FILE, Number
from selfrag.frontends.cli.shared import Row, emit, json_option, read_settings, stacked

_POSITIVE = Number(0, min_open=True)
_COUNT = click.IntRange(1)
_shared_options = stacked(
    click.argument("data", nargs=-1, required=True, type=FILE),
    click.option(
        "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The new folder."
    ),
    click.option("--epochs", type=_POSITIVE, default=3),
    click.option("--batch-size", type=_COUNT, default=8, help="Examples in a pass, on each device."),
    click.option("--accumulate", type=_COUNT, default=1, help="Passes in a step."),
    click.option("--precision", type=click.Choice(["float32", "bfloat16"]), default="float32"),
    click.option("--gradient-checkpointing", is_flag=True, help="Trade time for memory."),
    click.option(
        "--save-steps", type=_COUNT, default=100, help="Steps between the points that it resumes from."
    ),
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0),
    json_option,
)


@click.command(context_settings={"show_default": True})
@click.option(
    "--base", required=True, metavar="MODEL", help="A causal model or a T5: a folder, or a name on the hub."
)
@_shared_options
@click.option("--learning-rate", type=_POSITIVE, help="[default: 2e-5, or 2e-4 with LoRA]")
@click.option("--lora-rank", type=click.IntRange(0), default=0, help="Train adapters; 0 trains every weight.")
@click.option("--max-tokens", type=_COUNT, default=2048, help="Leave out longer examples.")
@click.option("--share-prefixes", is_flag=True, help="Read a question and passage once for all its examples.")
@click.option(
    "--leading-space", is_flag=True, help="Open an answer with a space, as a passage spells its words."
)
def train(data: tuple[Path, ...], out: Path, save_steps: int, **recipe: Any) -> None:
    """Train a generator on DATA, from `annotate`, `export` or `rationales`. Run it again to resume."""
    prepare_training()
    from selfrag.finetune.training.checkpoints import Recipe
    from selfrag.finetune.training.generator import train_generator

    recipe["learning_rate"] = recipe["learning_rate"] or (2e-4 if recipe["lora_rank"] else 2e-5)
    _report(train_generator(Recipe(**recipe), data, out, save_steps), data, out)


@click.command("train-critic", context_settings={"show_default": True})
@click.option(
    "--base", metavar="MODEL", help="An entailment model.  [default: the support critic in the settings]"
)
@_shared_options
@click.option("--learning-rate", type=_POSITIVE, default=1e-5)
@click.option("--model-labels", is_flag=True, help="Use models' labels as well as reviewers'.")
def train_critic(
    data: tuple[Path, ...], out: Path, save_steps: int, model_labels: bool, **recipe: Any
) -> None:
    """Train the support critic on DATA, from `export --format critic`. Run it again to resume."""
    prepare_training()
    from selfrag.finetune.training import critic
    from selfrag.finetune.training.checkpoints import Recipe

    recipe["base"] = recipe["base"] or read_settings().critique.support_model
    planned = Recipe(**recipe, max_tokens=512)
    _report(critic.train_critic(planned, data, out, save_steps, model_labels=model_labels), data, out)


def prepare_training() -> None:
    if missing := [name for name in ("accelerate", "peft") if not find_spec(name)]:
        raise PreconditionError(f"training needs {' and '.join(missing)}: pip install '.[train]'")

    read_settings()  # Report a wrong setting now, and not after the training.
    import transformers

    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]


def _report(manifest: Row | None, data: tuple[Path, ...], out: Path) -> None:
    from selfrag.finetune.lineage import record_model

    if manifest is None:
        return
    identity, parent = manifest["identity"], manifest["parent"]
    record_model(read_settings(), identity=identity, name=out.resolve().name, parent=parent, data_files=data)
    emit(manifest, f"{out} holds {identity}, trained on {manifest['examples']} examples from {parent}.")
