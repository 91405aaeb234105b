"""`selfrag search`."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from selfrag.frontends.cli.options import filter_options
from selfrag.frontends.cli.shared import Row, client_options, emit_json, printable, run_batch, wants_json
from selfrag.limits import SEARCH_PASSAGES

if TYPE_CHECKING:
    from selfrag.client import Client
    from selfrag.v1.passage_pb2 import Passage


@click.command()
@click.argument("text", required=False)
@click.option("--batch", metavar="FILE", help='JSON Lines of id and query, or "-" for standard input.')
@click.option(
    "--limit",
    type=click.IntRange(1, SEARCH_PASSAGES),
    default=10,
    show_default=True,
    help="Passages a query.",
)
@click.option("--dense", is_flag=True, help="Rank by the embedder alone, without BM25.")
@filter_options
@client_options
def search(client: "Client", text: str | None, batch: str | None, **options: Any) -> None:
    """Find the passages that best match TEXT."""
    from selfrag.v1.documents_pb2 import SearchResult

    if (text is None) == (batch is None):
        raise click.UsageError("give either TEXT or --batch FILE")

    def run(row: Row) -> None:
        result = SearchResult(passages=client.search(row["query"], **options))
        if wants_json():
            emit_json(result, **({} if batch is None else {"id": row["id"]}))
            return
        if batch is not None:
            click.secho(printable(f"{row['id']}: {row['query']}\n"), underline=True)
        _show_passages(result.passages)

    if batch is None:
        run({"query": text})
    else:
        run_batch(batch, run, "query")


def _show_passages(passages: Sequence["Passage"]) -> None:
    from selfrag.frontends.sources import citation_notes

    if not passages:
        click.echo("No passages.")
    for rank, passage in enumerate(passages, start=1):
        place = [
            f"version {passage.version}",
            *citation_notes(passage),
            " > ".join(passage.section),
        ]
        name = click.style(printable(f"{rank}. {passage.document_id}"), bold=True)
        click.echo(f"{name}  {printable(', '.join(part for part in place if part))}  ({passage.score:.3f})")
        text = "\n".join([*(lead_in.text for lead_in in passage.lead_ins), passage.text])
        click.echo(textwrap.indent(printable(text), "   ") + "\n")
