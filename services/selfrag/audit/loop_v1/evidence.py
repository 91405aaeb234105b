"""Finding a segment's evidence: Retrieve, search, IsRel, and searching again."""

from collections.abc import Sequence

from selfrag.algorithm.actions import JudgeRelevance, JudgeRetrieve, Search
from selfrag.algorithm.evidence import Passage
from selfrag.algorithm.policy import RetrievalMode
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.run import Run, comparison
from selfrag.algorithm.scores import continues, retrieve_score
from selfrag.algorithm.steps import DecisionKind

# With early stopping, a passage is skipped if its IsRel is below this share of the best one's.
_MIN_SHARE_OF_BEST = 0.1


class Searches:
    """The searches for one segment. Each one brings passages that the earlier ones did not."""

    def __init__(
        self,
        run: Run,
        after: str,
        next_retrieve: tuple[Reflection, ...] = (),
        remembered: tuple[str, ...] = (),
    ) -> None:
        """The `remembered` passages are judged beside those of the first search."""
        self._run = run
        self._after = after
        self._next_retrieve = next_retrieve
        self._remembered = remembered
        self._attempts = 0
        self.continued = False
        self.seen: list[Passage] = []
        """Best first."""

    def evidence(self, current: tuple[Passage, ...] = ()) -> tuple[Passage, ...] | None:
        """Return the relevant passages, best first, or None for a segment without retrieval."""
        kind, reason = self._retrieve_decision(current)
        self._run.decide(kind, reason)
        if kind is DecisionKind.NO_RETRIEVAL:
            return None
        if kind is DecisionKind.CONTINUE:
            self.continued = True
            return current
        relevant = self.search()
        while not relevant and self.seen and self._attempts <= self._run.policy.max_query_rewrites:
            self._run.decide(DecisionKind.SEARCH_AGAIN, "no passage is relevant, so the query is rewritten")
            relevant = self.search()
        return relevant

    def search(self) -> tuple[Passage, ...]:
        """Search with the next query, and return the new passages that are relevant and worth a try."""
        passages = self._new_passages()
        relevant = keep_relevant(self._run, passages, self._run.policy.relevance_threshold)
        self._attempts += 1
        self.seen = _best_first([*self.seen, *passages])
        if self._run.policy.early_stopping and relevant:
            minimum = _MIN_SHARE_OF_BEST * (self.seen[0].relevance or 0)
            relevant = tuple(passage for passage in relevant if (passage.relevance or 0) >= minimum)
        return relevant

    def hop(self, found: tuple[Passage, ...]) -> tuple[Passage, ...]:
        """Search with a query formed from the passages `found`, and return others that are relevant to it."""
        limit, ids = self._run.policy.passages, tuple(passage.id for passage in found)
        [step] = self._run.need(Search(limit=limit + len(ids), passage_ids=ids, hop=len(ids)))
        new = [hit.passage_id for hit in step.hits if hit.passage_id not in ids][:limit]
        passages = judge_relevance(self._run, new, hop=len(ids))
        return keep_relevant(self._run, passages, self._run.policy.relevance_threshold)

    def _retrieve_decision(self, current: tuple[Passage, ...]) -> tuple[DecisionKind, str]:
        policy = self._run.policy
        always = policy.retrieval_mode is RetrievalMode.ALWAYS
        if policy.retrieval_mode is RetrievalMode.NEVER:
            return DecisionKind.NO_RETRIEVAL, "the policy never retrieves"
        if always and not current:
            return DecisionKind.RETRIEVE, "the policy always retrieves"

        reflections = self._judge_retrieve(current)
        if current and continues(reflections):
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
        if current and not (policy.allow_unverified or policy.allow_unsupported):
            return DecisionKind.CONTINUE, f"{reason}, and the policy allows no unverified segment"
        if policy.use_critics and not self._after:
            # The first search was prefetched. If it found something relevant, that overrules the judges.
            best = max((passage.relevance or 0 for passage in self._new_passages()), default=0)
            if best and best >= policy.relevance_threshold:
                return DecisionKind.RETRIEVE, f"{reason}, but the first search found IsRel {best:.3f}"
        return DecisionKind.NO_RETRIEVAL, reason

    def _judge_retrieve(self, current: tuple[Passage, ...]) -> tuple[Reflection, ...]:
        """Either judge can call for a search, so the generator is asked only if the critic does not."""
        if self._next_retrieve:
            return self._next_retrieve
        reflections: tuple[Reflection, ...] = ()
        first_search = [] if self._after else [self._search_action()]
        if self._run.policy.use_critics and not self._after:
            [step] = self._run.need(JudgeRetrieve(critic=True), prefetch=first_search)
            reflections = step.reflections
            if (retrieve_score(reflections) or 0) >= self._run.policy.retrieve_threshold:
                return reflections
        ids = tuple(passage.id for passage in current)
        [step] = self._run.need(JudgeRetrieve(after=self._after, passage_ids=ids), prefetch=first_search)
        return reflections + step.reflections

    def _search_action(self) -> Search:
        # A later query asks for more, since its best hits may be the ones already seen.
        limit = self._run.policy.passages * (self._attempts + 1)
        return Search(after=self._after, attempt=self._attempts, limit=limit)

    def _new_passages(self) -> list[Passage]:
        [found] = self._run.need(self._search_action())
        known = {passage.id for passage in self.seen}
        new = [hit.passage_id for hit in found.hits if hit.passage_id not in known]
        remembered = [passage_id for passage_id in self._remembered if passage_id not in known]
        return judge_relevance(self._run, [*new[: self._run.policy.passages], *remembered], self._after)


def judge_relevance(run: Run, ids: Sequence[str], after: str = "", *, hop: int = 0) -> list[Passage]:
    """Have IsRel judged, and return the passages best first."""
    if not ids:
        return []
    generator, distinct = not run.policy.use_critics, tuple(dict.fromkeys(ids))
    [judged] = run.need(JudgeRelevance(after=after, passage_ids=distinct, generator=generator, hop=hop))
    return _best_first([Passage(hit.passage_id, hit.reflections) for hit in judged.hits])


def keep_relevant(run: Run, passages: Sequence[Passage], threshold: float) -> tuple[Passage, ...]:
    relevant = []
    for passage in passages:
        score = passage.relevance
        keep = score is None or score >= threshold
        reason = "IsRel was not judged" if score is None else comparison("IsRel", score, threshold)
        run.decide(DecisionKind.RELEVANT if keep else DecisionKind.IRRELEVANT, reason, passage=passage.id)
        if keep:
            relevant.append(passage)
    return tuple(relevant)


def _best_first(passages: list[Passage]) -> list[Passage]:
    """Order by IsRel. Ties, and passages that nobody judged, keep the search's order."""
    return sorted(passages, key=lambda passage: -(passage.relevance or 0))
