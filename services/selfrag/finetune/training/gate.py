"""Compares a candidate with the model in service."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path

from selfrag.client import Client
from selfrag.errors import PreconditionError
from selfrag.evaluation.intervals import Estimate
from selfrag.evaluation.question_files import LabelledQuestion
from selfrag.finetune.training.files import Row, describe_file, write_json
from selfrag.finetune.training.journal import Journal
from selfrag.finetune.training.scoring import Result, ask, changes, figures

logger = logging.getLogger(__name__)

# One question in fifty is a rise of exactly 0.02, which floating point may put just above it.
_ROUNDING = 1e-9
# With fewer questions the test would miss even a large harm, so it excuses nothing.
_ENOUGH = 100


@dataclass(frozen=True)
class Margins:
    """How much worse the candidate may be."""

    wrong: float = 0.02
    """A share of all questions."""
    abstentions: float = 0.05
    """A share of the answerable ones."""
    latency: float | None = 0.25
    """A share of the 95th percentile in service, or None for any."""


def compare(
    serving: Client, candidate: Client, questions: Path, out: Path, margins: Margins, policy: str = ""
) -> Row:
    """Write the report to `out`, and return it. A stopped run carries on."""
    journal = Journal(serving, questions, out)
    clients = {"in_service": serving, "candidate": candidate}
    # The first call may load models, so it is not timed.
    warmed = [ask(client, journal.pairs[0], policy).models for client in clients.values()]
    turns = cycle([list(clients), list(reversed(clients))])

    def work(pair: LabelledQuestion) -> Row:
        # The two take turns to go first, so that hardware load and shared caches affect both alike.
        return {side: asdict(ask(clients[side], pair, policy)) for side in next(turns)}

    rows = journal.run("Compared", work, models=warmed, policy=policy)
    journal.discard()
    results = {side: [Result(**row[side]) for row in rows] for side in clients}
    sides = {side: {"model": _model(side, answers), **figures(answers)} for side, answers in results.items()}
    if sides["in_service"]["model"] == sides["candidate"]["model"]:
        logger.warning("Both gateways name the same model, %s", sides["candidate"]["model"])
    rises = changes(results["in_service"], results["candidate"])
    faults = breaches(sides["in_service"], sides["candidate"], margins, rises)
    report = {
        "version": 1,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "passed": not faults,
        "better": not faults and is_better(rises),
        "breaches": faults,
        "questions": describe_file(questions),
        "policy": policy,
        "margins": asdict(margins),
        **sides,
        "changes": {name: asdict(rise) for name, rise in rises.items()},
        "results": {side: [row[side] for row in rows] for side in clients},
    }
    write_json(out, report)
    return report


def breaches(serving: Row, candidate: Row, margins: Margins, rises: Mapping[str, Estimate]) -> list[str]:
    """Name each rise beyond its margin, unless the paired test shows that chance explains it."""
    allowed = {"wrong": margins.wrong, "abstentions": margins.abstentions}
    if margins.latency is not None:
        allowed["p95_seconds"] = margins.latency * serving["p95_seconds"]
    by_chance = {name for name, rise in rises.items() if rise.questions >= _ENOUGH and rise.low <= 0}
    return [
        f"{name} rose from {serving[name]:.3f} to {candidate[name]:.3f}, and may rise by {margin:.3f}"
        for name, margin in allowed.items()
        if serving[name] is not None
        and candidate[name] - serving[name] > margin + _ROUNDING
        # A negative margin demands a fall, which chance cannot stand in for.
        and (margin < 0 or name not in by_chance)
    ]


def is_better(rises: Mapping[str, Estimate]) -> bool:
    """Whether wrong answers fell or right ones rose beyond chance, and neither clearly got worse."""
    gains = [(-rises["wrong"].high, -rises["wrong"].low)]
    gains += [(rises["accuracy"].low, rises["accuracy"].high)] if "accuracy" in rises else []
    return any(low > 0 for low, _ in gains) and all(high >= 0 for _, high in gains)


def describe(report: Row) -> str:
    """The report's figures, for a person."""
    lines = []
    for side in (report["in_service"], report["candidate"]):
        measured = ((name, side[name]) for name in ("accuracy", "wrong", "abstentions", "p95_seconds"))
        shown = ", ".join(f"{name} {value:.3f}" for name, value in measured if value is not None)
        lines.append(f"{side['model']}: {shown}")
    rises = (
        f"{name} {rise['value']:+.3f} ({rise['low']:+.3f} to {rise['high']:+.3f})"
        for name, rise in report["changes"].items()
    )
    return "\n".join([*lines, f"Changes, with 95% intervals: {', '.join(rises)}"])


def _model(side: str, results: Sequence[Result]) -> str:
    models = sorted({model for result in results for model in result.models})
    name = "the candidate's gateway" if side == "candidate" else "the gateway in service"
    if not models:
        raise PreconditionError(f"{name} never called its model; check that its collection has the documents")
    if len(models) > 1:
        raise PreconditionError(f"{name} answered with {' and '.join(models)}; let its rollout finish first")
    return models[0]
