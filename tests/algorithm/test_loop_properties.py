"""What holds for every policy, whatever the models say."""

import random
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.algorithm.actions import ActionKind, CandidateKind, Recall
from selfrag.algorithm.codec import encode
from selfrag.algorithm.loop import select
from selfrag.algorithm.policy import Policy, RetrievalMode, Strategy
from selfrag.algorithm.reflections import Source, reflect
from selfrag.algorithm.scores import support_score
from selfrag.algorithm.steps import Candidate, Hit, MemoryKind, Outcome, Recalled, Step
from selfrag.algorithm.tokens import TOKENS, Group
from selfrag.v1 import trace_pb2

GROUPS = {
    ActionKind.RETRIEVE: Group.RETRIEVE,
    ActionKind.UTILITY: Group.IS_USE,
}
shares = st.sampled_from([0, 0.2, 0.5, 0.8])
policies = st.builds(
    Policy,
    retrieval_mode=st.sampled_from(RetrievalMode),
    retrieve_threshold=shares,
    relevance_threshold=shares,
    min_support=shares,
    support_threshold=shares,
    min_utility=st.sampled_from([-1, -0.4, 0.4]),
    passages=st.integers(1, 3),
    beam_width=st.integers(1, 3),
    max_segments=st.integers(1, 3),
    max_query_rewrites=st.integers(0, 2),
    max_revisions=st.integers(0, 2),
    max_retries=st.integers(0, 2),
    early_stopping=st.booleans(),
    allow_unverified=st.booleans(),
    allow_inferred=st.booleans(),
    max_hops=st.integers(0, 3),
    memories=st.integers(0, 2),
    extractive=st.booleans(),
    min_confidence=shares,
    sure_confidence=shares,
    fact_threshold=shares,
)


def perform(action, number, rng):
    def judged(group):
        masses = {token: rng.random() ** 3 for token in TOKENS[group]}
        return (reflect(group, Source.CRITIC, "random", masses),) if rng.random() > 0.1 else ()

    if action.kind is ActionKind.SEARCH:
        return Step(
            action, hits=tuple(Hit(f"p{n}") for n in rng.sample(range(9), rng.randint(0, action.limit)))
        )
    if action.kind is ActionKind.RELEVANCE:
        return Step(action, hits=tuple(Hit(key, judged(Group.IS_REL)) for key in action.passage_ids))
    if action.kind is ActionKind.CLASSIFY:
        return Step(action, judged(Group.FORM), part_count=0 if action.part else rng.choice([0, 2]))
    if action.kind is ActionKind.CONFIDENCE:
        return Step(action, confidence=rng.random())
    if action.kind is ActionKind.GENERATE:
        final = rng.random() < 0.5 or action.candidate_kind is CandidateKind.STATEMENT
        passage_ids = () if action.candidate_kind is CandidateKind.REPLY else action.passage_ids
        candidate = Candidate(f"c{number}", rng.random(), final, rng.randrange(3), 0, passage_ids)
        if action.candidate_kind in (CandidateKind.RATIONALE, CandidateKind.QUOTE):
            sentences = tuple(Candidate(f"s{number}.{at}") for at in range(rng.randint(1, 3)))
            return Step(action, candidate=candidate, sentences=sentences)
        if action.candidate_kind in (CandidateKind.VERDICT, CandidateKind.OMISSION):
            return Step(action, candidate=candidate)
        sure = reflect(Group.IS_USE, Source.PROMPTED, "random", {TOKENS[Group.IS_USE][-1]: 1})
        return Step(
            action, (sure,) * (rng.random() < 0.5), candidate=candidate if rng.random() > 0.15 else None
        )
    if action.kind is ActionKind.SUPPORT:
        premises = tuple(Hit(f"p{n}") for n in range(rng.randint(1, 2)))
        return Step(
            action,
            judged(Group.IS_SUP) + judged(Group.IS_CONSISTENT),
            premises,
            signals={"cited_coverage": rng.random()},
        )
    return Step(action, judged(GROUPS[action.kind]))


def play(policy, seed, **asked):
    rng = random.Random(seed)
    memories = (Recalled(MemoryKind.STATEMENT, ("told",)), Recalled(MemoryKind.ANSWER, ("p1",)))
    steps = [Step(Recall(), hits=(Hit("p0"),), memories=memories)] * (rng.random() < 0.5)
    selections = [select(policy, steps, **asked)]
    while selections[-1].verdict is None:
        assert selections[-1].actions
        assert len(steps) < 500
        for action in selections[-1].actions:
            steps.append(perform(action, len(steps), rng))
        selections.append(select(policy, steps, **asked))
    return steps, selections


@settings(max_examples=1000)
@given(policies, st.integers(), st.booleans(), st.sampled_from([None, None, Strategy.INSTRUCT_RAG]))
def test_the_loop_ends_and_keeps_its_promises(policy, seed, multiple_choice, strategy):
    steps, selections = play(policy, seed, multiple_choice=multiple_choice, strategy=strategy)
    last = selections[-1]

    assert len({step.action for step in steps}) == len(steps)
    for earlier in selections:
        assert last.decisions[: len(earlier.decisions)] == earlier.decisions
        assert last.released[: len(earlier.released)] == earlier.released
    assert (last.verdict.outcome is Outcome.ABSTAINED) == (not last.released)
    assert len(last.released) <= policy.max_segments
    assert select(policy, reversed(steps), multiple_choice=multiple_choice, strategy=strategy) == last

    assert len({release.candidate_id for release in last.released}) == len(last.released)
    if last.verdict.unanswered:
        assert last.verdict.confidence == 0
    elif last.verdict.confidence is not None:
        assert last.verdict.confidence >= policy.min_confidence

    written = {
        one.id: encode(trace_pb2.Action, s.action)
        for s in steps
        if s.candidate
        for one in (s.candidate, *s.sentences)
    }
    parts = [written[release.candidate_id].part for release in last.released]
    assert parts == sorted(parts)
    judged = {s.action.candidate_id: s.reflections for s in steps if s.action.kind is ActionKind.SUPPORT}
    tip = ""
    for release in last.released:
        action, support = written[release.candidate_id], support_score(judged.get(release.candidate_id, ()))
        assert (
            action.after == tip
            or (policy.extractive and not action.after)
            or action.candidate_kind == trace_pb2.CANDIDATE_KIND_QUOTE
        )
        tip = release.candidate_id
        if action.candidate_kind == trace_pb2.CANDIDATE_KIND_STATEMENT:
            assert release.outcome is Outcome.UNVERIFIED
        elif release.outcome is Outcome.INFERRED:
            assert policy.allow_inferred
            assert action.passage_ids
            assert last.verdict.outcome is Outcome.PARTIALLY_SUPPORTED
        elif action.candidate_kind != trace_pb2.CANDIDATE_KIND_QUOTE:
            assert (release.outcome is Outcome.UNVERIFIED) == (support is None)
            assert support is None or support >= policy.min_support
            assert release.outcome is not Outcome.SUPPORTED or support >= policy.support_threshold
    if last.verdict.outcome is Outcome.SUPPORTED:
        assert {release.outcome for release in last.released} == {Outcome.SUPPORTED}


@settings(max_examples=300)
@given(policies, st.integers())
def test_a_draft_releases_nothing_unsupported_and_takes_nothing_back(policy, seed):
    policy = replace(policy, draft=True, extractive=False)
    steps, selections = play(policy, seed)
    last = selections[-1]
    assert all(last.released[: len(earlier.released)] == earlier.released for earlier in selections)
    assert (last.verdict.outcome is Outcome.ABSTAINED) == (not last.released)
    judged = {s.action.candidate_id: s.reflections for s in steps if s.action.kind is ActionKind.SUPPORT}
    supports = [support_score(judged.get(release.candidate_id, ())) for release in last.released]
    assert all(support is None or support >= policy.min_support for support in supports)
