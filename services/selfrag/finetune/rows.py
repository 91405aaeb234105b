"""An example as the rows of each export format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from selfrag.algorithm.native_format import header
from selfrag.finetune.examples import TrainingExample
from selfrag.finetune.layout import Part, escape, render

ABSTENTION = "abstention"


@dataclass(frozen=True)
class Row:
    content: dict[str, Any]
    kind: str
    labelled_by: str


def self_rag(example: TrainingExample) -> Iterator[Row]:
    def content(parts: Sequence[Part], utility: int) -> dict[str, Any]:
        output, masked = render(parts, utility)
        return {"instruction": escape(example.question), "input": "", "output": output, "masked": masked}

    if good := example.good:
        yield Row(content(good.parts, 1 if good.origin == ABSTENTION else 5), good.origin, good.labelled_by)
    for fault in example.faults:
        yield Row(content(fault.parts, 1), "fault", fault.labelled_by)


def preference(example: TrainingExample) -> Iterator[Row]:
    """TRL's standard format. Both answers follow one prompt, which has the paragraphs of both."""
    if (good := example.good) is None:
        return
    for fault in example.faults:
        paragraphs = dict.fromkeys(part.paragraph for part in (*good.parts, *fault.parts) if part.paragraph)
        chosen, rejected = (" ".join(part.text for part in answer.parts) for answer in (good, fault))
        content = {
            "prompt": escape(header(example.question, "\n\n".join(sorted(paragraphs)))),
            "chosen": escape(chosen) or "The documents do not answer this question.",
            "rejected": escape(rejected),
        }
        if chosen != rejected:
            yield Row(
                content, good.origin, good.labelled_by if fault.labelled_by == "model" else fault.labelled_by
            )


def critic(example: TrainingExample) -> Iterator[Row]:
    for verdict in example.verdicts:
        label = "full" if verdict.supported else "none"
        yield Row(
            {"claim": verdict.claim, "evidence": [verdict.paragraph], "label": label},
            label,
            verdict.labelled_by,
        )


FORMATS: dict[str, Callable[[TrainingExample], Iterator[Row]]] = {
    "self-rag": self_rag,
    "preference": preference,
    "critic": critic,
}
