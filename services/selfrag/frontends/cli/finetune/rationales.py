"""`selfrag finetune rationales`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.options import FILE, NEW_FILE, Number
from selfrag.frontends.cli.shared import client_options, emit, read_settings

if TYPE_CHECKING:
    from selfrag.client import Client


@click.command(context_settings={"show_default": True})
@click.argument("pairs", type=FILE)
@click.option("--out", required=True, type=NEW_FILE, help="The new file.")
@click.option("--passages", type=click.IntRange(1, 20), default=5, help="The most that the teacher reads.")
@click.option("--max-new-tokens", type=click.IntRange(1, 1024), default=256, help="For one rationale.")
@click.option(
    "--min-supported", type=Number(0, 1), default=0.5, help="The share of sentences that must be supported."
)
@client_options
def rationales(client: "Client", pairs: Path, out: Path, **options: Any) -> None:
    """Have a teacher explain how the documents give each answer in PAIRS. Run it again to resume.

    The teacher is the model that this command's SELFRAG_GENERATION__* settings name. The file serves as
    InstructRAG's demonstrations, and as data for `train`.
    """
    from selfrag.app.teacher import open_teacher
    from selfrag.finetune.training.rationales import Options, synthesise

    with open_teacher(read_settings()) as teacher:
        card = synthesise(client, teacher, pairs, out, Options(**options))
    dropped = ", ".join(f"{count} {reason}" for reason, count in card["dropped"].items()) or "none"
    if not card["rationales"]:
        raise InvalidInputError(
            f"no rationale was kept ({dropped}); check that the collection holds the answers, "
            "or name a stronger teacher in SELFRAG_GENERATION__MODEL"
        )
    kept = f"{card['rationales']} of {card['pairs']}"
    emit(card, f"Wrote rationales for {kept} pairs to {out}. Dropped: {dropped}.")
