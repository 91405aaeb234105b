"""Reading a Self-RAG checkpoint's tokens and laying out its prompts, free of the reference code's faults."""

import pytest

from selfrag.algorithm import scores, tokens
from selfrag.algorithm.tokens import Group
from selfrag.generation.native import NativeWriter
from selfrag.v1.generation_pb2 import GenerateRequest, Origin, ReflectRequest
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.question_pb2 import Question, Turn
from tests.support.engines import Playback

HEADER = "### Instruction:\nWhy?\n\n### Response:\n"
ONE, TWO = Passage(title="One", text="First text."), Passage(title="Two", text="Second text.")
FULLY = {tokens.FULLY_SUPPORTED: 0.6, tokens.PARTIALLY_SUPPORTED: 0.3, tokens.NO_SUPPORT: 0.1}
SO_FAR = {
    "question": Question(text="Why?", prefix=["Sun.", "Rain.", "Snow."]),
    "origins": [
        Origin(passages=[ONE], reflection_tokens=[tokens.RELEVANT, tokens.FULLY_SUPPORTED]),
        Origin(passages=[ONE], continued=True),
        Origin(),
    ],
}


def writer(*replies, **options):
    engine = Playback(*replies, native=True, **options)
    return NativeWriter(engine, engine.description), engine


async def write(reply, *, window=2048, **fields):
    native, engine = writer(reply, window=window)
    defaults = {"question": Question(text="Why?"), "passages": [TWO], "max_new_tokens": 20}
    written = await native.write(GenerateRequest(**defaults | fields))
    return (
        written.candidate,
        {reflection.group: reflection for reflection in written.reflections},
        engine.prompts,
    )


async def retrieve(row):
    return await writer([row])[0].reflect(Group.RETRIEVE, ReflectRequest(question=Question(text="Why?")))


def test_the_markers_are_in_the_order_of_the_published_ids():
    ids = {marker: at for at, marker in enumerate(tokens.MARKERS, 32000)}
    named = ("[No Retrieval]", "[Relevant]", "</paragraph>", "[Utility:1]", "[No support / Contradictory]")
    assert [ids[marker] for marker in named] == [32000, 32004, 32006, 32007, 32014]


async def test_retrieve_divides_probabilities_and_not_their_logarithms():
    judged = await retrieve({tokens.RETRIEVAL: 0.45, tokens.NO_RETRIEVAL: 0.05, tokens.CONTINUE: 0.3})
    assert scores.retrieve_score(judged) == pytest.approx(0.9)


async def test_retrieve_is_read_even_where_the_model_opens_with_prose():
    judged = await retrieve({"The": 0.9, tokens.RETRIEVAL: 0.03, tokens.NO_RETRIEVAL: 0.01})
    assert scores.retrieve_score(judged) == pytest.approx(0.75)


async def test_a_lone_retrieve_token_is_no_certainty_and_a_group_left_out_is_absent():
    [judged] = await retrieve({"The": 0.7, "A": 0.1, tokens.NO_RETRIEVAL: 0.1})
    assert (scores.retrieve_score([judged]), judged.approximate) == (pytest.approx(0.5), True)
    assert await retrieve({"The": 0.9}) == []


async def test_each_group_is_read_at_its_own_first_token():
    useful = {"[Utility:4]": 0.5, "[Utility:1]": 0.25, tokens.NO_SUPPORT: 0.25}
    candidate, judged, _ = await write(
        [tokens.RELEVANT, "Sun", ".", FULLY, tokens.NO_SUPPORT, useful, "Junk"]
    )
    assert (candidate.text, candidate.final) == ("Sun.", True)
    assert candidate.reflection_tokens == [tokens.RELEVANT, tokens.FULLY_SUPPORTED, "[Utility:4]"]
    assert scores.support_score(judged.values()) == pytest.approx(0.75)
    assert scores.utility_score(judged.values()) == pytest.approx(0)
    assert candidate.sequence == pytest.approx((0.6 * 0.5) ** (1 / 6))


async def test_isrel_is_read_after_the_paragraph_even_if_prose_comes_there():
    opening = {"Sun": 0.8, tokens.RELEVANT: 0.15, tokens.IRRELEVANT: 0.05}
    candidate, judged, _ = await write([opening, "."])
    assert (candidate.text, list(judged)) == ("Sun.", [Group.IS_REL])
    assert scores.relevance_score(judged.values()) == pytest.approx(0.75)


async def test_the_segment_ends_before_an_invented_paragraph_and_gives_the_next_retrieve():
    following = {tokens.RETRIEVAL: 0.6, tokens.NO_RETRIEVAL: 0.2, tokens.CONTINUE: 0.2}
    candidate, judged, _ = await write(
        [tokens.RELEVANT, "Sun.", FULLY, " ", following, "<paragraph>", "Lies"]
    )
    assert (candidate.text, candidate.final) == ("Sun.", False)
    assert scores.retrieve_score(judged.values()) == pytest.approx(0.75)


async def test_text_after_issup_is_not_part_of_what_was_judged():
    candidate, _, _ = await write([tokens.RELEVANT, "Sun.", FULLY, " Moon."])
    assert (candidate.text, candidate.final) == ("Sun.", False)


async def test_a_token_spelled_out_in_text_is_text():
    candidate, judged, _ = await write(["Sun ", "[Fully", " supported]"])
    assert (candidate.text, judged) == ("Sun [Fully supported]", {})


@pytest.mark.parametrize(
    "reply", [[], [tokens.IRRELEVANT, "[Utility:1]"], ["<paragraph>", "Lies"], ["Rain."]]
)
async def test_no_text_or_a_repeat_is_no_candidate(reply):
    assert (await write(reply, **SO_FAR))[0] is None


async def test_the_token_limit_cuts_at_a_whole_sentence():
    candidate, _, _ = await write("The sun shone. Then the rain fell", max_new_tokens=5)
    assert (candidate.text, candidate.final) == ("The sun shone.", False)


async def test_earlier_segments_are_read_again_with_their_paragraphs_and_tokens():
    _, _, [prompt] = await write(["Hail."], **SO_FAR)
    assert prompt == (
        f"{HEADER}[Retrieval]<paragraph>One\nFirst text.</paragraph>[Relevant]Sun.[Fully supported]"
        "[Continue to Use Evidence]Rain.[No Retrieval]Snow."
        "[Retrieval]<paragraph>Two\nSecond text.</paragraph>"
    )


async def test_the_oldest_paragraph_goes_first_when_they_do_not_fit():
    _, _, [prompt] = await write(["Hail."], window=17, max_new_tokens=4, **SO_FAR)
    assert "First text" not in prompt
    assert "Sun." in prompt
    assert prompt.endswith("Second text.</paragraph>")


@pytest.mark.parametrize(
    "fields, ending",
    [({"passages": [ONE], "continued": True}, tokens.CONTINUE), ({"passages": []}, "[No Retrieval]")],
)
async def test_a_segment_without_a_search_has_no_paragraph_and_no_isrel(fields, ending):
    _, judged, [prompt] = await write([{"Hail.": 0.9, tokens.RELEVANT: 0.1}], **SO_FAR | fields)
    assert (prompt.endswith(f"Snow.{ending}"), prompt.count("<paragraph>"), judged) == (True, 1, {})


@pytest.mark.parametrize("said, choice", [("B", 1), ("B: no", 1), ("  NEW   york ", 0), ("Rome", None)])
async def test_a_choice_is_matched_whatever_its_case_and_spacing(said, choice):
    question = Question(text="Why?", choices=["New York", "Paris"], history=[Turn(role="user", text="Hi")])
    candidate, _, [prompt] = await write([said], question=question)
    assert "### Input:\nUser: Hi\n\nWhy?\nA: New York\nB: Paris\n\n### Response:\n" in prompt
    assert (candidate and (candidate.choice, candidate.text)) == (
        None if choice is None else (choice, question.choices[choice])
    )


async def test_what_came_with_the_candidate_is_not_paid_for_again():
    native, engine = writer()
    for group in (Group.IS_REL, Group.IS_SUP, Group.IS_USE):
        assert await native.reflect(group, ReflectRequest()) == []
    assert (await native.write(GenerateRequest(rejected="Sun."))).candidate is None
    assert not engine.prompts


async def test_other_tasks_use_the_layout_and_lose_their_reflection_tokens():
    native, engine = writer(["What", " for?", "[Utility:5]"])
    assert await native.rewrite_query(Question(text="Why?"), ["Why?"]) == "What for?"
    assert engine.prompts[0].endswith("different words.\n\n### Response:\n[No Retrieval]")
