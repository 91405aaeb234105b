"""`selfrag calibrate`."""

import json
import shlex
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.evaluate import check_outputs
from selfrag.frontends.cli.finetune.gate import REFUSED
from selfrag.frontends.cli.options import FILE, NEW_FILE, Number, filter_options, policy_options
from selfrag.frontends.cli.shared import (
    Row,
    connectable,
    emit_json,
    json_option,
    printable,
    show_table,
    wants_json,
)

if TYPE_CHECKING:
    from selfrag.client import Client, Where
    from selfrag.v1.policy_pb2 import Policy

_STAGES = {"fit": "Fitted on", "check": "Held out", "check_before": "Held out, starting policy"}


@click.command(context_settings={"show_default": True})
@click.argument("questions", type=FILE)
@click.option(
    "--max-wrong",
    type=Number(0.0001, 1, max_open=True),
    default=0.05,
    help="The share of all questions that may get a wrong answer.",
)
@click.option("--confidence", type=Number(0.5, 0.9999), default=0.95, help="That the limit holds.")
@click.option("--out", type=NEW_FILE, default="policy.json", help="Where to write the policy.")
@click.option("--seed", type=int, default=0, help="Decides which questions are held out.")
@policy_options
@filter_options
@json_option
@connectable
def calibrate(
    connect: Callable[[], "Client"],
    questions: Path,
    max_wrong: float,
    confidence: float,
    out: Path,
    seed: int,
    policy: "Policy",
    where: "Where",
) -> None:
    """Fit a policy to your QUESTIONS that keeps wrong answers under a limit. Exit 3 if none is found.

    QUESTIONS is in the format of `selfrag eval`. The fit starts from --policy, or else the server's.
    """
    from selfrag.evaluation import calibration
    from selfrag.evaluation.answers import EvaluationClient
    from selfrag.evaluation.question_files import read_questions
    from selfrag.runtime.files import replacing

    check_outputs(questions, out)
    if out.suffix.lower() != ".json":
        raise InvalidInputError("--out must end in .json, by which --policy knows a file from a preset")
    pairs = read_questions(questions)
    target = calibration.Target(max_wrong, confidence)
    report = calibration.calibrate(
        lambda: EvaluationClient(connect(), policy, where, pairs[0]), pairs, target, seed
    )
    if report["policy"]:
        with replacing(out) as file:
            print(json.dumps(report["policy"], indent=1), file=file)
    emit_json(report) if wants_json() else _show(report, out)
    if not report["policy"]:
        click.get_current_context().exit(REFUSED)


def _show(report: Row, out: Path) -> None:
    from selfrag.evaluation.report import format_estimate

    rows = []
    for key, label in _STAGES.items():
        if stage := report[key]:
            estimates = [format_estimate(stage[name]) for name in ("right", "wrong", "coverage")]
            rows.append((label, stage["wrong"]["questions"], *estimates))
    if rows:
        show_table(("", "QUESTIONS", "RIGHT", "WRONG", "COVERAGE"), rows)
        click.echo()
    click.echo(textwrap.fill(report["message"], 100, break_on_hyphens=False))
    if policy := report["policy"]:
        name = printable(shlex.quote(str(out)))
        click.echo(
            f"\nWrote {name}: {report['threshold']} {policy[report['threshold']]:g}."
            f'\n  selfrag ask --policy {name} "..."\n  SELFRAG_POLICY="$(cat {name})" selfrag serve'
        )
    else:
        click.echo("No policy was written.")
