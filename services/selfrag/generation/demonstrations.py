"""InstructRAG's in-context demonstrations, from a file that `selfrag finetune rationales` wrote."""

import hashlib
import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from selfrag.core.errors import InvalidInputError
from selfrag.core.rationales import FORMAT_VERSION, Demonstration

_SHOWN = 2
_SETTING = "SELFRAG_GENERATION__DEMONSTRATIONS"


@dataclass(frozen=True)
class Demonstrations:
    pool: tuple[Demonstration, ...] = ()
    digest: str = ""

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            data = path.read_bytes()
        except OSError as error:
            raise InvalidInputError(f"{_SETTING}: cannot read {path}: {error.strerror}") from None
        lines = enumerate(data.splitlines(), 1)
        pool = tuple(_read(line, f"{path}, line {number}") for number, line in lines if line.strip())
        return cls(pool, hashlib.sha256(data).hexdigest()[:12])

    def for_question(self, question: str) -> list[Demonstration]:
        """A random pair, as in the paper, but the same pair whenever this question is asked."""
        others = [each for each in self.pool if each.question != question]
        return random.Random(question).sample(others, min(_SHOWN, len(others)))


def _read(line: bytes, place: str) -> Demonstration:
    try:
        row = json.loads(line)
        if row["version"] == FORMAT_VERSION:
            return Demonstration(row["question"].strip(), row["rationale"].strip())
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise InvalidInputError(
        f"{_SETTING}: {place} is no rationale of format version {FORMAT_VERSION}; "
        "`selfrag finetune rationales` writes them"
    )
