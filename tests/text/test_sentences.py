import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.text.sentences import split_sentences


def sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in split_sentences(text)]


@pytest.mark.parametrize(
    "expected",
    [
        ["It rose 3.5% to $4,000.", "Dr. Li shipped v1.2.3, e.g. to Acme Inc. in May."],
        ["The U.S. Supreme Court read J. K. Rowling.", "It agreed."],
        ["Zoë paid 😀.", "Zoë left."],
        ["It rained .", "Then it stopped ."],
        ["Das gilt z. B. ab dem 3. Oktober bzw. ab Nr. 5 der Liste.", "Dann nicht."],
        ["Call foo.Bar() or see example.com/a.B?x=1 now.", "Why?", "Because!"],
        ['He said "Stop."', "Then he left."],
        ["It opened in 1990.[1]", "It closed."],
        ["The score was 3.", "April was better."],
        ["1. Wear a hat"],
        ["Martin Luther King, Jr.: January 19; Fee: 5 €"],
    ],
)
def test_text_splits_at_sentence_ends_only(expected: list[str]) -> None:
    assert sentences(" ".join(expected)) == expected


def test_chinese_needs_no_space_between_sentences() -> None:
    assert sentences("今天下雨。明天晴！好吗？") == ["今天下雨。", "明天晴！", "好吗？"]


@pytest.mark.parametrize("gap", ["\n\n", "\r\n\r\n", "\n \t\n", "\r\r"])
def test_blank_line_ends_a_sentence(gap: str) -> None:
    assert sentences(f"Ask Dr.{gap}fees apply") == ["Ask Dr.", "fees apply"]


@pytest.mark.parametrize("text", ["Write to\nAlice today.", "Ask Dr.\r\nLi.", "It is fine\n- or so we hear."])
def test_wrapped_line_does_not_end_a_sentence(text: str) -> None:
    assert sentences(text) == [text]


def test_typed_list_items_are_sentences() -> None:
    assert sentences("Bring:\n- a hat\n- a long\n  coat") == ["Bring:", "- a hat", "- a long\n  coat"]


def test_stray_quotes_do_not_swallow_a_long_passage() -> None:
    assert len(sentences('A "pipe is here. ' + "It is made of steel. " * 40 + 'So" it ends.')) == 42


def test_huge_paragraph_loses_no_boundary() -> None:
    assert sentences("Dr. Li paid 😀 today. " * 20_000) == ["Dr. Li paid 😀 today."] * 20_000


@pytest.mark.parametrize("unit", ["word ", "x", "(", "."])
def test_huge_text_without_boundaries_is_one_sentence(unit: str) -> None:
    text = unit * 200_000
    assert split_sentences(text) == [(0, len(text.rstrip()))]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.sampled_from([*".!?。\"'()\n\r \x1c\ud800😀", "Dr", "It", "1", "- "]) | st.text(max_size=3))
)
def test_spans_are_ordered_trimmed_and_cover_every_character(parts: list[str]) -> None:
    text = "".join(parts)
    position = 0
    for start, end in split_sentences(text):
        assert position <= start < end
        assert not text[position:start].strip()
        assert text[start:end] == text[start:end].strip()
        position = end
    assert not text[position:].strip()
