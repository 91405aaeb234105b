from selfrag.generation.excerpts import excerpt
from selfrag.v1.passage_pb2 import Passage


def test_an_excerpt_keeps_the_sentences_about_the_question_in_order():
    filler = "Nothing here bears on it" + ", truly" * 60 + "."
    passage = Passage(
        title="Cards", text=f"A card is free. {filler} A replacement card costs 8 euros. {filler}"
    )
    assert excerpt("What does a replacement card cost?", passage).split() == (
        ["A", "card", "is", "free.", "A", "replacement", "card", "costs", "8", "euros."]
    )


def test_a_lone_long_sentence_is_kept_whole():
    text = "It goes on" + " and on" * 100 + "."
    assert excerpt("What?", Passage(text=text)) == text
