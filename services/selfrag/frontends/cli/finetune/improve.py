"""`selfrag finetune improve`."""

import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.finetune.gate import REFUSED
from selfrag.frontends.cli.finetune.training import prepare_training
from selfrag.frontends.cli.options import FILE, Number
from selfrag.frontends.cli.shared import Row, connected, emit, json_option, read_settings, wants_json

if TYPE_CHECKING:
    from selfrag.client import Client
    from selfrag.runtime.settings import Settings


@click.command(context_settings={"show_default": True})
@click.option(
    "--work",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for this round.",
)
@click.option("--questions", type=FILE, help="Your own questions and answers, to learn and to gate on.")
@click.option("--generate", type=click.IntRange(0), default=0, help="Questions to write from the collection.")
@click.option("--held-out", type=FILE, help="Gate on these.  [default: a fifth of the questions]")
@click.option("--examples", type=FILE, multiple=True, help="More examples, such as an earlier round's.")
@click.option("--base", metavar="MODEL", help="The model to train.  [default: the generator in the settings]")
@click.option("--epochs", type=Number(0, min_open=True), default=2)
@click.option("--min-examples", type=click.IntRange(1), default=100, help="Refuse to train on fewer.")
@click.option("--confidence-only", is_flag=True, help="Refit the confidence model, and train nothing.")
@json_option
@partial(connected, shared=True)
def improve(client: "Client", work: Path, base: str | None, confidence_only: bool, **options: Any) -> None:
    """Curate, train and gate a better generator, and refit the confidence model on reviews.

    Run it again to resume. It changes nothing in service, and says how to switch. Exit 3 if the
    trained generator is worse.
    """
    from selfrag.app.confidence import refit_confidence
    from selfrag.app.improving import deployment
    from selfrag.finetune.improvement import Improvement, Plan
    from selfrag.generation.embedded import DEFAULT_MODEL

    settings, aggregator = read_settings(), work.resolve() / "aggregator.json"
    if settings.critique.aggregator and settings.critique.aggregator.resolve() == aggregator:
        raise InvalidInputError(
            f"{aggregator} is in service, and a refit would replace it; choose another --work"
        )
    work.mkdir(mode=0o700, parents=True, exist_ok=True)  # It will hold passages and questions.
    if not confidence_only:
        prepare_training()
        if not base and settings.generation.backend != "embedded":
            raise InvalidInputError("the generator is on a server, so name its weights with --base")
    report = {"confidence": refit_confidence(client, settings, aggregator)}
    if not wants_json():
        click.echo(_of_confidence(report["confidence"], aggregator, settings))
    if confidence_only:
        emit(report, "No generator was trained.")
        return
    plan = Plan(base or settings.generation.model or DEFAULT_MODEL, **options)
    improvement = Improvement(deployment(client, settings), plan, work)
    report |= improvement.run()
    checkpoint = improvement.checkpoint.resolve()
    emit(report | {"checkpoint": str(checkpoint)}, _of_generator(report, checkpoint, settings))
    if not report["gate"]["passed"]:
        click.get_current_context().exit(REFUSED)


def _of_confidence(refit: Row, path: Path, settings: "Settings") -> str:
    from selfrag.app.confidence import LEAST_REVIEWS

    if "change" not in refit:
        return (
            f"Confidence: not refitted. That takes {LEAST_REVIEWS} reviewed answers, some approved "
            f"and some not; there are {refit['reviews']}, of which {refit['approved']} are approved."
        )
    change = refit["change"]
    measured = (
        f"On {refit['reviews']} reviews its log loss of {refit['log_loss']:.3f} changes by "
        f"{change['value']:+.3f} ({change['low']:+.3f} to {change['high']:+.3f})."
    )
    if not refit["better"]:
        return f"Confidence: a refit is no better than the present model, so keep that. {measured}"
    switch = _switching("SELFRAG_CRITIQUE__AGGREGATOR", path, settings.critique.aggregator)
    return f"Confidence: the refitted model is better. {measured}\n{switch}"


def _of_generator(report: Row, checkpoint: Path, settings: "Settings") -> str:
    from selfrag.finetune.training.gate import describe

    gate = report["gate"]
    lines = [describe(gate)]
    if generated := report["data"]["held_out_generated"]:
        lines.append(
            f"A model wrote {generated} of the questions and their answers, which favours that model."
        )
    asked = f"on {gate['candidate']['questions']} held-out questions"
    if not gate["passed"]:
        lines.append(
            f"Generator: the new model is worse {asked}, so do not use it: {'; '.join(gate['breaches'])}."
        )
        return "\n".join(lines)
    if not gate["agreement"]["answers"]:
        lines.append("It gave no answer from a passage alone, so its scores in serving could not be checked.")
    verdict = "better" if gate["better"] else "neither clearly better nor worse"
    lines.append(f"Generator: the new model is {verdict} {asked}.")
    if gate["precision"] != "int8":
        lines.append(
            f"  It was gated with SELFRAG_GENERATION__PRECISION={gate['precision']}, so set that too."
        )
    lines.append(f"  To try it unseen first: SELFRAG_SHADOW__MODEL={shlex.quote(str(checkpoint))}")
    if settings.generation.backend == "embedded":
        lines.append(_switching("SELFRAG_GENERATION__MODEL", checkpoint, settings.generation.model))
    else:
        lines.append(
            f"  To switch, start your model server on {checkpoint}. To go back, start it as it is now."
        )
    return "\n".join(lines)


def _switching(variable: str, new: Path, present: object) -> str:
    back = f"with {variable}={shlex.quote(str(present))}" if present else f"without {variable}"
    return f"  To switch, restart with {variable}={shlex.quote(str(new))}\n  To go back, restart {back}"
