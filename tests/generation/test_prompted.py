"""Prompted reflection, on an engine that plays back its replies."""

import pytest

from selfrag.algorithm import scores
from selfrag.algorithm.tokens import Group
from selfrag.errors import InvalidInputError
from selfrag.generation.prompted import PromptedWriter
from selfrag.v1.generation_pb2 import GenerateRequest, ReflectRequest
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.question_pb2 import Question, Turn
from selfrag.v1.trace_pb2 import Candidate
from tests.support.engines import Playback

PASSAGES = [Passage(text="The game was in Denver.")]


def writer(*replies, small=False, **options):
    engine = Playback(*replies, **options)
    return PromptedWriter(engine, engine.description, small=small), engine


def request(rejected="", **question):
    asked = Question(text="Where was the game?", **question)
    return GenerateRequest(question=asked, passages=PASSAGES, max_new_tokens=50, rejected=rejected)


@pytest.mark.parametrize(
    "group, row, score, expected",
    [
        (Group.IS_REL, {"Yes": 0.4, " yes": 0.2, "No": 0.2, "The": 0.2}, scores.relevance_score, 0.75),
        (Group.IS_SUP, {"Yes": 0.5, "Part": 0.3, "No": 0.2}, scores.support_score, 0.65),
        (Group.IS_USE, {"5": 0.5, "4": 0.25, "1": 0.25}, scores.utility_score, 0.375),
        (Group.RETRIEVE, {"yes": 0.7, "no": 0.3}, scores.continues, True),
        (Group.IS_REL, {"Hmm": 1}, scores.relevance_score, None),
    ],
)
async def test_label_words_become_a_distribution(group, row, score, expected):
    asked = ReflectRequest(question=Question(text="Q"), passages=PASSAGES, candidate=Candidate(text="A"))
    assert score(await writer([row])[0].reflect(group, asked)) == pytest.approx(expected)


async def test_a_long_answer_comes_a_sentence_at_a_time():
    prompted, engine = writer("The game was in Denver. Snow fell all day long there.", "Snow fell.")
    first = (await prompted.write(request())).candidate
    assert (first.text, first.final, prompted.usage.output_tokens) == ("The game was in Denver.", False, 8)
    second = (await prompted.write(request(prefix=[first.text]))).candidate
    assert (second.text, second.final) == ("Snow fell.", True)
    assert engine.prompts[1] == engine.prompts[0] + first.text


async def test_a_fragment_is_judged_with_its_question():
    candidate = (await writer("Denver")[0].write(request())).candidate
    assert (candidate.claim, candidate.fragment_words) == ("Where was the game? Denver", 1)


async def test_a_model_that_barely_declines_is_asked_again_and_its_doubt_is_kept():
    written = await writer([{"unanswerable": 0.6, "Denver": 0.4}], "Denver")[0].write(request())
    assert (written.candidate.text, scores.utility_score(written.reflections)) == (
        "Denver",
        pytest.approx(-0.2),
    )
    assert (await writer([{"unanswerable": 0.95}])[0].write(request())).candidate is None


@pytest.mark.parametrize("fields", [{"rejected": "denver!"}, {"prefix": ["Denver"]}])
async def test_a_repeat_is_no_candidate(fields):
    assert (await writer("Denver")[0].write(request(**fields))).candidate is None


async def test_a_choice_is_the_likeliest_letter():
    written = await writer([{"The": 0.5, "B": 0.3, "A": 0.1}])[0].write(request(choices=["Rome", "Denver"]))
    assert (written.candidate.text, written.candidate.sequence) == ("Denver", pytest.approx(0.75))


async def test_without_log_probabilities_nothing_is_polled_and_a_choice_is_read_from_the_text():
    prompted, _ = writer("B. Denver", top_logprobs=0)
    assert await prompted.reflect(Group.RETRIEVE, ReflectRequest()) == []
    candidate = (await prompted.write(request(choices=["Rome", "Denver"]))).candidate
    assert (candidate.choice, candidate.HasField("sequence")) == (1, False)


@pytest.mark.parametrize("group", [Group.FORM, Group.IS_CONSISTENT])
async def test_a_group_that_only_critics_judge_is_refused(group):
    with pytest.raises(InvalidInputError, match=f"does not judge {group.name}"):
        await writer()[0].reflect(group, ReflectRequest())


@pytest.mark.parametrize(("small", "resolved"), [(False, "What is the fee on Gold?"), (True, "And on Gold?")])
async def test_only_a_capable_model_rewrites_a_follow_up(small, resolved):
    question = Question(text="And on Gold?", history=[Turn(role="user", text="What is the fee?")])
    assert await writer("What is the fee on Gold?", small=small)[0].resolve(question) == resolved
