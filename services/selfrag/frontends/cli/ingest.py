"""`selfrag ingest`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.shared import client_options, emit, pairs

if TYPE_CHECKING:
    from selfrag.client import Client


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--prefix", default="", metavar="TEXT", help='Put this before every id, such as "hr/".')
@click.option("--replace", is_flag=True, help="Take over ids that another folder holds.")
@click.option("--sync", is_flag=True, help="Also delete the documents that have left the folder.")
@click.option("--allow-mass-deletion", is_flag=True, help="Let --sync delete more than half of them.")
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@click.option("--metadata", multiple=True, metavar="KEY=VALUE", help="Set this on every document.")
@click.option(
    "--allowed-group", "allowed_groups", multiple=True, metavar="NAME", help="Show them only to it."
)
@click.option("--url-prefix", default="", metavar="URL", help="Cite each document as this and its path.")
@click.option("--effective-from", default="", metavar="DATE", help="Their first day in force.")
@click.option("--effective-until", default="", metavar="DATE", help="Their last day in force.")
@click.option("--supersedes", multiple=True, metavar="ID", help="A document that they replace.")
@client_options
def ingest(
    client: "Client",
    paths: tuple[str, ...],
    prefix: str,
    replace: bool,
    sync: bool,
    allow_mass_deletion: bool,
    dry_run: bool,
    metadata: tuple[str, ...],
    allowed_groups: tuple[str, ...],
    url_prefix: str,
    **edition: Any,
) -> None:
    """Add or update documents from files and folders.

    Takes text, Markdown, HTML, PDF, DOCX, XLSX, PPTX, e-mail, CSV, and JSON Lines of _id, title and text.
    A file's id is its path below the folder. Unchanged documents cost no embedding.
    """
    from selfrag.frontends.cli.sources import scan
    from selfrag.frontends.cli.transfer import Transfer
    from selfrag.frontends.cli.uploads import Defaults
    from selfrag.v1.documents_pb2 import Edition

    if allow_mass_deletion and not sync:
        raise click.UsageError("--allow-mass-deletion needs --sync")
    if "" in paths:
        # Most likely an unset shell variable, and Path would read it as the working folder.
        raise click.UsageError("a PATH is empty")
    defaults = Defaults(pairs(metadata, "--metadata"), allowed_groups, url_prefix, Edition(**edition))
    sources = [scan(Path(path), prefix) for path in dict.fromkeys(paths)]
    for source in sources:
        if not (source.files or source.failures or sync):
            source.fail(source.name, "the folder holds no supported files")
    transfer = Transfer(client, defaults, replace=replace, dry_run=dry_run)
    transfer.send(sources)
    for source in sources if sync else ():
        transfer.sync(source, allow_mass_deletion=allow_mass_deletion)
    summary = transfer.summary
    emit(asdict(summary), summary.describe())
    if summary.failed:
        raise InvalidInputError(f"{summary.failed:,} failed, as named above")
