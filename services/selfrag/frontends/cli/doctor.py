"""`selfrag doctor`."""

from dataclasses import asdict

import click

from selfrag.errors import PreconditionError
from selfrag.frontends.cli.shared import emit_json, json_option, printable, read_settings, wants_json

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command()
@click.option("--server", envvar="SELFRAG_SERVER", metavar="HOST:PORT", help="Check through this gateway.")
@click.option("--tenant", envvar="SELFRAG_TENANT", default="", metavar="NAME", help="The tenant.")
@json_option
def doctor(server: str | None, tenant: str) -> None:
    """Check the models, stores and servers, and say what to change."""
    from selfrag.app.doctor import diagnose

    findings = []
    for finding in diagnose(read_settings(warn=True), server, tenant):
        findings.append(finding)
        if not wants_json():
            status = click.style(f"{finding.status:8}", fg=_COLOURS[finding.status])
            click.echo(f"{status} {finding.check:10} {printable(finding.detail)}")
    failed = dict.fromkeys(finding.check for finding in findings if finding.status == "problem")
    if wants_json():
        emit_json({"ok": not failed, "findings": list(map(asdict, findings))})
    if failed:
        raise PreconditionError(f"these checks found a problem: {', '.join(failed)}")
