"""`selfrag verify`."""

from typing import TYPE_CHECKING, Any

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.options import filter_options, policy_options
from selfrag.frontends.cli.shared import Row, client_options, emit_json, printable, run_batch, wants_json

if TYPE_CHECKING:
    from selfrag.client import Client


@click.command()
@click.argument("text", required=False)
@click.option("--evidence", multiple=True, metavar="TEXT", help="Judge against this, not the collection.")
@click.option("--question", default="", metavar="TEXT", help="The question that the text answers.")
@click.option("--batch", metavar="FILE", help="JSON Lines of id, claim, and optional evidence and question.")
@policy_options
@filter_options
@client_options
def verify(
    client: "Client",
    text: str | None,
    evidence: tuple[str, ...],
    question: str,
    batch: str | None,
    **options: Any,
) -> None:
    """Judge any text, sentence by sentence, against evidence or the collection."""
    from selfrag.frontends.cli.render import show_verification

    if (text is None) == (batch is None):
        raise click.UsageError("give the text to verify, or --batch FILE")

    def run(row: Row) -> None:
        texts = row.get("evidence", evidence or None)
        if not all(isinstance(passage, str) for passage in texts or ()):
            raise InvalidInputError("'evidence' must be a list of texts")
        result = client.verify(row["claim"], texts, question=row.get("question", question), **options)
        if wants_json():
            emit_json(result, **({"id": row["id"]} if batch else {}))
            return
        if batch:
            click.secho(printable(f"\n{row['id']}"), bold=True)
        show_verification(result)

    if batch is not None:
        run_batch(batch, run, "claim", evidence=list, question=str)
    else:
        run({"claim": text})
