"""Version 1 of the loop shares code with the loop in service, and must not change when that does.

If the digest differs, do not record a new one. Copy the old form of what changed into audit/loop_v1.
"""

import hashlib
import random

from selfrag.algorithm.actions import ActionKind, CandidateKind, Recall
from selfrag.algorithm.codec import encode
from selfrag.algorithm.policy import Policy, RetrievalMode, Strategy
from selfrag.algorithm.reflections import Source, reflect
from selfrag.algorithm.steps import Candidate, DecisionKind, Hit, MemoryKind, Outcome, Recalled, Step
from selfrag.algorithm.tokens import TOKENS, Group
from selfrag.audit.loop_v1.loop import select
from selfrag.v1.selection_pb2 import SelectResponse

DIGEST = "a0663c0bbdbc7d4f494a83a4e46c9de5bde197e8dbd5a6149b286f0548a8d70a"
REQUESTS = 3000
SHARES, MOSTLY, SELDOM = (0, 0.002, 0.2, 0.5, 0.8), (True, True, True, False), (False, False, False, True)
POLICY_VALUES = {
    "retrieval_mode": (RetrievalMode.NEVER, RetrievalMode.ALWAYS, *[RetrievalMode.ADAPTIVE] * 4),
    "min_utility": (-1, -0.4, 0.4),
    **dict.fromkeys(["retrieve_threshold", "relevance_threshold", "min_conviction"], SHARES),
    **dict.fromkeys(["min_support", "support_threshold"], SHARES),
    **dict.fromkeys(["passages", "joint_passages", "max_candidates"], (1, 2, 3)),
    **dict.fromkeys(["beam_width", "max_segments"], (1, 2, 3)),
    **dict.fromkeys(["max_query_rewrites", "max_revisions", "max_retries", "max_hops"], (0, 1, 2)),
    "memories": (0, 1, 2),
    **dict.fromkeys(["early_stopping", "use_critics", "allow_quotes", "allow_inferred"], MOSTLY),
    **dict.fromkeys(["allow_unverified", "allow_unsupported", "absent_scores_zero"], SELDOM),
    # Version 1 had none of these, and must ignore them.
    **dict.fromkeys(["min_confidence", "sure_confidence", "overrule_threshold"], SHARES),
    **dict.fromkeys(["extractive", "draft"], SELDOM),
}
GROUPS = {
    ActionKind.RETRIEVE: Group.RETRIEVE,
    ActionKind.UTILITY: Group.IS_USE,
    ActionKind.CLASSIFY: Group.IS_OPEN,
}


def perform(action, number, rng):
    def judged(group, source=Source.CRITIC, missing=0.1):
        masses = {token: rng.random() ** 3 for token in TOKENS[group]}
        return (reflect(group, source, "random", masses),) if rng.random() > missing else ()

    if action.kind is ActionKind.SEARCH:
        found = rng.sample(range(15), rng.randint(0, action.limit))
        return Step(action, hits=tuple(Hit(f"p{n}") for n in found))
    if action.kind is ActionKind.RELEVANCE:
        return Step(action, hits=tuple(Hit(key, judged(Group.IS_REL)) for key in action.passage_ids))
    if action.kind is ActionKind.SUPPORT:
        premises = tuple(Hit(f"p{n}") for n in range(rng.randint(0, 3)))
        return Step(action, judged(Group.IS_SUP) + judged(Group.IS_CONSISTENT), premises)
    if action.kind is not ActionKind.GENERATE:
        return Step(action, judged(GROUPS[action.kind]))
    candidate = Candidate(
        f"c{number}",
        sequence=rng.random() ** 0.3,
        final=rng.random() < 0.5,
        choice=rng.choice([None, None, 0, 1]),
        fragment_words=rng.choice([0, 2, 8]),
    )
    own = (reflect(Group.IS_USE, Source.PROMPTED, "random", {rng.choice(TOKENS[Group.IS_USE][2:]): 1}),)
    own *= rng.random() < 0.7
    for group in (Group.RETRIEVE, Group.IS_REL, Group.IS_SUP):
        own += judged(group, Source.PROMPTED, missing=0.7)
    count = 2 if action.candidate_kind is CandidateKind.RATIONALE else 0
    sentences = tuple(Candidate(f"s{number}.{at}") for at in range(count))
    return Step(action, own, candidate=candidate if rng.random() > 0.1 else None, sentences=sentences)


def play(seed):
    """Yield each selection of one request, under a random policy and with random results."""
    rng = random.Random(seed)
    policy = Policy(**{name: rng.choice(values) for name, values in POLICY_VALUES.items()})
    multiple_choice = rng.choice(SELDOM)
    strategy = rng.choice([Strategy.PLAIN, Strategy.INSTRUCT_RAG, *[None] * 8])
    memories = (Recalled(MemoryKind.STATEMENT, ("told",)), Recalled(MemoryKind.ANSWER, ("p1",)))
    steps = [Step(Recall(), hits=(Hit("p0"),), memories=memories)] if rng.random() < 0.5 else []
    while True:
        selection = select(policy, steps, multiple_choice=multiple_choice, strategy=strategy)
        yield selection
        if selection.verdict:
            return
        for action in selection.actions:
            steps.append(perform(action, len(steps), rng))


def test_the_first_loop_decides_as_it_did_when_it_was_frozen():
    digest, reached = hashlib.sha256(), set()
    for seed in range(REQUESTS):
        for selection in play(seed):
            reached |= {getattr(action, "candidate_kind", None) for action in selection.actions}
            message = encode(SelectResponse, selection)
            for release in (*message.released, *message.verdict.rationale):
                release.support = round(release.support, 6)  # The last digits depend on the platform.
            digest.update(message.SerializeToString(deterministic=True))
        reached |= {decision.kind for decision in selection.decisions}
        reached |= {release.outcome for release in selection.released}

    added_later = {DecisionKind.FORM, DecisionKind.CONFLICT}
    assert reached >= {*DecisionKind, Outcome.INFERRED, CandidateKind.CONTEXT} - added_later
    assert digest.hexdigest() == DIGEST
