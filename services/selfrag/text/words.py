"""Words and codes, for choosing which sentences a model reads. Overlap alone never decides a judgment."""

import re
import unicodedata

# Scripts without spaces count by the character. A number keeps its separators: "3.5", "4,000".
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\d+(?:[.,]\d+)*|[^\W\d_\u3040-\u30ff\u3400-\u9fff]+")
_STEM = 6
_CODE = re.compile(r"\b([^\W\d_]{1,8})[-_]?(\d+(?:[-.]\d+)*[^\W\d_]?)\b")


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def folded_question(text: str) -> str:
    """A question without the case, spacing and final mark that leave it the same question."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split()).rstrip("?\uff1f.! ")


def is_content_word(word: str) -> bool:
    """In most languages the shortest words are grammar, such as "are" and "for"."""
    return len(word) > 3 or not (word.isascii() and word.isalpha())


def stems(text: str) -> set[str]:
    """The words, cut so that most forms of one word match, in any language."""
    return {word[:_STEM].removesuffix("s") or word if word.isalpha() else word for word in words(text)}


def codes(text: str) -> set[tuple[str, str]]:
    """The series and number of each code, such as ("kx", "4171") for "KX-4171" or "kx4171"."""
    return set(_CODE.findall(unicodedata.normalize("NFKC", text).casefold().replace("\u2010", "-")))
