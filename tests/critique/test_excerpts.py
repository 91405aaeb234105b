"""Widening and laying out a quote, for any document and any ranking of its sentences."""

from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.algorithm.tokens import Form
from selfrag.critique.excerpts import Limits, Outline, compose, position, word_count
from selfrag.critique.sections import lay_out
from selfrag.text.passages import sentences
from selfrag.v1.passage_pb2 import Passage

FORMS = [Form.FACT, Form.VERDICT, Form.LIST, Form.EXPLANATION, Form.COMPARISON, Form.SUMMARY]
OPENINGS = st.lists(st.sampled_from(["\n\n", "\n- ", "\n  - ", " "]), min_size=1, max_size=20)


@st.composite
def rankings(draw):
    lines = (
        f"{opening}Rule {at} holds {'well ' * (at % 4)}here." for at, opening in enumerate(draw(OPENINGS))
    )
    passage = Passage(id="p", document_id="d", text="Rules follow." + "".join(lines))
    return passage, {
        sentence: 0.5**rank for rank, sentence in enumerate(draw(st.permutations(sentences(passage))))
    }


def excerpt_of(passage, ranked, form, words):
    return compose(ranked, Outline([passage]), form, Limits(words, 500, 0.05))


@settings(max_examples=150)
@given(rankings(), st.sampled_from(FORMS), st.integers(4, 80))
def test_a_sentence_is_quoted_once_and_never_without_its_lead_ins(ranking, form, words):
    quoted = excerpt_of(*ranking, form, words).sentences
    places = list(map(position, quoted))
    assert 0 < len(places) == len(set(places))
    assert all(position(lead_in) in places for sentence in quoted for lead_in in sentence.lead_ins)


@settings(max_examples=150)
@given(rankings(), st.sampled_from(FORMS), st.integers(4, 80))
def test_the_text_keeps_the_documents_order_and_every_word_of_it_is_cited_exactly(ranking, form, words):
    passage, quoted = ranking[0], excerpt_of(*ranking, form, words).sentences
    [section] = lay_out(quoted, best_first=True)
    offsets = [section.text.index(sentence.text) for sentence in sorted(quoted, key=position)]
    assert offsets == sorted(offsets)
    assert all(
        passage.text[citation.start : citation.end] == citation.quote for citation in section.citations
    )
    assert all(any(c.start <= s.start and s.end <= c.end for c in section.citations) for s in quoted)


@settings(max_examples=150)
@given(rankings(), st.sampled_from([Form.FACT, Form.VERDICT, Form.EXPLANATION]), st.integers(4, 80))
def test_the_best_sentence_is_always_quoted_and_only_it_may_pass_the_limit(ranking, form, words):
    best, quoted = next(iter(ranking[1])), excerpt_of(*ranking, form, words).sentences
    assert position(best) in map(position, quoted)
    assert word_count(quoted) <= max(words, word_count([*best.lead_ins, best]))


def test_items_that_are_left_out_of_a_list_are_marked():
    passage = Passage(
        id="p", document_id="d", text="The levels are:\n- Critical\n- Secret\n- Internal\n- Public"
    )
    lead_in, critical, _, internal, public = sentences(passage)
    [section] = lay_out([lead_in, critical, internal, public], best_first=True)
    assert section.text == "The levels are:\n- Critical\n…\n- Internal\n- Public"
