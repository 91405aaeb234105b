import pytest
from hypothesis import given
from hypothesis import strategies as st

from selfrag.critique.premise import choose_premise
from selfrag.critique.utility import agrees, completes
from selfrag.text.passages import sentences
from selfrag.v1.passage_pb2 import Passage

STORY = "Rain fell. Ann Lee runs payroll. She moved to Denver. Cats purr. Bo sells kites."


def pool(passages):
    return [sentence for passage in passages for sentence in sentences(passage)]


def premise(claim, *passages, room=100):
    return choose_premise(claim, claim, pool(passages), lambda text: len(text.split()), room)


def quotes(chosen):
    return [sentence.text for sentence in chosen.cited]


def test_the_sentence_before_a_cited_one_is_read_but_not_cited():
    chosen = premise("Someone moved to Denver.", Passage(text=STORY, title="Staff"))
    assert chosen.text == "Staff:\nAnn Lee runs payroll. She moved to Denver."
    assert quotes(chosen) == ["She moved to Denver."]


def test_the_passage_that_leads_to_the_answer_is_cited_beside_the_one_that_holds_it():
    passages = [Passage(text="Inkwell prints our cards."), Passage(text="Inkwell is based in Ghent.")]
    chosen = choose_premise(
        "Ghent", "Who prints our cards, and is based where? Ghent", pool(passages), len, 1000
    )
    assert quotes(chosen) == ["Inkwell is based in Ghent.", "Inkwell prints our cards."]


def test_a_sentence_that_only_echoes_the_question_is_not_cited_in_place_of_the_link():
    texts = (
        "The debit cards of Example Bank are printed by Inkwell Press.",
        "Inkwell Press was founded in Ghent.",
        "The firm that cleans Example Bank was founded in 1991.",
    )
    claim = "In which town was the firm that prints Example Bank's debit cards founded? Ghent"
    chosen = choose_premise("Ghent", claim, pool(Passage(text=text) for text in texts), len, 1000)
    assert quotes(chosen) == [texts[1], texts[0]]


def test_another_document_may_corroborate_but_another_section_is_not_read():
    passages = [
        Passage(document_id="fees", section=["Basic"], text="A transfer costs 12."),
        Passage(document_id="fees", section=["Gold"], text="A transfer costs 3."),
        Passage(document_id="faq", text="Every transfer is charged."),
    ]
    assert (
        premise("A transfer costs 12.", *passages).text
        == "Basic:\nA transfer costs 12.\nEvery transfer is charged."
    )


def test_a_claim_that_spans_passages_cites_each():
    chosen = premise(
        "Bo sells kites and Cy mends boats.", Passage(text=STORY), Passage(text="Cy mends boats.")
    )
    assert sorted(quotes(chosen)) == ["Bo sells kites.", "Cy mends boats."]


def test_a_sentence_that_the_critic_had_no_room_to_read_is_not_cited():
    chosen = premise("Bo sells kites and cats purr.", Passage(text=STORY), room=3)
    assert [chosen.text] == quotes(chosen) == ["Bo sells kites."]


def test_table_rows_are_kept_apart_in_the_premise_and_cited_as_stored():
    chosen = premise("The taxi limit is 60.", Passage(text="Item: Tip; Limit: 5\n\nItem: Taxi; Limit: 60"))
    assert chosen.text == "Item: Tip; Limit: 5. Item: Taxi; Limit: 60."
    assert quotes(chosen) == ["Item: Taxi; Limit: 60"]


def test_blank_evidence_gives_no_premise():
    assert quotes(premise("Anything.", Passage(text=" \n"))) == quotes(premise("Anything.")) == []


def test_a_citation_after_emoji_has_exact_offsets():
    [cited] = premise("She left.", Passage(text="Zoë paid 😀. Zoë left.", start=100)).cited
    assert (cited.cite().start, cited.cite().end, cited.cite().quote) == (112, 121, "Zoë left.")


pieces = st.sampled_from(["Zoë paid", "👩‍👩‍👧", "e\u0301", ". ", "\r\n", "\n\n", "3.5%", "東京。", "\u00a0"])


@given(st.lists(pieces, max_size=20).map("".join), st.integers(0, 10))
def test_every_citation_is_the_documents_text_between_its_offsets(document, start):
    for sentence in premise("Zoë paid 3.5% 東京", Passage(text=document[start:], start=start)).cited:
        citation = sentence.cite()
        assert document[citation.start : citation.end] == citation.quote


def test_sharing_a_surname_or_the_questions_words_is_not_agreement():
    assert agrees({"ann", "lee"}, {"ann", "lee", "does"}, set())
    assert not agrees({"ann", "lee"}, {"bo", "lee"}, set())
    assert not agrees({"risk", "team"}, {"sales", "team"}, {"team"})


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        ("the early 1970s", True),
        ("11970s", False),
        ("1970s (roughly", False),
        ("1970s. Then it closed", False),
        ("one two three four five six seven 1970s", False),
    ],
)
def test_a_fragment_is_completed_only_within_its_phrase(span, expected):
    assert completes(span, "1970s") == expected
