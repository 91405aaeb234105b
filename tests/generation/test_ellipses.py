import pytest
from hypothesis import given
from hypothesis import strategies as st

from selfrag.generation.ellipses import phrase_of, readings
from selfrag.generation.followups import expand_ellipsis
from selfrag.text.words import stems
from selfrag.v1.question_pb2 import Question, Turn

FEE = "What is the transfer fee for a Basic account?"


@pytest.mark.parametrize(
    ("before", "follow_up", "reading"),
    [
        (FEE, "And on Gold?", "What is the transfer fee for a Gold account?"),
        (FEE, "what about a replacement card", "What is the replacement card fee for a Basic account?"),
        (FEE, "And  the Gold one?!\n", "What is the transfer fee for a Gold account?"),
        ("What is the fee?", "On Gold?", "What is the fee on Gold?"),
        ("What is the fee?", "And Gold?", "What is the fee for Gold?"),
        ("Who heads HR?", "And IT?", "Who heads IT?"),
        ("What were the sales in April?", "And in May?", "What were the sales in May?"),
    ],
)
def test_the_meant_question_is_among_the_readings(before, follow_up, reading):
    assert reading in readings(before, follow_up)


def test_a_preposition_that_carries_meaning_is_in_every_reading():
    assert readings("What were the sales in 2021?", "And after 2022?") == [
        "What were the sales after 2022?",
        "What were the sales in 2021 after 2022?",
    ]


@pytest.mark.parametrize(
    "follow_up",
    [
        "Opening hours?",
        "Android phones?",
        "And who wrote Emma?",
        "And what's the limit?",
        "What about it?",
        "And why?",
        "And the one?",
        "And?",
        "Of course!",
        "And thanks.",
        "",
        "In Spain which documents count as proof?",
        f"And {'x' * 200}?",
    ],
)
def test_anything_but_a_linked_phrase_has_no_readings(follow_up):
    assert readings(FEE, follow_up) == []


WORDS = st.lists(
    st.sampled_from(["and", "on", "after", "the", "is", "one", "fee", "IT", "5", "é", "?"]), max_size=9
)


@given(WORDS.map(" ".join), WORDS.map(" ".join))
def test_a_reading_has_the_phrase_s_last_word_and_invents_none(before, follow_up):
    for reading in readings(before, follow_up):
        assert stems(phrase_of(follow_up)[-1]) <= stems(reading) <= stems(f"{before} {follow_up} for")


async def resolved(*said):
    async def last(_before, _follow_up, options):
        return options[-1]

    turns = [
        Turn(role=role, text=text if role == "user" else "And in Paris.")
        for text in said[:-1]
        for role in ("user", "assistant")
    ]
    return await expand_ellipsis(Question(text=said[-1], history=turns), last)


async def test_phrases_build_on_the_user_s_last_whole_question():
    assert (
        await resolved("Who?", "What is the fee?", "And on Gold?", "In May?")
        == "What is the fee on Gold in May?"
    )


@pytest.mark.parametrize(
    "said",
    [
        ["And on Gold?"],
        [FEE, "Who wrote Emma?"],
        ["x " * 21, "And on Gold?"],
        ["x" * 201, "And on Gold?"],
        [FEE, *["And on Gold?"] * 5],
    ],
)
async def test_with_no_near_short_question_to_build_on_it_stays_as_asked(said):
    assert await resolved(*said) == said[-1]
