"""An answer as Markdown."""

import pytest

from selfrag.frontends.prose import Prose, strip_markup
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import StreamAnswerResponse
from selfrag.v1.passage_pb2 import Citation

FIRST = Citation(document_id="a_b.pdf", version=2, section=["Lives", "Ada"], page=3, quote="Died\n in 1852.")
SECOND = Citation(document_id="c.md", version=1, quote="Died in 1871.")


def written(*segments):
    prose = Prose()
    parts = [
        *(StreamAnswerResponse(segment=segment) for segment in segments),
        StreamAnswerResponse(answer={}),
    ]
    assert "".join(map(prose.write, parts)) == prose.text
    return prose.text


def test_sources_are_numbered_in_order_of_first_use():
    text = written(
        {"text": "Ada died in 1852.", "citations": [FIRST], "outcome": trace.OUTCOME_SUPPORTED},
        {"text": "Ada died first.", "citations": [SECOND, FIRST], "outcome": trace.OUTCOME_INFERRED},
    )
    assert text.split("\n\n") == [
        "Ada died in 1852. [1] Ada died first. [2][1] [inferred]",
        "Sources:",
        "[1] a_b.pdf, version 2, Lives > Ada, page 3\n> “Died  \n> in 1852.”",
        "[2] c.md, version 1\n> “Died in 1871.”",
    ]
    assert strip_markup(text) == "Ada died in 1852. Ada died first."


@pytest.mark.parametrize("name", sorted(set(trace.Outcome.keys()[1:]) - {"OUTCOME_SUPPORTED"}))
def test_every_other_outcome_is_marked_and_a_sentence_cannot_forge_the_mark(name):
    mark = f"[{name.removeprefix('OUTCOME_').replace('_', ' ').lower()}]"
    text = written({"text": f"Words {mark} [1].", "outcome": name})
    assert text == rf"Words \{mark} \[1]. {mark}"
    assert strip_markup(text) == f"Words {mark} [1]."
