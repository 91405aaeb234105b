import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from selfrag.algorithm import scores, tokens
from selfrag.algorithm.policy import Policy
from selfrag.algorithm.reflections import Reflection, Source, binary, reflect
from selfrag.algorithm.scores import Scores, hypothesis_scores
from selfrag.algorithm.tokens import TOKENS, Form, Group
from selfrag.errors import InvalidInputError

RANGES = {
    Group.RETRIEVE: (scores.retrieve_score, 0),
    Group.IS_REL: (scores.relevance_score, 0),
    Group.IS_SUP: (scores.support_score, 0),
    Group.IS_USE: (scores.utility_score, -1),
    Group.IS_OPEN: (scores.open_score, 0),
    Group.IS_CONSISTENT: (scores.consistency_score, 0),
}


def judged(group, *masses):
    return reflect(group, Source.NATIVE, "m@1", dict(zip(TOKENS[group], masses, strict=True)))


def retrieve(yes, no, carry_on=0.0):
    return judged(Group.RETRIEVE, no, yes, carry_on)


def test_retrieve_is_a_ratio_of_probabilities_and_not_of_their_logarithms():
    assert scores.retrieve_score([retrieve(0.9, 0.1)]) == approx(0.9)


def test_each_form_has_its_share_and_none_has_one_unless_it_was_judged():
    form = reflect(Group.FORM, Source.CRITIC, "m@1", {Form.FACT.token: 3, Form.LIST.token: 1})
    shares = scores.form_probabilities([retrieve(1, 0), form])
    assert shares == approx(dict.fromkeys(Form, 0) | {Form.FACT: 0.75, Form.LIST: 0.25})
    assert scores.form_probabilities([retrieve(1, 0)]) == {}


def test_continue_is_in_neither_half_of_the_retrieve_ratio():
    assert scores.retrieve_score([retrieve(0.1, 0.3, 0.6)]) == approx(0.25)
    assert scores.retrieve_score([retrieve(0, 0, 1)]) is None


def test_the_keenest_judge_decides_on_retrieval():
    assert scores.retrieve_score([retrieve(0.1, 0.9), retrieve(0.7, 0.3)]) == approx(0.7)


def test_continue_must_lead_its_group_for_every_judge():
    leads, trails = retrieve(0.3, 0.3, 0.4), retrieve(0.5, 0.1, 0.4)
    assert scores.continues([leads])
    assert not scores.continues([leads, trails])
    assert not scores.continues([])


def test_relevance_is_renormalised_within_its_group():
    assert scores.relevance_score([judged(Group.IS_REL, 0.1, 0.3)]) == approx(0.75)


def test_partial_support_earns_half_credit():
    assert scores.support_score([judged(Group.IS_SUP, 0.5, 0.3, 0.2)]) == approx(0.65)


def test_a_generator_cannot_outvote_the_support_critic():
    sure, doubtful = judged(Group.IS_SUP, 1, 0, 0), judged(Group.IS_SUP, 0.2, 0, 0.8)
    assert scores.support_score([sure, sure, doubtful]) == approx(0.2)


def test_utility_weighs_its_own_five_tokens_from_minus_one_to_one():
    # -0.1 - 0.05 + 0 + 0.1 + 0.4
    reflections = [judged(Group.IS_SUP, 0, 0, 1), judged(Group.IS_USE, 0.1, 0.1, 0.2, 0.2, 0.4)]
    assert scores.utility_score(reflections) == approx(0.35)


def test_judges_of_relevance_and_utility_meet_at_the_geometric_mean():
    def both(group):
        return [binary(group, Source.CRITIC, "m@1", probability) for probability in (0.9, 0.1)]

    assert scores.relevance_score(both(Group.IS_REL)) == approx(0.3)
    assert scores.utility_score(both(Group.IS_USE)) == approx(2 * 0.3 - 1)


def test_the_sequence_score_is_the_geometric_mean_of_the_tokens():
    assert scores.sequence_score([math.log(0.9), math.log(0.4)]) == approx(0.6)
    assert scores.sequence_score([]) is None


def test_a_token_that_was_not_reported_has_probability_zero():
    reflection = reflect(Group.RETRIEVE, Source.NATIVE, "m@1", {tokens.RETRIEVAL: 0.2}, approximate=True)
    assert scores.retrieve_score([reflection]) == 1
    assert reflection.approximate


@pytest.mark.parametrize("group", RANGES)
def test_a_group_that_nobody_judged_is_absent_and_not_zero(group):
    assert reflect(group, Source.NATIVE, "m@1", {"other": 1.0}) is None
    assert RANGES[group][0]([]) is None


@pytest.mark.parametrize("values", [(0.5, 0.6), (-0.5, 1.5), (math.nan, 1.0), (1.0,)])
def test_a_reflection_must_be_a_distribution_over_its_group(values):
    with pytest.raises(InvalidInputError):
        Reflection(Group.IS_REL, Source.CRITIC, dict(zip(TOKENS[Group.IS_REL], values, strict=False)))


def test_a_segment_scores_the_papers_weighted_sum():
    path = [Scores(sequence=0.5, relevance=0.8, support=0.6, utility=-0.4)]
    assert hypothesis_scores([path], Policy()) == approx([0.5 + 0.8 + 0.6 - 0.2])
    weights = Policy(relevance_weight=0, support_weight=2, utility_weight=1)
    assert hypothesis_scores([path], weights) == approx([0.5 + 1.2 - 0.4])


def test_two_bad_segments_do_not_multiply_into_a_good_path():
    bad, fair = [Scores(utility=-1)] * 2, [Scores(utility=0.2), Scores(utility=0.6)]
    assert hypothesis_scores([bad, fair], Policy()) == approx([-0.5, 0.2])


def test_rivals_are_ranked_on_the_judgments_that_they_share():
    written, quote = [Scores(sequence=0.9, relevance=0.5, support=0.9)], [Scores(relevance=0.7)]
    assert hypothesis_scores([written, quote], Policy()) == approx([0.5, 0.7])


@st.composite
def judges(draw):
    group = draw(st.sampled_from(list(RANGES)))
    masses = st.tuples(*[st.floats(1e-12, 1)] * len(TOKENS[group]))
    return group, draw(st.lists(masses, min_size=1, max_size=4))


@given(judges(), st.floats(1e-6, 1))
def test_a_score_is_in_range_and_ignores_the_judges_order_and_the_mass_outside_the_group(drawn, scale):
    group, masses = drawn
    score, least = RANGES[group]
    value = score([judged(group, *mass) for mass in masses])
    assert least - 1e-9 <= value <= 1 + 1e-9
    assert score([judged(group, *(scale * m for m in mass)) for mass in masses[::-1]]) == approx(
        value, abs=1e-9
    )


share = st.floats(0, 1)
segments = st.builds(Scores, share, share, share, st.floats(-1, 1))


@given(st.lists(segments, min_size=1, max_size=4), st.integers(2, 4))
def test_length_alone_neither_helps_nor_harms_a_path(path, times):
    short, long = hypothesis_scores([path, path * times], Policy())
    assert long == approx(short, abs=1e-9)


@given(segments, share)
def test_more_support_never_lowers_a_score(segment, support):
    better = Scores(segment.sequence, segment.relevance, max(segment.support, support), segment.utility)
    before, after = hypothesis_scores([[segment], [better]], Policy())
    assert after >= before
