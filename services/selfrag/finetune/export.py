"""Writes one tenant's lessons as a training set, a held-out set and a data card."""

import hashlib
import json
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from selfrag.errors import PreconditionError
from selfrag.finetune.examples import Part, is_held_out
from selfrag.finetune.lessons import Lesson
from selfrag.finetune.rows import ABSTENTION, FORMATS, Row
from selfrag.finetune.store import open_store
from selfrag.runtime.files import replacing
from selfrag.runtime.settings import Settings
from selfrag.text.words import words

CARD_FORMAT = 1
# Beyond one abstention for this many answers, a set starts to teach refusal.
_ANSWERS_PER_ABSTENTION = 4
_RANKS = {"model": 0, "user": 1, "reviewer": 2}


def export(settings: Settings, tenant: str, form: str, out: Path) -> dict[str, Any]:
    """Return the card."""
    if settings.finetune.excludes(tenant):
        raise PreconditionError(f"the tenant {tenant} has opted out of fine-tuning")
    with open_store(settings) as store:
        lessons = _without_overruled(list(store.lessons(tenant)))
    found = [
        (request_id, " ".join(words(lesson.question)), row)
        for request_id, lesson in lessons
        for row in FORMATS[form](lesson)
    ]
    distinct = _distinct(found)
    kept = _balanced(distinct)

    paths = {"train": out, "held_out": out.with_suffix(".held-out.jsonl")}
    digests, counts = {name: hashlib.sha256() for name in paths}, Counter[str]()
    with ExitStack() as stack:
        files = {name: stack.enter_context(replacing(path)) for name, path in paths.items()}
        for name, (request_id, question, row) in kept.items():
            # By the question, so that no question is on both sides, in this export or a later one.
            split = "held_out" if is_held_out(question) else "train"
            lineage = {"id": name, "dataset_name": f"selfrag-{tenant}", "request_id": request_id}
            line = (
                json.dumps(row.content | lineage | {"kind": row.kind, "labelled_by": row.labelled_by}) + "\n"
            )
            files[split].write(line)
            digests[split].update(line.encode())
            counts[split] += 1
        request_ids = {request_id for request_id, _, _ in kept.values()}
        card = {
            "format": CARD_FORMAT,
            "kind": form,
            "tenant": tenant,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "release": version("selfrag"),
            "files": {
                name: {"name": path.name, "rows": counts[name], "sha256": digests[name].hexdigest()}
                for name, path in paths.items()
            },
            "kinds": Counter(row.kind for _, _, row in kept.values()),
            "labelled_by": Counter(row.labelled_by for _, _, row in kept.values()),
            "left_out": {"duplicates": len(found) - len(distinct), "abstentions": len(distinct) - len(kept)},
            "requests": len(request_ids),
            "answered_by": Counter(
                lesson.model for request_id, lesson in lessons if request_id in request_ids
            ),
        }
        stack.enter_context(replacing(out.with_suffix(".card.json"))).write(json.dumps(card, indent=1) + "\n")
    return card


def _without_overruled(lessons: list[tuple[str, Lesson]]) -> list[tuple[str, Lesson]]:
    """A question that is asked twice often gets one answer twice, and a reviewer may see only one of them."""

    def said(lesson: Lesson, parts: tuple[Part, ...]) -> tuple[str, str]:
        return " ".join(words(lesson.question)), " ".join(words(" ".join(part.text for part in parts)))

    overruled = {
        said(lesson, fault.parts)
        for _, lesson in lessons
        for fault in lesson.faults
        if fault.labelled_by == "reviewer"
    }

    def checked(lesson: Lesson) -> Lesson:
        good = lesson.good
        if good is None or good.labelled_by == "reviewer" or said(lesson, good.parts) not in overruled:
            return lesson
        return replace(lesson, good=None, verdicts=tuple(v for v in lesson.verdicts if not v.supported))

    return [(request_id, checked(lesson)) for request_id, lesson in lessons]


Sourced = tuple[str, str, Row]


def _distinct(found: list[Sourced]) -> dict[str, Sourced]:
    """Name each row by its words. Of equal rows the first stays, unless a person labelled a later one."""
    distinct: dict[str, Sourced] = {}
    for sourced in found:
        row = sourced[2]
        texts = (str(value) for key, value in row.content.items() if key != "masked")
        name = hashlib.sha256(json.dumps([words(text) for text in texts]).encode()).hexdigest()[:24]
        if name not in distinct or _RANKS[row.labelled_by] > _RANKS[distinct[name][2].labelled_by]:
            distinct[name] = sourced
    return distinct


def _balanced(rows: dict[str, Sourced]) -> dict[str, Sourced]:
    kinds = Counter(row.kind for _, _, row in rows.values())
    answers = kinds.total() - kinds[ABSTENTION] - kinds["fault"]
    abstentions = [name for name, (_, _, row) in rows.items() if row.kind == ABSTENTION]
    excess = set(abstentions[max(1, answers // _ANSWERS_PER_ABSTENTION) :])
    return {name: sourced for name, sourced in rows.items() if name not in excess}
