import pytest

from selfrag.critique.cells import asks_for_empty_cell
from selfrag.text.passages import sentences
from selfrag.v1.documents_pb2 import DocumentInput, File
from selfrag.v1.passage_pb2 import Block, Passage
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED

ROWS = ["Depot: Leeds; Vans: 4; Bikes: 9; Opens: 07:30", "Depot: New Hull; Bikes: 2; Opens: 08:00"]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("How many vans does New Hull have?", True),
        ("how many vans does the new hull depot have", True),
        ("How many vans does Leeds have?", False),
        ("How many bikes does New Hull have?", False),
        ("How many vans and bikes does New Hull have?", False),
        ("How many vans do Leeds and New Hull have?", False),
        ("Which depots have new vans?", False),
        ("Tell me about New Hull.", False),
    ],
)
def test_a_cell_is_empty_only_if_no_named_row_has_a_named_column(question, expected):
    text = "\n\n".join(ROWS)
    blocks = [Block(start=text.index(row), end=text.index(row) + len(row), kind="row") for row in ROWS]
    assert asks_for_empty_cell(question, sentences(Passage(text=text, blocks=blocks))) is expected


@pytest.mark.parametrize(
    ("office", "expected"), [("Oslo", False), ("Bergen", False), ("Bodo", False), ("Tromso", True)]
)
def test_a_cell_that_holds_a_colon_or_spans_columns_is_not_empty(office, expected):
    rows = [
        "Office: Oslo; Hours: Mon-Fri: 9 to 5; Contact: Kari",
        "Office: Bergen; Hours: 8 to 4; Contact: Ola",
        "Office: Bodo; Hours, Contact: Closed until May",
        "Office: Tromso; Contact: Per",
    ]
    text = "\n\n".join(rows)
    blocks = [Block(start=text.index(row), end=text.index(row) + len(row), kind="row") for row in rows]
    table = sentences(Passage(text=text, blocks=blocks))
    assert asks_for_empty_cell(f"What are the hours in {office}?", table) is expected


@pytest.mark.slow
def test_the_real_models_do_not_fill_an_empty_cell_from_its_neighbours(real):
    client = real.scoped(tenant="cells")
    table = b"Grade,Bonus,Pension,Holiday\nAnalyst,$900,4%,25 days\nIntern,,2%,20 days\n"
    client.upsert([DocumentInput(id="benefits.csv", file=File(name="benefits.csv", data=table))])
    assert client.answer("What is the bonus for an intern?").outcome == OUTCOME_ABSTAINED
    assert "$900" in client.answer("What is the bonus for an analyst?").text
