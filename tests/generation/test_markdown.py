"""Cutting a draft into pieces."""

from hypothesis import given
from hypothesis import strategies as st

from selfrag.frontends.prose import Prose
from selfrag.generation.markdown import pieces
from selfrag.v1.gateway_pb2 import Segment, StreamAnswerResponse

LINES = st.sampled_from(
    [
        "## Fees",
        "You need these things:",
        "It costs 3.5 euros a day. Dr. Lee must sign the form.",
        "1. Open the app. Then wait for a while.",
        "  - A passport",
        "",
        "```sh\nselfrag ask. Now\n\nok\n```",
        "| Plan | Fee |\n|---|---|\n| Gold | €3 |",
    ]
)
DRAFTS = st.lists(LINES, max_size=7).map(lambda lines: "\n".join(lines).strip())


@given(DRAFTS)
def test_the_pieces_join_into_the_draft(draft):
    assert "".join(piece.opening + piece.text for piece in pieces(draft, ended=True)) == draft


@given(DRAFTS)
def test_a_piece_that_was_sent_never_changes_as_the_draft_grows(draft):
    whole = pieces(draft, ended=True)
    for end in range(len(draft)):
        early = pieces(draft[:end], ended=False)
        assert early == whole[: len(early)]


def test_an_item_is_claimed_with_its_own_lead_in_and_without_markup():
    draft = "Allowed:\n- **Lunch**\n\nNot allowed:\n- [Cash](url). Ever.\n\nBased on the text, ask."
    claims = [piece.claim for piece in pieces(draft, ended=True)]
    assert claims == ["Allowed:", "Allowed: Lunch", "Not allowed:", "Not allowed: Cash.", "Ever.", "ask."]


def test_as_markdown_a_draft_keeps_its_emphasis_and_code_and_loses_its_links():
    prose = Prose()
    for piece in pieces("1. Run `a[0]` **now**.\n<!--\n2. See ![x](u) [1] <b>.", ended=True):
        segment = Segment(text=piece.text, opening=piece.opening, framing=True)
        prose.write(StreamAnswerResponse(segment=segment))
    assert prose.text == "1. Run `a[0]` **now**.\n--\n2. See !\\[x](u) \\[1] \\<b>."
