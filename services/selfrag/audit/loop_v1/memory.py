"""What a conversation offers the loop. An earlier answer's own text is never evidence."""

from selfrag.algorithm.actions import CandidateKind, JudgeRetrieve, Recall
from selfrag.algorithm.evidence import Passage
from selfrag.algorithm.policy import RetrievalMode
from selfrag.algorithm.run import Run
from selfrag.algorithm.scores import CLEARLY_RELEVANT, continues
from selfrag.algorithm.steps import DecisionKind, MemoryKind
from selfrag.audit.loop_v1.evidence import judge_relevance, keep_relevant
from selfrag.audit.loop_v1.plans import Plan


class Memories:
    def __init__(self, run: Run) -> None:
        self._run = run
        recalled = run.if_taken(Recall())
        self._last_cited = [hit.passage_id for hit in recalled.hits]
        self._statements: list[str] = []
        self.sources: list[str] = []
        """The current passages that remembered answers cited."""
        for memory in recalled.memories[: run.policy.memories]:
            found = self._statements if memory.kind is MemoryKind.STATEMENT else self.sources
            found.extend(memory.passage_ids)

    def last_cited(self) -> tuple[Passage, ...]:
        """The last answer's evidence, if it seems to answer this question too."""
        if self._run.policy.retrieval_mode is not RetrievalMode.ADAPTIVE:
            return ()
        if not (relevant := self._relevant(self._last_cited)):
            return ()
        [step] = self._run.need(JudgeRetrieve(passage_ids=tuple(passage.id for passage in relevant)))
        if not continues(step.reflections):
            return ()
        self._run.decide(DecisionKind.CONTINUE, "Continue leads its group for the last answer's evidence")
        return relevant

    def statements(self) -> list[Plan]:
        """Candidates from what the user told us, unless the policy answers from documents alone."""
        if self._run.policy.retrieval_mode is RetrievalMode.ALWAYS:
            return []
        if relevant := self._relevant(self._statements):
            self._run.decide(DecisionKind.RECALL, "no document gave an answer, and the user may have")
        return [Plan(CandidateKind.STATEMENT, (statement,)) for statement in relevant]

    def _relevant(self, ids: list[str]) -> tuple[Passage, ...]:
        # No search has ranked these passages, so the policy's threshold is not enough for them.
        threshold = max(CLEARLY_RELEVANT, self._run.policy.relevance_threshold)
        return keep_relevant(self._run, judge_relevance(self._run, ids), threshold)
