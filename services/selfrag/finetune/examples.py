"""The training example that is made from one request. Every export format is derived from it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import TypeAdapter

from selfrag.finetune.layout import Part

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
class GoodAnswer:
    parts: tuple[Part, ...]
    origin: Origin

    @property
    def labelled_by(self) -> Labeller:
        return "reviewer" if self.origin in ("approved", "correction") else "model"


@dataclass(frozen=True)
class FaultyAnswer:
    parts: tuple[Part, ...]
    """Every part is masked, because the model must learn to judge these words and never to write them."""
    labelled_by: Labeller


@dataclass(frozen=True)
class TrainingExample:
    question: str
    model: str
    """The generator that answered it."""
    good: GoodAnswer | None = None
    faults: tuple[FaultyAnswer, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
    format: Literal[1] = 1

    def texts(self) -> list[str]:
        found: dict[str, str] = {}
        self.rewritten(lambda text: found.setdefault(text, text))
        return list(found)

    def rewritten(self, rewrite: Callable[[str], str]) -> "TrainingExample":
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


STORED = TypeAdapter(TrainingExample)


def is_held_out(key: str, share: float = 0.1) -> bool:
    return draw(f"held out {key}") < share


def draw(key: str) -> float:
    """A number from 0 to 1 that depends on the key alone, so a sample is the same on every run."""
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:6]) / 2**48
