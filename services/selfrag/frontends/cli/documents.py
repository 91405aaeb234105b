"""`selfrag documents`."""

from typing import TYPE_CHECKING

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.shared import (
    client_options,
    emit,
    emit_json,
    one_cell,
    printable,
    show_table,
    wants_json,
)
from selfrag.frontends.messages import to_json
from selfrag.limits import BATCH_DOCUMENTS

if TYPE_CHECKING:
    from selfrag.client import Client


@click.group()
def documents() -> None:
    """List, show and delete documents, and rebuild their index."""


@documents.command("list")
@client_options
def list_documents(client: "Client") -> None:
    """List the current documents. Restricted ones need --group."""
    found = list(client.list_documents())
    if wants_json():
        emit_json({"documents": [to_json(document) for document in found]})
    elif found:
        rows = [(document.id, document.version, document.chunks, document.title) for document in found]
        show_table(("ID", "VERSION", "CHUNKS", "TITLE"), rows)
    else:
        click.echo("No documents. Add some with `selfrag ingest PATH`.", err=True)


@documents.command()
@click.argument("document_id", metavar="ID")
@click.option("--version", type=click.IntRange(1, 2**31 - 1), metavar="N", help="A replaced or deleted one.")
@client_options
def show(client: "Client", document_id: str, version: int | None) -> None:
    """Print a document's stored text, which citations quote."""
    document = client.get_document(document_id, version or 0)
    bounds = {"from": document.edition.effective_from, "until": document.edition.effective_until}
    facts = {
        "id": document.id,
        "version": f"{document.version}{'' if document.current else ' (replaced or deleted)'}",
        "title": document.title,
        "stored": f"{document.create_time.ToDatetime():%Y-%m-%d %H:%M:%S} UTC",
        "source": document.source,
        "url": document.url,
        "metadata": ", ".join(f"{key}={value}" for key, value in sorted(document.metadata.items())),
        "groups": ", ".join(document.allowed_groups),
        "in force": " ".join(f"{word} {day}" for word, day in bounds.items() if day),
        "replaces": ", ".join(document.edition.supersedes),
    }
    heading = "\n".join(f"{name + ':':10}{one_cell(value)}" for name, value in facts.items() if value)
    emit(document, f"{heading}\n\n{document.text}")


@documents.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@client_options
def delete(client: "Client", ids: tuple[str, ...]) -> None:
    """Hide documents from search. Their versions stay readable by number."""
    ids = tuple(dict.fromkeys(ids))
    starts = range(0, len(ids), BATCH_DOCUMENTS)
    changes = [change for start in starts for change in client.delete(*ids[start : start + BATCH_DOCUMENTS])]
    if wants_json():
        emit_json({"changes": [to_json(change) for change in changes]})
    for change in changes:
        if not (wants_json() or change.error):
            click.echo(printable(f"deleted {change.document_id}"))
    if errors := [change.error for change in changes if change.error]:
        for error in errors[:-1]:
            click.echo(printable(f"error: {error}"), err=True)
        raise InvalidInputError(errors[-1])


@documents.command()
@client_options
def collections(client: "Client") -> None:
    """List the tenant's collections."""
    found = client.list_collections()
    if wants_json():
        emit_json({"collections": [to_json(collection) for collection in found]})
    else:
        rows = [(collection.name, collection.documents, collection.embedder) for collection in found]
        show_table(("NAME", "DOCUMENTS", "EMBEDDER"), rows)


@documents.command()
@click.option("--all", "everything", is_flag=True, help="Every collection of the tenant, a line for each.")
@client_options
def reindex(client: "Client", everything: bool) -> None:
    """Rebuild a collection's index, after a change of embedder or the loss of the index."""
    from rich.console import Console

    if everything and client.scope.collection:
        raise click.UsageError("choose --all or --collection")
    names = [client.scope.collection]
    if everything:
        names = [collection.name for collection in client.list_collections()]
    for name in names:
        with Console(stderr=True).status("Embedding the collection again"):
            response = client.scoped(collection=name).reindex()
        counts = f"Documents re-indexed: {response.documents:,}. Chunks: {response.chunks:,}."
        emit(response, f"{name}: {counts}", collection=name) if everything else emit(response, counts)
