"""`selfrag audit export`."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfrag.frontends.cli.audit.options import with_request_filter
from selfrag.frontends.cli.options import NEW_FILE
from selfrag.frontends.cli.shared import escape_in_json, json_option, wants_json

if TYPE_CHECKING:
    from selfrag.client.audit import AuditClient
    from selfrag.v1.events_pb2 import RequestFilter


@click.command()
@click.option(
    "--format", "form", type=click.Choice(["jsonl", "csv"]), help="[default: by --out, or else jsonl]"
)
@click.option("--out", type=NEW_FILE, help="Write here, once it is complete.")
@click.option("--no-text", is_flag=True, help="Leave out every question, answer and name.")
@json_option
@with_request_filter
def export(
    audit: "AuditClient", where: "RequestFilter", form: str | None, out: Path | None, no_text: bool
) -> None:
    """Write the record, an event a line, ending in a signed checkpoint.

    With a filter, other requests' events appear as bare headers, so the export still verifies.
    CSV is for reading, and cannot be verified.
    """
    from selfrag.runtime.files import replacing

    as_csv = form == "csv" or (form is None and out is not None and out.suffix.lower() == ".csv")
    if as_csv and wants_json():
        raise click.UsageError("choose --json or CSV")
    lines = _noting_no_match(audit.export(where, omit_text=no_text))
    with replacing(out) if out else nullcontext(sys.stdout) as file:
        if as_csv:
            from selfrag.frontends.cli.audit.spreadsheet import write_csv

            write_csv(lines, file)
        else:
            # Terminals act on these characters, and JSON does not escape them.
            file.writelines(escape_in_json("[\x7f-\x9f]", line) + "\n" for line in lines)


def _noting_no_match(lines: Iterable[str]) -> Iterator[str]:
    """Warn if no request matched. A mistyped name gives a valid but empty export, which is easy to miss."""
    matched = False
    for line in lines:
        matched = matched or "body" in json.loads(line)
        yield line
    if not matched:
        click.echo("No request matches, so the export holds none.", err=True)
