"""`selfrag finetune annotate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.options import FILE, NEW_FILE, Number
from selfrag.frontends.cli.shared import client_options, emit

if TYPE_CHECKING:
    from selfrag.client import Client


@click.command(context_settings={"show_default": True})
@click.argument("pairs", type=FILE)
@click.option("--out", required=True, type=NEW_FILE, help="The training file.")
@click.option("--passages", type=click.IntRange(1, 20), default=10, help="The most to judge for a sentence.")
@click.option(
    "--irrelevant", type=Number(0, 1), default=0.4, help="The share that add an irrelevant passage."
)
@click.option(
    "--unsupported", type=Number(0, 1), default=0.5, help="The share that add a masked wrong answer."
)
@click.option("--seed", type=int, default=0)
@client_options
def annotate(client: "Client", pairs: Path, out: Path, **options: Any) -> None:
    """Have the critics insert passages and reflection tokens into PAIRS. Run it again to resume.

    PAIRS is CSV or JSON Lines of `question` and `answers`, which is empty for an unanswerable question.
    """
    from selfrag.finetune.training import annotation

    card = annotation.annotate(client, pairs, out, annotation.Options(**options))
    if not card["examples"]:
        raise InvalidInputError("no pair gave an example; check that the collection holds the answers")
    kinds = ", ".join(f"{count} {kind}" for kind, count in card["kinds"].items())
    skipped = f"{card['skipped']} of {card['pairs']} pairs gave none"
    emit(card, f"Wrote {card['examples']} examples to {out}: {kinds}; {skipped}.")
