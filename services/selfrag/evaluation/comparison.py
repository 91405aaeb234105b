"""Asks each question of Self-RAG and of plain RAG, and reports on both."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from selfrag.algorithm.policy import Policy
from selfrag.algorithm.policy_overrides import policy_fields
from selfrag.evaluation import intervals
from selfrag.evaluation.answers import EvaluationClient, Grade, Recording, answer_text, grade
from selfrag.evaluation.measures import MEASURES, Reply, compare
from selfrag.evaluation.question_files import LabelledQuestion
from selfrag.evaluation.thresholds import stricter, threshold_field
from selfrag.runtime.progress import with_progress
from selfrag.v1.gateway_pb2 import AnswerResponse

Report = dict[str, Any]

logger = logging.getLogger(__name__)


def evaluate(evaluator: EvaluationClient, pairs: Sequence[LabelledQuestion], k: int) -> Report:
    policies = stricter(evaluator.policy)
    ours: list[Reply] = []
    plain: list[Reply] = []
    stricter_grades: list[list[Grade]] = []
    generators: set[str] = set()
    for number, pair in enumerate(with_progress(pairs, "Asked")):
        # Alternate which system goes first, so that neither gains from a cache that the other filled.
        timed = {flag: _timed(evaluator, pair, plain=flag) for flag in (number % 2 == 1, number % 2 == 0)}
        for is_plain, replies in ((False, ours), (True, plain)):
            found = evaluator.documents(pair, k, dense=is_plain) if pair.gold_ids else []
            replies.append(_reply(*timed[is_plain], found, plain=is_plain))
        generators |= {entry.step.candidate.model for entry in timed[True][0].trace}
        if not pair.long:
            recording = Recording.of(pair, timed[False][0])
            stricter_grades.append([recording.grade_under(policy) or Grade.ABSTAINED for policy in policies])

    figures = {name: compare(measure, pairs, ours, plain) for name, measure in MEASURES.items()}
    if (recall := figures["recall_at_k"]["self_rag"]) and not recall.value:
        logger.warning("warning: no search found a gold document; `selfrag documents list` shows the ids")
    rows = [
        {"id": pair.id, "question": pair.question, "answers": pair.answers, "gold_ids": pair.gold_ids}
        | {"self_rag": _row(pair, first), "plain": _row(pair, second)}
        for pair, first, second in zip(pairs, ours, plain, strict=True)
    ]
    return {
        "version": 1,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "generators": sorted(generators - {""}),
        "policy": policy_fields(evaluator.policy),
        "questions": len(pairs),
        "unanswerable": sum(not pair.answers for pair in pairs),
        "long": sum(pair.long for pair in pairs),
        "k": k,
        "confidence": intervals.CONFIDENCE,
        "measures": {
            name: {side: estimate and asdict(estimate) for side, estimate in sides.items()}
            for name, sides in figures.items()
        },
        "plot": _plot(rows, evaluator.policy, policies, stricter_grades) if stricter_grades else None,
        "rows": rows,
    }


def _timed(
    evaluator: EvaluationClient, pair: LabelledQuestion, *, plain: bool
) -> tuple[AnswerResponse, float]:
    started = time.perf_counter()
    return evaluator.ask(pair, evaluator.policy, plain=plain), time.perf_counter() - started


def _reply(answer: AnswerResponse, seconds: float, found: list[str], *, plain: bool) -> Reply:
    cited = tuple(citation.document_id for segment in answer.segments for citation in segment.citations)
    return Reply(
        request_id=answer.request_id,
        text=answer_text(answer),
        cited=None if plain else cited,
        found=tuple(found),
        retrieved=answer.retrieved,
        input_tokens=answer.usage.input_tokens,
        output_tokens=answer.usage.output_tokens,
        seconds=seconds,
        confidence=answer.confidence if answer.HasField("confidence") else None,
    )


def _row(pair: LabelledQuestion, reply: Reply) -> Report:
    return {"grade": None if pair.long else grade(pair, reply.text), **asdict(reply)}


def _plot(
    rows: list[Report], base: Policy, policies: list[Policy], stricter_grades: list[list[Grade]]
) -> Report:
    ours, plain = (
        [row[side]["grade"] for row in rows if row[side]["grade"]] for side in ("self_rag", "plain")
    )
    curve = zip([base, *policies], [ours, *zip(*stricter_grades, strict=True)], strict=True)
    return {
        "threshold": threshold_field(base),
        "self_rag": [
            {
                "min_confidence": policy.min_confidence,
                "min_support": policy.min_support,
                "min_utility": policy.min_utility,
                **_point(grades),
            }
            for policy, grades in curve
        ],
        "plain": _point(plain),
    }


def _point(grades: Sequence[Grade]) -> Report:
    return {
        "coverage": asdict(intervals.proportion([graded is not Grade.ABSTAINED for graded in grades])),
        "wrong": asdict(intervals.proportion([graded is Grade.WRONG for graded in grades])),
    }
