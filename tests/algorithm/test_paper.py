"""The `paper` preset: the loop with the generator as its only judge, free of the reference code's faults."""

from dataclasses import fields
from pathlib import Path

import pytest

from selfrag.algorithm import policy as presets
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.policy_pb2 import Policy, RetrievalMode
from selfrag.v1.reflection_pb2 import GROUP_RETRIEVE
from tests.support.scripted import Doc, Line
from tests.support.self_judging import SelfJudging

CRITICS = (
    "JudgeRetrieve",
    "JudgeRelevance",
    "JudgeSupport",
    "JudgeUtility",
    "JudgeForm",
    "Quote",
    "Aggregate",
)


@pytest.fixture
def script(script, monkeypatch):
    monkeypatch.setattr("tests.support.scripted.Generation", SelfJudging)
    script.native = True
    return script


@pytest.fixture(params=["native", "prompted"])
def any_generator(request, script):
    script.native = request.param == "native"


def paper(**changes):
    return Policy(preset="paper", **changes)


def ranks(answer):
    kinds = (trace.DECISION_KIND_KEEP, trace.DECISION_KIND_PRUNE)
    return [entry.decision.reason[6:10] for entry in answer.trace if entry.decision.kind in kinds]


def test_the_defaults_are_the_papers():
    policy = presets.preset("paper")
    assert (policy.retrieve_threshold, policy.passages, policy.beam_width, policy.max_segments) == (
        0.2,
        5,
        2,
        6,
    )
    assert (policy.relevance_weight, policy.support_weight, policy.utility_weight) == (1, 1, 0.5)


def test_every_passage_gets_a_candidate_and_no_critic_is_asked(script, client, any_generator):
    script.docs = [Doc(f"d{n}", [Line(f"S{n}.", support=0.5 + n / 10)]) for n in range(6)]
    answer = client.answer("Q", policy="paper", explain=True)
    # 0.8 + 0.9 + IsSup + 0.5 * 0.8.
    assert (answer.text, ranks(answer)) == ("S4.", ["3.00", "2.90", "2.80", "2.70", "2.60"])
    [citation] = answer.segments[0].citations
    assert (citation.document_id, citation.start, citation.quote) == ("d4", 0, script.docs[4].text)
    assert (script.count("Generate"), sum(map(script.count, CRITICS))) == (5, 0)


@pytest.mark.parametrize("mode", RetrievalMode.values()[1:])
@pytest.mark.parametrize("choices", [(), ("yes", "no")])
def test_every_mode_answers(script, client, mode, choices):
    script.docs = [Doc("a", [Line("yes", choice=0)])]
    script.unaided = Line("yes", choice=0)
    assert client.answer("Q", choices=choices, policy=paper(retrieval_mode=mode)).text == "yes"


@pytest.mark.parametrize("retrieve, text", [(0.21, "Found."), (0.19, "From memory.")])
def test_the_threshold_alone_decides_to_retrieve(script, client, any_generator, retrieve, text):
    script.retrieve, script.docs = retrieve, [Doc("a", [Line("Found.")])]
    assert client.answer("Q", policy="paper").text == text


def test_a_missing_judgment_scores_zero_only_where_the_policy_says(script, client):
    script.docs = [
        Doc("a", [Line("Judged.", useful=0.7)]),
        Doc("b", [Line("Not.", useful=None, sequence=0.9)]),
    ]
    assert ranks(client.answer("Q", policy="paper", explain=True)) == ["2.80", "2.70"]
    assert client.answer("Q", policy=paper(absent_scores_zero=False)).text == "Not."


@pytest.mark.parametrize(
    "support, outcome", [(0.1, trace.OUTCOME_UNSUPPORTED), (None, trace.OUTCOME_UNVERIFIED)]
)
def test_a_segment_without_support_is_marked_and_cites_nothing(script, client, support, outcome):
    script.docs = [Doc("a", [Line("Made up.", support=support)])]
    answer = client.answer("Q", policy="paper")
    [segment] = answer.segments
    assert (answer.outcome, segment.outcome, list(segment.citations)) == (
        trace.OUTCOME_UNVERIFIED,
        outcome,
        [],
    )


def test_a_hard_constraint_filters_before_ranking(script, client, any_generator):
    script.docs = [
        Doc("a", [Line("Fluent.", support=0.2, sequence=1)]),
        Doc("b", [Line("True.", sequence=0.1)]),
    ]
    assert client.answer("Q", policy=paper(beam_width=1)).text == "Fluent."
    assert client.answer("Q", policy=paper(beam_width=1, allow_unsupported=False)).text == "True."


def test_a_path_scores_the_mean_so_two_negative_segments_do_not_make_a_good_one(script, client):
    bad = {"support": 0, "useful": 0, "sequence": 0.01}
    script.docs = [
        Doc("a", [Line("A1.", **bad), Line("A2.", **bad)], relevance=0),
        Doc("b", [Line("B.", support=0.1, useful=0.5, sequence=0.01)], relevance=0),
    ]
    assert client.answer("Q", policy="paper").text == "B."


def test_each_path_extends_its_own_parent_and_retrieve_comes_with_the_segment(script, client):
    script.docs = [Doc("a", [Line("A1."), Line("A2.")]), Doc("b", [Line("B1.", sequence=0.1), Line("B2.")])]
    answer = client.answer("Q", policy="paper")
    assert [(s.text, s.citations[0].document_id) for s in answer.segments] == [("A1.", "a"), ("A2.", "a")]
    later = [request for name, request in script.calls if name == "Generate" and request.origins]
    assert sorted(
        (r.question.prefix[0], r.origins[0].passages[0].document_id, r.continued) for r in later
    ) == [
        ("A1.", "a", True),
        ("B1.", "b", True),
    ]
    retrieves = [r for name, r in script.calls if name == "Reflect" and r.group == GROUP_RETRIEVE]
    assert (len(retrieves), script.count("Search")) == (1, 1)


def test_a_later_segment_searches_again_or_goes_without(script, client):
    script.continues = False
    script.docs = [Doc("a", [Line("One."), Line("Two.")])]
    assert client.answer("Q", policy="paper").text == "One. Two."
    assert [request.queries for name, request in script.calls if name == "Search"] == [["Q"], ["Q One."]]

    async def lose_interest(_request, _context):
        script.retrieve = 0.1

    script.before["Generate"] = lose_interest
    answer = client.answer("Q", policy="paper")
    assert (answer.text, answer.outcome) == ("One. From memory.", trace.OUTCOME_PARTIALLY_SUPPORTED)


def test_the_docs_give_every_field_with_its_range_and_presets():
    page = (Path(__file__).parents[2] / "docs/reference/policy.md").read_text(encoding="utf-8")
    rows = {cells[1].strip("` "): cells for line in page.splitlines() if len(cells := line.split("|")) == 9}
    for name in (member.name for member in fields(presets.Policy) if member.name != "preset"):
        values = [
            getattr(presets.preset(preset), name) for preset in ("balanced", "strict", "creative", "paper")
        ]
        shown = [f"{v:g}" if type(v) in (int, float) else str(getattr(v, "name", v)).lower() for v in values]
        assert [cell.strip() or shown[0] for cell in rows[name][3:7]] == shown, name
        if name in presets.RANGES:
            assert rows[name][2].strip() == "{} to {}".format(*presets.RANGES[name])
