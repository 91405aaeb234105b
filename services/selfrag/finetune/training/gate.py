"""Compares a candidate with the model in service."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

from selfrag.client import Client
from selfrag.errors import PreconditionError
from selfrag.evaluation.question_files import read_questions
from selfrag.finetune.training.files import Row, describe_file
from selfrag.finetune.training.scoring import Result, ask, figures

logger = logging.getLogger(__name__)

# One question in fifty is a rise of exactly 0.02, which floating point may put just above it.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Margins:
    """How much worse the candidate may be."""

    wrong: float = 0.02
    """A share of all questions."""
    abstentions: float = 0.05
    """A share of the answerable ones."""
    latency: float = 0.25
    """A share of the 95th percentile in service."""


def compare(serving: Client, candidate: Client, questions: Path, margins: Margins, policy: str = "") -> Row:
    pairs = read_questions(questions)
    clients = {"in_service": serving, "candidate": candidate}
    results: dict[str, list[Result]] = {side: [] for side in clients}
    for client in clients.values():
        ask(client, pairs[0], policy)  # The first call may load models, so it is not timed.
    for number, pair in enumerate(pairs, 1):
        # The two take turns to go first, so that hardware load and shared caches affect both alike.
        for side in sorted(clients, reverse=number % 2 == 1):
            results[side].append(ask(clients[side], pair, policy))
        if number % 50 == 0:
            logger.info("Asked %d of %d questions", number, len(pairs))
    sides = {side: {"model": _model(side, answers), **figures(answers)} for side, answers in results.items()}
    if sides["in_service"]["model"] == sides["candidate"]["model"]:
        logger.warning("Both gateways name the same model, %s", sides["candidate"]["model"])
    faults = breaches(sides["in_service"], sides["candidate"], margins)
    return {
        "version": 1,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "passed": not faults,
        "breaches": faults,
        "questions": describe_file(questions),
        "policy": policy,
        "margins": asdict(margins),
        **sides,
        "results": {side: [asdict(result) for result in answers] for side, answers in results.items()},
    }


def breaches(serving: Row, candidate: Row, margins: Margins) -> list[str]:
    allowed = {
        "wrong": margins.wrong,
        "abstentions": margins.abstentions,
        "p95_seconds": margins.latency * serving["p95_seconds"],
    }
    return [
        f"{name} rose from {serving[name]:.3f} to {candidate[name]:.3f}, and may rise by {margin:.3f}"
        for name, margin in allowed.items()
        if serving[name] is not None and candidate[name] - serving[name] > margin + _ROUNDING
    ]


def _model(side: str, results: Sequence[Result]) -> str:
    models = sorted({model for result in results for model in result.models})
    name = "the candidate's gateway" if side == "candidate" else "the gateway in service"
    if not models:
        raise PreconditionError(f"{name} never called its model; check that its collection has the documents")
    if len(models) > 1:
        raise PreconditionError(f"{name} answered with {' and '.join(models)}; let its rollout finish first")
    return models[0]
