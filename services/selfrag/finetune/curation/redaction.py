"""Replaces personal data with placeholders, the same ones in a question, its passages and its answers."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from selfrag.errors import PreconditionError

NameFinder = Callable[[str], Iterable[str]]

_PATTERNS = {
    "EMAIL": r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
    "IBAN": r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?\b",
    "IP": r"\b\d{1,3}(?:\.\d{1,3}){3}\b",
    "PHONE": r"(?<![\w+])\+\d(?:[ ().-]{0,2}\d){6,14}"
    r"|\(\d{2,5}\) ?\d{3,4}[ -]?\d{3,4}|\b\d{3}\.\d{3}\.\d{4}\b",
    # Cards, accounts, national ids and local phone numbers. Amounts have commas, and dates fewer digits.
    "NUMBER": r"(?<![\w.,])\d(?:[ -]?\d){8,18}(?![\w]|[.,]\d)",
}
_SHAPES = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items()))
_SHORTEST_NAME = 3


def redactor(texts: Sequence[str], ids: Sequence[str], find_names: NameFinder) -> Callable[[str], str]:
    """Find personal data in any of the texts, and return a function that replaces it in all of them."""
    placeholders: dict[tuple[str, str], str] = {}
    counts = Counter[str]()

    def placeholder(kind: str, key: str) -> str:
        if (kind, key) not in placeholders:
            counts[kind] += 1
            placeholders[kind, key] = f"{kind}_{counts[kind]}"
        return placeholders[kind, key]

    spellings = {
        user_id.casefold(): placeholder("ID", user_id) for user_id in ids if len(user_id) >= _SHORTEST_NAME
    }
    names = dict.fromkeys(name for text in texts for name in find_names(text))
    # Full names come first, so that a surname alone gets the same placeholder as its full name.
    for name in sorted(names, key=lambda name: -len(name.split())):
        if len(name) >= _SHORTEST_NAME and name.casefold() not in spellings:
            spellings[name.casefold()] = placeholder("PERSON", name)
            for part in re.findall(r"[\w'’-]+", name):
                if len(part) >= _SHORTEST_NAME and not part.islower():
                    spellings.setdefault(part.casefold(), spellings[name.casefold()])
    written = sorted({*names, *ids, *spellings}, key=len, reverse=True)
    known = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, written)) or '(?!)'})(?!\w)", re.IGNORECASE)

    def by_shape(found: re.Match[str]) -> str:
        return placeholder(found.lastgroup or "", re.sub(r"[\s().-]", "", found[0]).casefold())

    def redact(text: str) -> str:
        return known.sub(
            lambda found: spellings.get(found[0].casefold(), found[0]), _SHAPES.sub(by_shape, text)
        )

    return redact


class NameModel:
    """Finds people's names with a token-classification model, which loads on first use."""

    def __init__(self, model: str) -> None:
        self._model = model

    def __call__(self, text: str) -> list[str]:
        if self._model.lower() == "none" or not text.strip():
            return []
        people = (entity for entity in self._pipeline(text) if entity["entity_group"] in ("PER", "PERSON"))
        return [text[person["start"] : person["end"]].strip() for person in people]

    @cached_property
    def _pipeline(self) -> Any:
        import transformers  # It takes seconds, and is not needed where no names are looked for.

        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        try:
            # With a stride, text beyond the model's window is read too.
            return transformers.pipeline(
                "token-classification", self._model, aggregation_strategy="first", stride=64
            )
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0][:200]
            raise PreconditionError(
                f"cannot load SELFRAG_FINETUNE__NAME_MODEL {self._model!r}: {cause}"
            ) from None
