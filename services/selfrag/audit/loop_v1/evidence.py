"""Finding a segment's evidence: Retrieve, search, IsRel, and searching again."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from selfrag.algorithm.actions import JudgeRelevance, JudgeRetrieve, Search
from selfrag.algorithm.policy import RetrievalMode
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.run import Run, comparison
from selfrag.algorithm.scores import continues, relevance_score, retrieve_score
from selfrag.algorithm.steps import DecisionKind

# With early stopping, a passage is not worth its time at under this share of the best one's IsRel.
_TRAILING = 0.1


@dataclass(frozen=True)
class Passage:
    id: str
    reflections: tuple[Reflection, ...] = field(compare=False)

    @property
    def relevance(self) -> float | None:
        return relevance_score(self.reflections)


class Searches:
    """The searches for one segment. Each one brings passages that the earlier ones did not."""

    def __init__(
        self, run: Run, after: str, outlook: tuple[Reflection, ...] = (), remembered: tuple[str, ...] = ()
    ) -> None:
        """The `remembered` passages are judged beside those of the first search."""
        self._run = run
        self._after = after
        self._outlook = outlook
        self._remembered = remembered
        self._attempts = 0
        self.continued = False
        self.seen: list[Passage] = []
        """Best first."""

    def evidence(self, in_hand: tuple[Passage, ...] = ()) -> tuple[Passage, ...] | None:
        """Return the relevant passages, best first, or None for a segment without retrieval."""
        kind, reason = self._retrieve(in_hand)
        self._run.decide(kind, reason)
        if kind is DecisionKind.NO_RETRIEVAL:
            return None
        if kind is DecisionKind.CONTINUE:
            self.continued = True
            return in_hand
        relevant = self.search()
        while not relevant and self.seen and self._attempts <= self._run.policy.max_query_rewrites:
            self._run.decide(DecisionKind.SEARCH_AGAIN, "no passage is relevant, so the query is rewritten")
            relevant = self.search()
        return relevant

    def search(self) -> tuple[Passage, ...]:
        """Search with the next query, and return the new passages that are relevant and worth a try."""
        passages = self._judged()
        relevant = keep_relevant(self._run, passages, self._run.policy.relevance_threshold)
        self._attempts += 1
        self.seen = best_first([*self.seen, *passages])
        if self._run.policy.early_stopping and relevant:
            least = _TRAILING * (self.seen[0].relevance or 0)
            relevant = tuple(passage for passage in relevant if (passage.relevance or 0) >= least)
        return relevant

    def hop(self, found: tuple[Passage, ...]) -> tuple[Passage, ...]:
        """Search with a query formed from the passages `found`, and return others that are relevant to it."""
        limit, ids = self._run.policy.passages, tuple(passage.id for passage in found)
        [step] = self._run.need(Search(limit=limit + len(ids), passage_ids=ids, hop=len(ids)))
        new = [hit.passage_id for hit in step.hits if hit.passage_id not in ids][:limit]
        passages = judge(self._run, new, hop=len(ids))
        return keep_relevant(self._run, passages, self._run.policy.relevance_threshold)

    def _retrieve(self, in_hand: tuple[Passage, ...]) -> tuple[DecisionKind, str]:
        policy = self._run.policy
        always = policy.retrieval_mode is RetrievalMode.ALWAYS
        if policy.retrieval_mode is RetrievalMode.NEVER:
            return DecisionKind.NO_RETRIEVAL, "the policy never retrieves"
        if always and not in_hand:
            return DecisionKind.RETRIEVE, "the policy always retrieves"

        reflections = self._reflect(in_hand)
        if in_hand and continues(reflections):
            return DecisionKind.CONTINUE, "Continue leads its group"
        score = retrieve_score(reflections)
        if always or score is None:
            return (
                DecisionKind.RETRIEVE,
                "the policy always retrieves" if always else "Retrieve was not judged",
            )
        reason = comparison("Retrieve", score, policy.retrieve_threshold)
        if score >= policy.retrieve_threshold:
            return DecisionKind.RETRIEVE, reason
        if in_hand and not (policy.allow_unverified or policy.allow_unsupported):
            return DecisionKind.CONTINUE, f"{reason}, and the policy allows no unverified segment"
        if policy.use_critics and not self._after:
            # The first search has already run, and a missed one costs more than a needless one.
            best = max((passage.relevance or 0 for passage in self._judged()), default=0)
            if best and best >= policy.relevance_threshold:
                return DecisionKind.RETRIEVE, f"{reason}, but the first search found IsRel {best:.3f}"
        return DecisionKind.NO_RETRIEVAL, reason

    def _reflect(self, in_hand: tuple[Passage, ...]) -> tuple[Reflection, ...]:
        """Either judge can call for a search, so the dearer one is asked only if the critic does not."""
        if self._outlook:
            return self._outlook
        reflections: tuple[Reflection, ...] = ()
        first_search = [] if self._after else [self._search_action()]
        if self._run.policy.use_critics and not self._after:
            [step] = self._run.need(JudgeRetrieve(critic=True), prefetch=first_search)
            reflections = step.reflections
            if (retrieve_score(reflections) or 0) >= self._run.policy.retrieve_threshold:
                return reflections
        ids = tuple(passage.id for passage in in_hand)
        [step] = self._run.need(JudgeRetrieve(after=self._after, passage_ids=ids), prefetch=first_search)
        return reflections + step.reflections

    def _search_action(self) -> Search:
        # A later query asks for more, since its best hits may be the ones already seen.
        limit = self._run.policy.passages * (self._attempts + 1)
        return Search(after=self._after, attempt=self._attempts, limit=limit)

    def _judged(self) -> list[Passage]:
        [found] = self._run.need(self._search_action())
        known = {passage.id for passage in self.seen}
        new = [hit.passage_id for hit in found.hits if hit.passage_id not in known]
        remembered = [each for each in self._remembered if each not in known]
        return judge(self._run, [*new[: self._run.policy.passages], *remembered], self._after)


def judge(run: Run, ids: Sequence[str], after: str = "", *, hop: int = 0) -> list[Passage]:
    """Have IsRel judged, and return the passages best first."""
    if not ids:
        return []
    own, distinct = not run.policy.use_critics, tuple(dict.fromkeys(ids))
    [judged] = run.need(JudgeRelevance(after=after, passage_ids=distinct, generator=own, hop=hop))
    return best_first([Passage(hit.passage_id, hit.reflections) for hit in judged.hits])


def keep_relevant(run: Run, passages: Sequence[Passage], threshold: float) -> tuple[Passage, ...]:
    relevant = []
    for passage in passages:
        score = passage.relevance
        keep = score is None or score >= threshold
        reason = "IsRel was not judged" if score is None else comparison("IsRel", score, threshold)
        run.decide(DecisionKind.RELEVANT if keep else DecisionKind.IRRELEVANT, reason, passage=passage.id)
        relevant += [passage] * keep
    return tuple(relevant)


def best_first(passages: list[Passage]) -> list[Passage]:
    """Order by IsRel. Ties, and passages that nobody judged, keep the search's order."""
    return sorted(passages, key=lambda passage: -(passage.relevance or 0))
