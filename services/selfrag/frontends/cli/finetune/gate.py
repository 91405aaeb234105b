"""`selfrag finetune gate`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.finetune.training import FILE, NEW_FILE, Number
from selfrag.frontends.cli.shared import ADDRESS, connected, emit_json, json_option, printable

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
@json_option
@connected
def gate(
    client: "Client",
    questions: Path,
    candidate: str,
    out: Path,
    policy: str,
    wrong_margin: float,
    abstention_margin: float,
    latency_margin: float,
    as_json: bool,
) -> None:
    """Compare a candidate with the model in service on held-out QUESTIONS. Exit 3 if it is worse."""
    from selfrag.client import Client
    from selfrag.client.credentials import credentials
    from selfrag.finetune.training.files import write_json
    from selfrag.finetune.training.gate import Margins, compare
    from selfrag.runtime.settings import load_settings

    if not ADDRESS.fullmatch(candidate):
        raise InvalidInputError(f"--candidate takes HOST:PORT, not {candidate[:80]!r}")
    if out.resolve() == questions.resolve():
        raise InvalidInputError("--out would overwrite the questions")
    out.parent.mkdir(parents=True, exist_ok=True)
    scope, settings = client.scope, load_settings()
    with Client(
        candidate,
        timeout=settings.timeout_seconds,
        **credentials(settings),
        tenant=scope.tenant,
        collection=scope.collection,
        end_user=scope.end_user,
        groups=scope.groups,
        subject=scope.subject,
        labels=scope.labels,
    ) as other:
        report = compare(
            client, other, questions, Margins(wrong_margin, abstention_margin, latency_margin), policy
        )
    write_json(out, report)
    if as_json:
        emit_json(report)
    else:
        for side in ("in_service", "candidate"):
            measured = (
                (name, report[side][name]) for name in ("accuracy", "wrong", "abstentions", "p95_seconds")
            )
            shown = ", ".join(f"{name} {value:.3f}" for name, value in measured if value is not None)
            click.echo(printable(f"{report[side]['model']}: {shown}"))
        verdict = "Passed" if report["passed"] else f"Refused: {'; '.join(report['breaches'])}"
        click.echo(f"{verdict} ({report['candidate']['questions']} questions).")
    if not report["passed"]:
        click.get_current_context().exit(REFUSED)
