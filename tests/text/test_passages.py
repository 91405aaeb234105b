import pytest

from selfrag.text.passages import sentences, with_heading
from selfrag.v1.passage_pb2 import Passage


def test_a_citation_counts_code_points_from_the_start_of_the_document():
    document = "😀😀 Intro. Zoë paid 😀. Zoë left."
    cited = [sentence.cite() for sentence in sentences(Passage(text=document[10:], start=10))]
    assert [(citation.start, citation.end) for citation in cited] == [(10, 21), (22, 31)]
    assert [document[citation.start : citation.end] for citation in cited] == [
        citation.quote for citation in cited
    ]


def test_a_passage_is_read_under_its_headings_with_none_twice():
    assert with_heading(Passage(text="Free", title="Fees", section=["Fees", "Gold"])) == "Fees > Gold:\nFree"


@pytest.mark.parametrize(
    ("text", "read"),
    [
        (
            "Item: Taxi; Limit: 60 €\n\nItem: Tip; Limit: 5%",
            "Item: Taxi; Limit: 60 €.\n\nItem: Tip; Limit: 5%.",
        ),
        ("Bring:\n\nA pen (blue)\n\nShe said “go.”", "Bring:\n\nA pen (blue).\n\nShe said “go.”"),
        ("A line that is\nonly wrapped", "A line that is\nonly wrapped"),
    ],
)
def test_rows_and_items_end_in_a_stop_so_that_a_model_keeps_them_apart(text, read):
    assert with_heading(Passage(text=text)) == read
