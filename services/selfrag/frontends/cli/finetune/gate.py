"""`selfrag finetune gate`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.options import FILE, NEW_FILE, Number
from selfrag.frontends.cli.shared import SCOPE_FIELDS, check_address, client_options, emit, read_settings

if TYPE_CHECKING:
    from selfrag.client import Client

# This exit status differs from 1 and 2, so that a script can tell a worse model from a failed run.
REFUSED = 3


@click.command(context_settings={"show_default": True})
@click.argument("questions", type=FILE)
@click.option("--candidate", required=True, metavar="HOST:PORT", help="A gateway that serves the new model.")
@click.option("--out", required=True, type=NEW_FILE, help="The report.")
@click.option(
    "--policy", default="", metavar="PRESET", help="Use this preset rather than each server's policy."
)
@click.option("--wrong-margin", type=Number(-1, 1), default=0.02, help="The rise allowed in wrong answers.")
@click.option("--abstention-margin", type=Number(-1, 1), default=0.05, help="And in needless abstentions.")
@click.option("--latency-margin", type=Number(-1), default=0.25, help="And in p95 latency, as a share of it.")
@client_options
def gate(client: "Client", questions: Path, candidate: str, out: Path, policy: str, **allowed: float) -> None:
    """Compare a candidate with the model in service on held-out QUESTIONS. Exit 3 if it is worse."""
    from selfrag.client import Client
    from selfrag.client.credentials import credentials
    from selfrag.finetune.training.gate import Margins, compare, describe

    check_address(candidate, "--candidate")
    if out.resolve() == questions.resolve():
        raise InvalidInputError("--out would overwrite the questions")
    out.parent.mkdir(parents=True, exist_ok=True)
    margins = Margins(allowed["wrong_margin"], allowed["abstention_margin"], allowed["latency_margin"])
    scope, settings = {name: getattr(client.scope, name) for name in SCOPE_FIELDS}, read_settings()
    with Client(candidate, timeout=settings.timeout_seconds, **credentials(settings), **scope) as other:
        report = compare(client, other, questions, out, margins, policy)
    verdict = "Passed" if report["passed"] else f"Refused: {'; '.join(report['breaches'])}"
    emit(report, f"{describe(report)}\n{verdict} ({report['candidate']['questions']} questions).")
    if not report["passed"]:
        click.get_current_context().exit(REFUSED)
