"""`selfrag audit export`."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from selfrag.frontends.cli.audit.options import with_request_filter
from selfrag.frontends.cli.shared import json_option

if TYPE_CHECKING:
    from selfrag.client.audit import AuditClient
    from selfrag.v1.events_pb2 import RequestFilter


@click.command()
@click.option(
    "--format", "form", type=click.Choice(["jsonl", "csv"]), help="[default: by --out, or else jsonl]"
)
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Write here, once it is complete."
)
@click.option("--no-text", is_flag=True, help="Leave out every question, answer and name.")
@json_option
@with_request_filter
def export(
    audit: "AuditClient",
    where: "RequestFilter",
    form: str | None,
    out: Path | None,
    no_text: bool,
    as_json: bool,
) -> None:
    """Write the record, an event a line, ending in a signed checkpoint.

    With a filter, other requests' events appear as bare headers, so the export still verifies.
    CSV is for reading, and cannot be verified.
    """
    from selfrag.runtime.files import replacing

    as_csv = form == "csv" or (form is None and out is not None and out.suffix.lower() == ".csv")
    if as_csv and as_json:
        raise click.UsageError("choose --json or CSV")
    lines = _noting_no_match(audit.export(where, omit_text=no_text))
    with replacing(out) if out else nullcontext(sys.stdout) as file:
        if as_csv:
            from selfrag.frontends.cli.audit.spreadsheet import write_csv

            write_csv(lines, file)
        else:
            _write_lines(lines, file)


def _noting_no_match(lines: Iterable[str]) -> Iterator[str]:
    """Warn if no request matched. A mistyped name gives a valid but empty export, which is easy to miss."""
    matched = False
    for line in lines:
        matched = matched or "body" in json.loads(line)
        yield line
    if not matched:
        click.echo("No request matches, so the export holds none.", err=True)


def _write_lines(lines: Iterable[str], file: TextIO) -> None:
    controls = re.compile("[\x7f-\x9f]")  # Terminals act on these, and JSON does not escape them.
    for line in lines:
        file.write(controls.sub(lambda found: f"\\u{ord(found[0]):04x}", line) + "\n")
