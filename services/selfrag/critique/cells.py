"""Looks up a question's row and column, since models answer for an empty cell from its neighbours."""

from collections.abc import Sequence

from selfrag.text.passages import Sentence
from selfrag.text.words import stems


def asks_for_empty_cell(question: str, passage_sentences: Sequence[Sentence]) -> bool:
    """Whether the question names rows and columns of the table, and every cell where they meet is empty.

    A row is named by its first cell. The stored text of a row leaves its empty cells out.
    """
    asked = stems(question)

    def is_named(text: str) -> bool:
        # A single letter, as in "Grade: A", is too often an ordinary word of the question.
        return len(text) > 1 and set() < stems(text) <= asked

    rows = [_cells(sentence.text) for sentence in passage_sentences if sentence.block.kind == "row"]
    columns = {name for row in rows for name, _ in row[1:] if is_named(name)}
    named_rows = [row for row in rows if is_named(row[0][1])]
    # A merged cell has the names of all its columns.
    is_filled = any(columns & {name, *name.split(", ")} for row in named_rows for name, _ in row)
    return bool(columns and named_rows) and not is_filled


def _cells(row: str) -> list[tuple[str, str]]:
    """Split "City: Oslo; Taxi: $55" into its column names and values. A value may hold a colon."""
    parts = (cell.partition(": ") for cell in row.split("; "))
    return [(name, value) if colon else ("", name) for name, colon, value in parts]
