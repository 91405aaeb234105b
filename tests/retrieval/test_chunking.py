from collections.abc import Callable
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.errors import InvalidInputError
from selfrag.retrieval.chunking import Chunk, chunk, embedding_text, heading
from selfrag.retrieval.formats import Parsed, parse_file, parse_text
from selfrag.retrieval.formats.blocks import Builder


def count_words(text: str) -> int:
    return len(text.split())


def count_bytes(text: str) -> int:
    return len(text.encode())


def count_erratically(text: str) -> int:
    """Like a real tokenizer, this can give a longer text fewer tokens."""
    return len(text) // 2 + len(text) * 7 % 11


def markdown(source: str) -> Parsed:
    return parse_file("a.md", source.encode())


def texts(parsed: Parsed, max_tokens: int) -> list[str]:
    return [parsed.text[piece.start : piece.end] for piece in chunk(parsed, "", count_words, max_tokens)]


def places(parsed):
    return [
        (piece.start, piece.end, piece.section, piece.page) for piece in chunk(parsed, "", count_words, 50)
    ]


def test_heading_does_not_repeat_the_title() -> None:
    assert heading("Fees", ["Fees", "Gold"]) == "Fees > Gold"
    assert heading("", ["Gold"]) == "Gold"
    assert embedding_text("Fees", "Free.", Chunk(0, 5, ("Gold",), None)) == "Fees > Gold\nFree."
    assert embedding_text("", "Free.", Chunk(0, 5, (), None)) == "Free."


def test_long_heading_keeps_the_title_and_the_innermost_section() -> None:
    assert heading("T" * 999, ["a" * 70, "b" * 70, "Gold"]) == f"{'T' * 80} > {'b' * 70} > Gold"


def test_small_paragraphs_share_a_chunk_within_their_section() -> None:
    parsed = markdown("## Gold\n\nOne.\n\nTwo.\n\n## Basic\n\nThree.")
    assert places(parsed) == [(6, 16, ("Gold",), None), (25, 31, ("Basic",), None)]


def test_identical_pages_each_get_a_chunk() -> None:
    builder = Builder()
    builder.add("Same.", page=2)
    builder.add("Same.", page=9)
    assert places(builder.build()) == [(0, 5, (), 2), (7, 12, (), 9)]


def test_paragraph_that_fits_is_never_split() -> None:
    assert texts(parse_text("One two. Three.\n\nFour five. Six."), 5) == [
        "One two. Three.",
        "Four five. Six.",
    ]


def test_long_paragraph_is_split_evenly_with_one_sentence_of_overlap() -> None:
    sentences = [f"Rule {number} holds." for number in range(10, 21)]
    assert texts(parse_text(" ".join(sentences)), 30) == [" ".join(sentences[:6]), " ".join(sentences[5:])]


def test_long_sentence_is_split_evenly_between_words() -> None:
    assert texts(parse_text("word " * 12), 10) == ["word word word word word word"] * 2


def test_list_stays_with_its_introduction() -> None:
    parsed = markdown("Some words come first.\n\nBring these:\n\n- a hat\n- a coat")
    assert texts(parsed, 8) == ["Some words come first.", "Bring these:\n\na hat\n\na coat"]


def test_heading_with_nothing_under_it_is_a_chunk() -> None:
    assert texts(markdown("# Notice\n\n## Closed Monday\n\n## Open Friday"), 50) == [
        "Closed Monday",
        "Open Friday",
    ]


def test_blank_text_has_no_chunks() -> None:
    assert texts(parse_text(" \n"), 50) == []


def test_window_that_the_heading_fills_is_refused() -> None:
    with pytest.raises(InvalidInputError, match="window of 3 tokens"):
        chunk(parse_text("Text."), "one two three", count_words, 3)


@pytest.mark.parametrize("unit", ["x", "word ", "It holds. ", "Short.\n\n"])
def test_counting_is_linear_in_the_text(unit: str) -> None:
    counted = []

    def count(text: str) -> int:
        counted.append(len(text))
        return len(text) // 4

    text = unit * (200_000 // len(unit))
    chunk(parse_text(text), "Title", count, 254)
    assert sum(counted) < 30 * len(text)


PROSE = st.lists(
    st.sampled_from(["word ", "Zoë paid 😀. ", "It ends. " * 9, "x" * 300, "雨" * 90, "and " * 70]),
    max_size=8,
).map("".join)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    blocks=st.lists(st.tuples(st.sampled_from(["paragraph", "item", "page", 1, 2]), PROSE), max_size=10),
    title=PROSE,
    count=st.sampled_from([count_words, count_bytes, count_erratically]),
)
def test_chunks_fit_stay_in_their_section_and_cover_the_text(
    blocks: list[tuple[str | int, str]], title: str, count: Callable[[str], int]
) -> None:
    builder, page = Builder(), 1
    for kind, text in blocks:
        page += kind == "page"
        if isinstance(kind, int):
            builder.add_heading(text, kind, page)
        else:
            builder.add(text, "item" if kind == "item" else "paragraph", page)
    parsed = builder.build()

    chunks = chunk(parsed, title, count, 200)

    covered: set[int] = set()
    for piece in chunks:
        text = parsed.text[piece.start : piece.end]
        assert text and text == text.strip()
        assert count(embedding_text(title, parsed.text, piece)) <= 200
        touched = {(b.section, b.page) for b in parsed.blocks if b.start < piece.end and piece.start < b.end}
        assert touched == {(piece.section, piece.page)}
        covered.update(range(piece.start, piece.end))
    assert all(a.start < b.start and a.end < b.end for a, b in pairwise(chunks))
    assert bool(chunks) == bool(parsed.blocks)
    for block in parsed.blocks:
        if block.kind != "heading":
            assert all(at in covered or parsed.text[at].isspace() for at in range(block.start, block.end))
