"""Multi-hop search: when the passages give no answer, the next query is formed from the best of them."""

from collections.abc import Iterator

from selfrag.algorithm.actions import Search
from selfrag.algorithm.evidence import Passage, judge_relevance, keep_relevant
from selfrag.algorithm.run import Run
from selfrag.algorithm.scores import CLEARLY_RELEVANT
from selfrag.algorithm.steps import DecisionKind


def hop_rounds(run: Run, relevant: tuple[Passage, ...], part: int) -> Iterator[tuple[Passage, ...]]:
    """After each hop, yield the passages to read together: the chain so far, and the best new ones."""
    policy, chain = run.policy, relevant[:1]
    # A hop starts from a passage that is about the question, even if it does not answer it.
    if not chain or (chain[0].relevance or 0) < CLEARLY_RELEVANT or policy.joint_passages < 2:
        return
    for _ in range(policy.max_hops):
        if not (found := _hop(run, chain, part)):
            return
        yield (*chain, *found)[: max(policy.joint_passages, len(chain) + 1)]
        chain += found[:1]


def _hop(run: Run, chain: tuple[Passage, ...], part: int) -> tuple[Passage, ...]:
    run.decide(DecisionKind.HOP, "the evidence is not enough, so the next query is formed from it")
    limit, ids = run.policy.passages, tuple(passage.id for passage in chain)
    [step] = run.need(Search(limit=limit + len(ids), passage_ids=ids, hop=len(ids), part=part))
    new = [hit.passage_id for hit in step.hits if hit.passage_id not in ids][:limit]
    passages = judge_relevance(run, new, hop=len(ids), part=part)
    return keep_relevant(run, passages, run.policy.relevance_threshold)
