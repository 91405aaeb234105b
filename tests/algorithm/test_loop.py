"""The Self-RAG loop's behaviour, with scripted models."""

import pytest

from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.policy_pb2 import RETRIEVAL_MODE_ALWAYS, RETRIEVAL_MODE_NEVER, Policy
from tests.support.scripted import REWRITE, Doc, Line

ALL_AT_ONCE = Policy(early_stopping=False)


def decisions(answer):
    kinds = [entry.decision.kind for entry in answer.trace if entry.HasField("decision")]
    return [trace.DecisionKind.Name(kind).removeprefix("DECISION_KIND_") for kind in kinds]


def test_a_supported_answer_cites_its_passage(script, client):
    script.docs = [Doc("a", [Line("Five.")])]
    answer = client.answer("How many?")
    assert (answer.text, answer.outcome, answer.retrieved) == ("Five.", trace.OUTCOME_SUPPORTED, True)
    [segment] = answer.segments
    assert segment.support == pytest.approx(0.9)
    assert [(c.document_id, c.start, c.end, c.quote) for c in segment.citations] == [
        ("a", 0, 19, "The first sentence.")
    ]
    assert (answer.usage.input_tokens, answer.usage.output_tokens) == (10, 2)


def test_retrieval_is_skipped_when_no_judge_wants_it_and_nothing_is_relevant(script, client):
    script.retrieve, script.docs = 0.1, [Doc("a", relevance=0.0001)]
    answer = client.answer("Hello")
    assert (answer.text, answer.outcome, answer.retrieved) == (
        "From memory.",
        trace.OUTCOME_UNVERIFIED,
        False,
    )
    assert not answer.segments[0].citations
    assert script.count("Search") == 1  # It was started beside the decision.


def test_a_relevant_passage_overrules_a_skip(script, client):
    script.retrieve, script.docs = 0.1, [Doc("a", [Line("Five.")])]
    assert client.answer("How many?").text == "Five."
    assert client.answer("How many?", policy=Policy(overrule_threshold=0.95)).text == "From memory."


def test_mode_never_does_not_search_and_mode_always_does_not_ask(script, client):
    script.docs = [Doc("a", [Line("Five.")])]
    assert client.answer("Q", policy=Policy(retrieval_mode=RETRIEVAL_MODE_NEVER)).text == "From memory."
    assert script.count("Search") == 0
    assert client.answer("Q", policy=Policy(retrieval_mode=RETRIEVAL_MODE_ALWAYS)).text == "Five."
    assert script.count("JudgeRetrieve") == 0


def test_a_passage_far_behind_in_the_search_is_not_judged_but_may_still_conflict(script, client):
    script.docs = [
        Doc("a", [Line("Five.")], search_score=0.8),
        Doc("b", search_score=0.4),
        Doc("c", search_score=0.39, contradiction=0.9),
    ]
    answer = client.answer("How many?", policy=Policy(min_search_share=0.5), explain=True)
    [judged] = [request.passages for name, request in script.calls if name == "JudgeRelevance"]
    assert [passage.document_id for passage in judged] == ["a", "b"]
    assert "search score 0.390 is below 0.4" in [entry.decision.reason for entry in answer.trace]
    assert "CONFLICT" in decisions(answer)


def test_a_vote_between_choices_sets_no_passage_aside(script, client):
    script.docs = [Doc("a", search_score=1), Doc("b", search_score=0.1)]
    answer = client.answer("Which?", choices=["x", "y"], policy=Policy(min_search_share=0.5), explain=True)
    assert decisions(answer)[:3] == ["RETRIEVE", "RELEVANT", "RELEVANT"]


def test_the_query_is_rewritten_when_no_passage_is_relevant(script, client):
    script.docs = [Doc("a", relevance=0), Doc("b", [Line("Found.")], after_rewrite=True)]
    assert client.answer("Q").text == "Found."
    assert [request.queries for name, request in script.calls if name == "Search"] == [["Q"], [REWRITE]]


@pytest.mark.parametrize("rewrites", [0, 1, 3])
def test_searches_are_bounded_and_the_abstention_names_the_nearest_passages(script, client, rewrites):
    script.docs = [Doc("far", relevance=0.0001), Doc("near", relevance=0.001)]
    answer = client.answer("Mars?", policy=Policy(max_query_rewrites=rewrites))
    assert (answer.outcome, answer.abstention.reason) == (
        trace.OUTCOME_ABSTAINED,
        trace.ABSTENTION_REASON_NOT_RELEVANT,
    )
    assert [passage.document_id for passage in answer.abstention.nearest] == ["near", "far"]
    assert "other words" in answer.abstention.hint
    assert (script.count("Search"), script.count("Generate"), len(answer.segments)) == (rewrites + 1, 0, 0)


def test_an_empty_collection_gives_an_abstention_after_one_search(script, client):
    assert client.answer("Q").abstention.reason == trace.ABSTENTION_REASON_NO_PASSAGES
    assert script.count("Search") == 1


def test_early_stopping_ends_at_the_first_good_candidate_and_all_at_once_finds_the_best(script, client):
    script.docs = [
        Doc("a", [Line("Good.", support=0.6)]),
        Doc("b", [Line("Best.", support=1)], relevance=0.7),
    ]
    assert (client.answer("Q").text, script.count("Generate")) == ("Good.", 1)
    answer = client.answer("Q", policy=ALL_AT_ONCE, explain=True)
    # 0.8 + 0.8 + 1.0 + 0.5 * 0.8 against 0.8 + 0.9 + 0.6 + 0.5 * 0.8.
    reasons = [
        entry.decision.reason for entry in answer.trace if entry.decision.kind == trace.DECISION_KIND_KEEP
    ]
    assert (answer.text, reasons) == ("Best.", ["score 2.90 ranks 1 of 2", "score 2.70 ranks 2 of 2"])


def test_all_at_once_writes_a_candidate_for_each_relevant_passage_and_one_for_the_best_together(
    script, client
):
    script.docs = [*(Doc(name) for name in "abcde"), Doc("f", relevance=0)]
    client.answer("Q", policy=Policy(early_stopping=False, max_retries=0))
    written = [
        "".join(p.document_id for p in asked.passages) for name, asked in script.calls if name == "Generate"
    ]
    assert sorted(written) == ["a", "abc", "b", "c", "d", "e"]


def test_a_parallel_generator_gets_its_candidates_all_at_once_by_default(script, client):
    script.parallel = True
    assert not client.answer("Q").policy.early_stopping


def test_the_weights_decide_between_candidates(script, client):
    script.docs = [Doc("a", [Line("Relevant.", support=0.6)]), Doc("b", [Line("Supported.")], relevance=0.5)]
    assert client.answer("Q", policy=Policy(early_stopping=False)).text == "Relevant."
    assert client.answer("Q", policy=Policy(early_stopping=False, support_weight=3)).text == "Supported."


def test_the_joint_candidate_answers_what_no_single_passage_does(script, client):
    script.docs, script.joint = [Doc("a"), Doc("b")], Line("Both.")
    answer = client.answer("Q")
    assert [citation.document_id for citation in answer.segments[0].citations] == ["a", "b"]


def test_an_unsupported_segment_is_rewritten(script, client):
    script.docs, script.revision = [Doc("a", [Line("Wrong.", support=0.01)])], Line("Right.")
    assert client.answer("Q").text == "Right."
    assert [request.rejected for name, request in script.calls if name == "Generate"] == ["", "Wrong."]


def test_an_answer_that_stays_unsupported_is_an_abstention(script, client):
    script.docs, script.revision = [Doc("a", [Line("Wrong.", support=0.01)])], Line("Worse.", support=0)
    answer = client.answer("Q", policy=Policy(max_revisions=2))
    assert answer.abstention.reason == trace.ABSTENTION_REASON_NOT_SUPPORTED
    assert script.count("Generate") == 3


def test_an_unsupported_later_segment_is_dropped(script, client):
    script.docs = [Doc("a", [Line("True."), Line("False.", support=0.01), Line("Never reached.")])]
    answer = client.answer("Q", explain=True)
    assert (answer.text, answer.outcome) == ("True.", trace.OUTCOME_SUPPORTED)
    assert decisions(answer)[-4:] == ["REVISE", "REJECT", "DROP", "FINISH"]


def test_a_weak_segment_is_marked_and_strict_refuses_it(script, client):
    script.docs = [Doc("a", [Line("Sure."), Line("Likely.", support=0.3)])]
    answer = client.answer("Q")
    assert answer.outcome == trace.OUTCOME_PARTIALLY_SUPPORTED
    assert [s.outcome for s in answer.segments] == [
        trace.OUTCOME_SUPPORTED,
        trace.OUTCOME_PARTIALLY_SUPPORTED,
    ]
    assert client.answer("Q", policy="strict").text == "Sure."


def test_a_useless_answer_is_tried_once_more_and_never_judged_for_support(script, client):
    script.docs = [Doc("a", [Line("Useless.", useful=0.1)]), Doc("b", [Line("Useful.")], after_rewrite=True)]
    assert client.answer("Q").text == "Useful."
    assert script.count("JudgeSupport") == 1
    assert (
        client.answer("Q", policy=Policy(max_retries=0)).abstention.reason
        == trace.ABSTENTION_REASON_NOT_USEFUL
    )


def test_nothing_is_released_from_an_answer_that_never_becomes_useful(script, client):
    script.docs = [Doc("a", [Line("Well.", useful=0.1), Line("Hmm.", useful=0.1)])]
    [only] = client.stream_answer("Q")
    assert only.answer.outcome == trace.OUTCOME_ABSTAINED


def test_a_beam_that_starts_second_can_win(script, client):
    script.docs = [
        Doc("a", [Line("A1.", support=1), Line("A2.", support=0.3)]),
        Doc("b", [Line("B1.", support=0.8), Line("B2.", support=1)]),
    ]
    assert client.answer("Q", policy=Policy(early_stopping=False, beam_width=2)).text == "B1. B2."
    assert client.answer("Q", policy=Policy(early_stopping=False, beam_width=1)).text == "A1. A2."


def test_a_finished_path_can_beat_a_longer_one(script, client):
    script.docs = [
        Doc("a", [Line("A1.", support=1), Line("A2.", support=0.3)]),
        Doc("b", [Line("B.", support=0.8)]),
    ]
    assert client.answer("Q", policy=ALL_AT_ONCE).text == "B."


def test_max_segments_allows_exactly_that_many(script, client):
    script.docs = [Doc("a", [Line(f"S{n}.") for n in range(5)])]
    assert client.answer("Q", policy=Policy(max_segments=3)).text == "S0. S1. S2."


def test_continue_keeps_the_passage_and_retrieval_searches_with_the_last_sentence(script, client):
    script.docs = [Doc("a", [Line("One."), Line("Two.")])]
    assert (client.answer("Q").text, script.count("Search")) == ("One. Two.", 1)
    script.continues = False
    client.answer("Q")
    assert [request.queries for name, request in script.calls if name == "Search"][1:] == [["Q"], ["Q One."]]


def test_the_source_is_quoted_only_when_nothing_that_was_written_passes(script, client):
    script.docs = [Doc("a", [Line("Written.", support=0.55)], quote_confidence=0.99)]
    assert (client.answer("Q").text, script.count("Quote")) == ("Written.", 0)
    script.docs[0].lines = [Line("Made up.", support=0)]
    [segment] = client.answer("Q").segments
    assert (segment.text, segment.quoted) == ("The first sentence.", True)
    assert client.answer("Q", policy=Policy(allow_quotes=False)).outcome == trace.OUTCOME_ABSTAINED


def test_a_quote_that_is_no_answer_is_refused(script, client):
    script.docs = [Doc("a", quote_confidence=0.05)]
    assert client.answer("Why?").abstention.reason == trace.ABSTENTION_REASON_NOT_USEFUL


def test_the_best_passage_is_tried_before_the_best_together(script, client):
    script.docs, script.joint = [Doc("a", [Line("Alone.")]), Doc("b")], Line("Together.", support=1)
    assert (client.answer("Q").text, script.count("Generate")) == ("Alone.", 1)


def test_creative_falls_back_on_an_answer_marked_unverified_but_prefers_a_checked_one(script, client):
    script.docs, script.unaided = [Doc("a", relevance=0)], Line("From memory.", sequence=1)
    answer = client.answer("Q", policy="creative")
    assert (answer.text, answer.outcome, answer.retrieved) == ("From memory.", trace.OUTCOME_UNVERIFIED, True)
    script.docs = [Doc("a", [Line("Checked.", support=0.3, sequence=0.1)])]
    assert client.answer("Q", policy="creative").text == "Checked."


def test_closed_choices_are_decided_by_the_sum_of_their_scores(script, client):
    script.docs = [
        Doc("a", [Line("yes", support=1, choice=0)]),
        Doc("b", [Line("no", support=0.6, choice=1)], relevance=0.8),
        Doc("c", [Line("no", support=0.6, choice=1)], relevance=0.7),
    ]
    answer = client.answer("Q", choices=["yes", "no"], policy=Policy(max_candidates=4))
    assert (answer.text, answer.segments[0].citations[0].document_id) == ("no", "b")


def test_plain_rag_uses_three_dense_passages_and_checks_nothing(script, client):
    script.docs, script.joint = [Doc(name) for name in "abcd"], Line("Plain.", support=0)
    answer = client.answer("Q", plain=True)
    assert (answer.text, answer.outcome) == ("Plain.", trace.OUTCOME_UNVERIFIED)
    (_, search), (_, generate) = script.calls
    assert (search.limit, search.mode, len(generate.passages), generate.plain) == (3, 2, 3, True)
