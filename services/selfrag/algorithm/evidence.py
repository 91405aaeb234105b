"""Finds a segment's evidence: decides whether to retrieve, searches, and judges IsRel."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from selfrag.algorithm.actions import JudgeRelevance, JudgeRetrieve, Search
from selfrag.algorithm.policy import RetrievalMode
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.run import Run, comparison
from selfrag.algorithm.scores import continues, relevance_score, retrieve_score
from selfrag.algorithm.steps import DecisionKind, Hit


@dataclass(frozen=True)
class Passage:
    id: str
    reflections: tuple[Reflection, ...] = field(compare=False)

    @property
    def relevance(self) -> float | None:
        return relevance_score(self.reflections)


class Searches:
    """The searches for the segment `after` a candidate. Each returns passages that earlier ones did not."""

    def __init__(
        self,
        run: Run,
        after: str = "",
        *,
        part: int = 0,
        next_retrieve: tuple[Reflection, ...] = (),
        remembered: tuple[str, ...] = (),
    ) -> None:
        """The `remembered` passages are judged beside those of the first search."""
        self._run = run
        self._after = after
        self._next_retrieve = next_retrieve
        self._remembered = remembered
        self._attempts = 0
        self.part = part
        self.found_relevant = False
        self.seen: list[Passage] = []
        """Every passage that was found, best first."""

    def decide_retrieve(self, current: tuple[Passage, ...] = ()) -> DecisionKind:
        """Decide to search, to do without documents, or to continue with the `current` passages."""
        kind, reason = self._retrieve_decision(current)
        self._run.decide(kind, reason)
        return kind

    def search_until_relevant(self) -> tuple[Passage, ...]:
        """Search, and rewrite the query while no passage is relevant."""
        relevant = self.search()
        while not relevant and self.seen and self._attempts <= self._run.policy.max_query_rewrites:
            self._run.decide(DecisionKind.SEARCH_AGAIN, "no passage is relevant, so the query is rewritten")
            relevant = self.search()
        return relevant

    def search(self) -> tuple[Passage, ...]:
        """Search with the next query, and return the new passages that are relevant, best first."""
        passages = self._new_passages()
        relevant = keep_relevant(self._run, passages, self._run.policy.relevance_threshold)
        self.seen = _best_first([*self.seen, *passages, *self._set_aside()])
        self._attempts += 1
        self.found_relevant |= bool(relevant)
        return relevant

    def _retrieve_decision(self, current: tuple[Passage, ...]) -> tuple[DecisionKind, str]:
        policy = self._run.policy
        always = policy.retrieval_mode is RetrievalMode.ALWAYS
        if policy.retrieval_mode is RetrievalMode.NEVER:
            return DecisionKind.NO_RETRIEVAL, "the policy never retrieves"
        if always and not current:
            return DecisionKind.RETRIEVE, "the policy always retrieves"
        if self.part:
            return DecisionKind.RETRIEVE, "a question in parts is answered from documents"
        reflections = self._next_retrieve or self._judge_retrieve(current)
        if current and continues(reflections):
            return DecisionKind.CONTINUE, "Continue leads its group"
        if always:
            return DecisionKind.RETRIEVE, "the policy always retrieves"
        if (score := retrieve_score(reflections)) is None:
            return DecisionKind.RETRIEVE, "Retrieve was not judged"
        reason = comparison("Retrieve", score, policy.retrieve_threshold)
        if score >= policy.retrieve_threshold:
            return DecisionKind.RETRIEVE, reason
        if current and not (policy.allow_unverified or policy.allow_unsupported):
            return DecisionKind.CONTINUE, f"{reason}, and the policy allows no unverified segment"
        if policy.use_critics and not self._after:
            # The first search was prefetched. If it found something relevant, that overrules the judges.
            best = max((passage.relevance or 0 for passage in self._new_passages()), default=0)
            if best and best >= max(policy.overrule_threshold, policy.relevance_threshold):
                return DecisionKind.RETRIEVE, f"{reason}, but the first search found IsRel {best:.3f}"
        return DecisionKind.NO_RETRIEVAL, reason

    def _judge_retrieve(self, current: tuple[Passage, ...]) -> tuple[Reflection, ...]:
        """Either judge can call for a search, so the generator is asked only if the critic does not."""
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
        return Search(limit=limit, after=self._after, attempt=self._attempts, part=self.part)

    def _new_passages(self) -> list[Passage]:
        hits, known = self._new_hits(), {passage.id for passage in self.seen}
        remembered = [passage_id for passage_id in self._remembered if passage_id not in known]
        ids = [*(hit.passage_id for hit in hits if hit.score >= self._least_score()), *remembered]
        return judge_relevance(self._run, ids, self._after, part=self.part)

    def _set_aside(self) -> list[Passage]:
        """The passages that the search put too far behind its best to be worth judging."""
        least = self._least_score()
        behind = [h for h in self._new_hits() if h.score < least and h.passage_id not in self._remembered]
        for hit in behind:
            reason = comparison("search score", hit.score, round(least, 3))
            self._run.decide(DecisionKind.IRRELEVANT, reason, passage=hit.passage_id)
        return [Passage(hit.passage_id, ()) for hit in behind]

    def _new_hits(self) -> list[Hit]:
        [found] = self._run.need(self._search_action())
        known = {passage.id for passage in self.seen}
        return [hit for hit in found.hits if hit.passage_id not in known][: self._run.policy.passages]

    def _least_score(self) -> float:
        # A vote between choices counts every passage.
        share = 0 if self._run.multiple_choice else self._run.policy.min_search_share
        return share * max((hit.score for hit in self._new_hits()), default=0)


def judge_relevance(
    run: Run, ids: Sequence[str], after: str = "", *, hop: int = 0, part: int = 0
) -> list[Passage]:
    """Have IsRel judged, and return the passages best first."""
    if not ids:
        return []
    generator, distinct = not run.policy.use_critics, tuple(dict.fromkeys(ids))
    [step] = run.need(
        JudgeRelevance(passage_ids=distinct, after=after, part=part, hop=hop, generator=generator)
    )
    return _best_first([Passage(hit.passage_id, hit.reflections) for hit in step.hits])


def keep_relevant(run: Run, passages: Sequence[Passage], threshold: float) -> tuple[Passage, ...]:
    relevant = []
    for passage in passages:
        score = passage.relevance
        reason = "IsRel was not judged" if score is None else comparison("IsRel", score, threshold)
        if score is None or score >= threshold:
            run.decide(DecisionKind.RELEVANT, reason, passage=passage.id)
            relevant.append(passage)
        else:
            run.decide(DecisionKind.IRRELEVANT, reason, passage=passage.id)
    return tuple(relevant)


def _best_first(passages: list[Passage]) -> list[Passage]:
    """Order by IsRel. Ties, and passages that nobody judged, keep the search's order."""
    return sorted(passages, key=lambda passage: -(passage.relevance or 0))
