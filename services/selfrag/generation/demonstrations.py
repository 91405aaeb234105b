"""InstructRAG's in-context demonstrations, from a file that `selfrag finetune rationales` wrote."""

import hashlib
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from selfrag.algorithm.extensions.instruct_prompts import FORMAT_VERSION, Demonstration
from selfrag.errors import InvalidInputError
from selfrag.text.json_lines import read_json_lines

_PER_PROMPT = 2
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
        pool = tuple(_read(row, f"{path}, line {number}") for number, row in read_json_lines(data))
        return cls(pool, hashlib.sha256(data).hexdigest()[:12])

    def for_question(self, question: str) -> list[Demonstration]:
        """Pick two at random, as in the paper. The same question always gets the same two."""
        others = [demonstration for demonstration in self.pool if demonstration.question != question]
        return random.Random(question).sample(others, min(_PER_PROMPT, len(others)))


def _read(row: dict[str, Any] | InvalidInputError, place: str) -> Demonstration:
    if isinstance(row, InvalidInputError):
        raise InvalidInputError(f"{_SETTING}: {place}: {row}")
    question, rationale = row.get("question"), row.get("rationale")
    if row.get("version") == FORMAT_VERSION and isinstance(question, str) and isinstance(rationale, str):
        return Demonstration(question, rationale)
    raise InvalidInputError(
        f"{_SETTING}: {place} is no rationale of format version {FORMAT_VERSION}; "
        "`selfrag finetune rationales` writes them"
    )
