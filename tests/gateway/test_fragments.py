"""A short answer is completed from its passage."""

from tests.support.scripted import Doc, Line


def test_a_fragment_is_completed_before_it_is_judged_and_its_draft_is_kept(script, client):
    script.docs = [Doc("a", [Line("1970s", fragment=True)])]
    script.completions, script.joint = {"1970s": "early 1970s"}, Line("early 1970s", support=0.7)
    answer = client.answer("When?", explain=True)
    [segment] = answer.segments
    assert (segment.text, segment.claim, segment.support) == ("early 1970s", "early 1970s", 0.7)
    assert [entry.step.candidate.draft for entry in answer.trace if entry.step.candidate.id] == ["1970s"]
