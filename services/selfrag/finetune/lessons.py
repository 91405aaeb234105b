"""What one request teaches. Every export format is made from this."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import TypeAdapter

from selfrag.finetune.examples import Part

Labeller = Literal["model", "reviewer", "user"]
Origin = Literal["supported", "approved", "correction", "regenerated", "teacher", "abstention"]


@dataclass(frozen=True)
class Verdict:
    """Whether a paragraph supports a claim, for the support critic to learn."""

    claim: str
    paragraph: str
    supported: bool
    labelled_by: Labeller


@dataclass(frozen=True)
class Good:
    parts: tuple[Part, ...]
    origin: Origin

    @property
    def labelled_by(self) -> Labeller:
        return "reviewer" if self.origin in ("approved", "correction") else "model"


@dataclass(frozen=True)
class Fault:
    parts: tuple[Part, ...]
    """All masked: the model must learn to judge these words, and never to write them."""
    labelled_by: Labeller


@dataclass(frozen=True)
class Lesson:
    question: str
    model: str
    """The generator that answered it."""
    good: Good | None = None
    faults: tuple[Fault, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
    format: Literal[1] = 1

    def texts(self) -> list[str]:
        found: dict[str, str] = {}
        self.rewritten(lambda text: found.setdefault(text, text))
        return list(found)

    def rewritten(self, rewrite: Callable[[str], str]) -> "Lesson":
        """Pass every piece of text through a function."""

        def parts(old: tuple[Part, ...]) -> tuple[Part, ...]:
            return tuple(
                replace(part, text=rewrite(part.text), paragraph=part.paragraph and rewrite(part.paragraph))
                for part in old
            )

        return replace(
            self,
            question=rewrite(self.question),
            good=self.good and replace(self.good, parts=parts(self.good.parts)),
            faults=tuple(replace(fault, parts=parts(fault.parts)) for fault in self.faults),
            verdicts=tuple(
                replace(v, claim=rewrite(v.claim), paragraph=rewrite(v.paragraph)) for v in self.verdicts
            ),
        )


STORED = TypeAdapter(Lesson)
