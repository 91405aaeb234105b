"""Changes one thing in a true answer, to make a wrong one that is hard to tell from it."""

import random
import re

_NUMBER = re.compile(r"\d+")
# A capital that opens a sentence says nothing, so a name follows a word.
_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]{2,}\b")
_AUXILIARY = re.compile(r"\b(is|are|was|were|will|must|may|should|does|do|has|have)\b( not\b)?")
_VERDICT = re.compile(r"\A(Yes|No)\b")


def altered(answer: str, paragraph: str, chance: random.Random) -> str | None:
    """Swap a number or a name for another from the paragraph, or negate the answer. None if none applies."""
    if verdict := _VERDICT.match(answer):
        return {"Yes": "No", "No": "Yes"}[verdict[0]] + answer[verdict.end() :]
    changes = [(found, found[1] if found[2] else f"{found[1]} not") for found in _AUXILIARY.finditer(answer)][
        :1
    ]
    for pattern in (_NUMBER, _NAME):
        own = list(pattern.finditer(answer))
        others = sorted({other for other in pattern.findall(paragraph) if other not in answer})
        if own and pattern is _NUMBER:
            others = others or ["1" + own[0][0]]
        if own and others:
            changes.append((chance.choice(own), chance.choice(others)))
    if not changes:
        return None
    found, replacement = chance.choice(changes)
    return answer[: found.start()] + replacement + answer[found.end() :]
