"""Files of questions with their gold answers, as JSON Lines or CSV. See docs/guides/evaluation.md."""

import ast
import hashlib
import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfrag import limits
from selfrag.errors import InvalidInputError
from selfrag.evaluation.grading import LEADING_WORDS, is_correct, normalised
from selfrag.text.delimited import DELIMITERS, read_records
from selfrag.text.encoding import decode
from selfrag.text.json_lines import read_json_lines
from selfrag.v1.question_pb2 import Turn

Row = dict[str, Any]

_LISTS = ("answer", "answers", "goldid", "goldids", "choice", "choices")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_HEADER_SEARCH_LINES = 20


@dataclass(frozen=True)
class LabelledQuestion:
    """A question and its answers. It has none if the documents do not answer it."""

    id: str
    question: str
    answers: tuple[str, ...]
    gold_ids: tuple[str, ...] = ()
    """The documents that hold the answer."""
    choices: tuple[str, ...] = ()
    history: tuple[Turn, ...] = ()
    long: bool = False
    """The answer is an explanation, which matching words cannot call right or wrong."""

    def is_answered_by(self, text: str) -> bool:
        if self.choices:  # One choice may hold the words of another.
            return normalised(text) in map(normalised, self.answers)
        return is_correct(text, self.answers)


def read_questions(path: Path) -> list[LabelledQuestion]:
    """Read a file of questions, and check every row before any work starts."""
    pairs: dict[str, LabelledQuestion] = {}
    location = ""
    try:
        for location, row in _rows(path):  # noqa: B007
            if isinstance(row, InvalidInputError):
                raise row
            pair = _pair(row)
            if pairs.setdefault(pair.id, pair) is not pair:
                raise InvalidInputError(
                    f"it repeats an earlier {'id' if pair.id == str(row.get('id')) else 'question'}"
                )
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}{location and ', '}{location}: {error}") from None
    if not pairs:
        raise InvalidInputError(f"{path} has no questions")
    return list(pairs.values())


def _rows(path: Path) -> Iterable[tuple[str, Row | InvalidInputError]]:
    data, suffix = path.read_bytes(), path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InvalidInputError("save the sheet as CSV")
    decoded = decode(data)
    text, unit = decoded.strip(), "line"
    with suppress(ValueError, RecursionError):
        if text.startswith("["):
            data, unit = "\n".join(map(json.dumps, json.loads(text))).encode(), "item"
    if text and unit == "line" and not text.startswith("{") and suffix not in (".jsonl", ".ndjson", ".json"):
        return _csv_rows(decoded)
    return (
        (f"{unit} {number}", {_key(k): v for k, v in row.items()} if isinstance(row, dict) else row)
        for number, row in read_json_lines(data if text else b"")
    )


def _csv_rows(text: str) -> Iterator[tuple[str, Row | InvalidInputError]]:
    delimiter, header = _header(text)
    records = enumerate(read_records(text, delimiter), 1)
    if not any(list(map(_key, values)) == header for _, values in records):
        raise InvalidInputError("a quote above the header is never closed")
    # The header comes again where two files were joined.
    body = [(n, cells) for n, cells in records if "".join(cells).strip() and list(map(_key, cells)) != header]
    # An extra empty cell is harmless if every row has one. If only some do, a value was split.
    widest = max(len(header), min((len(values) for _, values in body), default=0))
    for number, values in body:
        if not _answer_column(header) < len(values) <= widest or "".join(values[len(header) :]).strip():
            fault = f"it has {len(values)} cells under {len(header)} columns; check its quotes and separators"
            yield f"row {number}", InvalidInputError(fault)
        row: Row = {}
        for name, value in zip(header, map(str.strip, values), strict=False):
            # Columns such as "answer 1" and "answer 2" add to one list.
            if (stem := name.rstrip("0123456789")) in _LISTS:
                row.setdefault(stem, []).extend(_cell_values(value))
            elif value:
                row[name] = value
        yield f"row {number}", row


def _header(text: str) -> tuple[str, list[str]]:
    """Return the delimiter and the column names, from the first row that has the required columns.

    csv.Sniffer is not used because it cannot find a header that lies below a title.
    """
    lines = text.split("\n", _HEADER_SEARCH_LINES)[:_HEADER_SEARCH_LINES]
    for line in lines:
        for delimiter in DELIMITERS:
            names = [_key(value) for values in read_records(line, delimiter) for value in values]
            if "question" in names and _answer_column(names) >= 0:
                return delimiter, names
    raise InvalidInputError("it is neither JSON Lines nor CSV with the columns 'question' and 'answers'")


def _answer_column(names: list[str]) -> int:
    return next((at for at, name in enumerate(names) if re.fullmatch(r"answers?\d*", name)), -1)


def _key(name: str) -> str:
    """Normalise a column name, so that "Gold IDs", "goldIds" and "gold_ids" are the same."""
    return re.sub(r"[\W_]", "", name.casefold())


def _cell_values(cell: str) -> list[Any]:
    """A cell holds values between bars, or a list as JSON or pandas writes one."""
    for read in (json.loads, ast.literal_eval) if cell.startswith("[") else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(values := read(cell), list):
                return values
    return list(cell.split("|"))


def _pair(row: Row) -> LabelledQuestion:
    question = row.get("question")
    if not isinstance(question, str) or not question.strip():
        raise InvalidInputError("it needs a 'question', as text")
    if len(question) > limits.QUESTION_CHARACTERS:
        raise InvalidInputError(
            f"the question is over the limit of {limits.QUESTION_CHARACTERS:,} characters"
        )
    answerable = _flag(row, "answerable")
    if answerable is not False and not row.keys() & {"answer", "answers"}:
        raise InvalidInputError("it needs 'answer' or 'answers', left empty for an unanswerable question")
    answers = _texts(row, "answers") if answerable is not False else ()
    if answerable and not answers:
        raise InvalidInputError("it is marked answerable, but has no answer")
    if wordless := [answer for answer in answers if not normalised(answer)]:
        raise InvalidInputError(
            f"the answer {wordless[0][:40]!r} has no words; leave it empty for an unanswerable question"
        )
    choices, history = _texts(row, "choices"), _history(row.get("history"))
    if choices and not 2 <= len({choice.casefold() for choice in choices}) == len(choices) <= limits.CHOICES:
        raise InvalidInputError(f"give 2 to {limits.CHOICES} choices, all different")
    dialogue = "\n".join([*(turn.text for turn in history), question.strip()])
    lengths = [len(normalised(answer)) for answer in answers]
    pair = LabelledQuestion(
        id=str(row["id"])
        if row.get("id") not in (None, "")
        else hashlib.sha256(dialogue.encode()).hexdigest()[:16],
        question=question.strip(),
        answers=answers,
        gold_ids=_texts(row, "goldids") if answers else (),
        choices=choices,
        history=history,
        long=not choices and bool(_flag(row, "long") or min(lengths, default=0) > LEADING_WORDS),
    )
    if choices and answers and not any(map(pair.is_answered_by, choices)):
        raise InvalidInputError(f"the answer {answers[0][:40]!r} is none of the choices")
    return pair


def _texts(row: Row, plural: str) -> tuple[str, ...]:
    given = row.get(plural, row.get(plural.removesuffix("s")))
    values = [value for value in (given if isinstance(given, list) else [given]) if value is not None]
    if not all(
        type(value) in (str, int) or (type(value) is float and math.isfinite(value)) for value in values
    ):
        raise InvalidInputError(f"{plural.replace('ids', '_ids')!r} must be text, or a list of texts")
    return tuple(filter(None, (str(value).strip() for value in values)))


def _flag(row: Row, name: str) -> bool | None:
    if row.get(name) is None:
        return None
    if (flag := _FLAGS.get(str(row[name]).casefold())) is None:
        raise InvalidInputError(f"{name!r} must be true or false, not {str(row[name])[:40]!r}")
    return flag


def _history(given: Any) -> tuple[Turn, ...]:
    try:
        turns = (json.loads(given) if isinstance(given, str) else given) or ()
        # Chat logs usually call the text "content".
        history = tuple(Turn(role=t["role"], text=t["text" if "text" in t else "content"]) for t in turns)
        if all(turn.role in ("user", "assistant") for turn in history):
            return history
    except (KeyError, TypeError, ValueError, RecursionError):
        pass
    raise InvalidInputError("each turn of 'history' needs a 'text', and the 'role' user or assistant")
