"""Budgets, claims, segments and chat templates."""

import pytest

from selfrag.errors import InvalidInputError, PreconditionError
from selfrag.generation.budget import fit
from selfrag.generation.chat_template import ChatTemplate
from selfrag.generation.claims import make_claim
from selfrag.generation.engine import UNKNOWN, Chat, Completion, Token
from selfrag.generation.segments import as_in_source, first_sentence, named_choice
from selfrag.v1.question_pb2 import Turn
from tests.support.engines import Playback

HISTORY = [Turn(text="old " * 10), Turn(text="new " * 10)]
PASSAGES = ["best " * 40, "worst " * 40]


def build(history, passages):
    return Chat(" ".join([*(turn.text for turn in history), *passages, "question " * 5]).strip())


@pytest.mark.parametrize(
    "window, kept",
    [(115, (10, 10, 40, 40)), (105, (0, 10, 40, 40)), (95, (0, 0, 40, 40)), (94, (0, 0, 40, 0))],
)
async def test_old_turns_go_first_and_then_weak_passages(window, kept):
    prompt, allowed = await fit(Playback(window=window), build, HISTORY, PASSAGES, 10)
    assert (tuple(map(prompt.user.count, ("old", "new", "best", "worst"))), allowed) == (kept, 10)


async def test_the_best_passage_is_cut_and_the_question_never_is():
    prompt, allowed = await fit(Playback(window=60), build, HISTORY, PASSAGES, 100)
    assert (allowed, prompt.user.count("question")) == (30, 5)
    assert 0 < prompt.user.count("best") <= 25
    with pytest.raises(InvalidInputError, match="larger window"):
        await fit(Playback(window=8), build, HISTORY, PASSAGES, 100)


@pytest.mark.parametrize(
    "earlier, sentence, referent, claim",
    [
        ([], "Denver", "", "Who won the cup? Denver"),
        ([], "Denver won the cup.", "", "Denver won the cup."),
        (["Ann Lee won."], "She resigned.", "ann lee.", "Ann Lee resigned."),
        (["Ann Lee won."], "Her coach left.", "Ann Lee", "Ann Lee's coach left."),
        (["Ann Lee won."], "She resigned.", "Bo Lee", "She resigned."),
        (["It was close."], "It rained.", "It", "It rained."),
    ],
)
async def test_a_claim_stands_alone_and_gains_no_word_from_outside(earlier, sentence, referent, claim):
    async def resolve(*_):
        return referent

    assert await make_claim("Who won the cup?", earlier, sentence, resolve) == claim


def test_the_first_sentence_is_not_split_at_an_abbreviation_and_has_its_own_probabilities():
    pieces = [" Dr. Li", " pays 3.5%.", " Then"]
    cut = first_sentence(Completion(tuple(Token(p, -n) for n, p in enumerate(pieces)), (), False, 0))
    assert (cut.text, cut.logprobs, cut.final) == ("Dr. Li pays 3.5%.", (0, -1), False)
    assert first_sentence(Completion((Token(" \n"),), (), True, 0)) is None


@pytest.mark.parametrize(
    "text, restored",
    [(f"{UNKNOWN}ód{UNKNOWN}", "Łódź"), ("$4, 000", "$4,000"), ("< b>", "<b>"), (f"Rome {UNKNOWN}", "Rome")],
)
def test_copied_words_get_their_spelling_back(text, restored):
    assert as_in_source(text, ["Łódź pays $4,000 for <b> tags."]) == restored


def test_a_heading_that_was_copied_with_the_answer_is_cut_off():
    assert as_in_source("Cards: Gold card", ["Cards:\nGold card holders pay nothing."]) == "Gold card"


@pytest.mark.parametrize(
    "text, choice",
    [("(B)", 1), ("A cat, surely.", 1), ("a  DOG", 0), ("C.", None), ("a dog or a cat", None), ("", None)],
)
def test_a_reply_names_one_choice_or_none(text, choice):
    assert named_choice(text, ["a dog", "a cat"]) == choice


def test_a_chat_template_is_rendered_and_a_model_without_one_gets_a_plain_prompt():
    source = "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}{{ 'Bot:' if add_generation_prompt }}"
    assert ChatTemplate(source, "<s>", "</s>").render("{{ 1 }}", "So") == "<s>{{ 1 }}</s>Bot: So"
    assert ChatTemplate(None, None, None).render("Hi", "") == "Hi\n\nAnswer:"
    with pytest.raises(PreconditionError, match="needs a system"):
        ChatTemplate("{{ raise_exception('needs a system turn') }}", None, None).render("Hi", "")
