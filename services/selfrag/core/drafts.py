"""Draft once, and branch on failure: a capable generator writes the whole answer, and only a failed sentence
costs another call.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from selfrag.core import constraints
from selfrag.core.beam import release
from selfrag.core.evidence import Passage
from selfrag.core.paths import Path, Segment
from selfrag.core.run import Run
from selfrag.core.scores import Scores, support_score
from selfrag.core.steps import Action, ActionKind, Candidate, CandidateKind, DecisionKind, SentenceRole


@dataclass(frozen=True)
class Draft:
    answer: Path | None
    """None if no sentence that asserts something survived."""
    refused: bool = False
    """The generator said that the passages hold no answer."""


def draft(run: Run, passages: tuple[Passage, ...]) -> Draft:
    """Check each sentence as it arrives. Without passages nothing is checked."""
    segments: list[Segment] = []
    answered = False
    sentences = _sentences(run, passages)
    for sentence in sentences:
        over = sentence.cut_short or len(segments) >= run.policy.max_segments
        segment = (
            _left_out(run, sentence, "the answer is too long") if over else _check(run, sentence, passages)
        )
        if segment.role is SentenceRole.REFUSAL and not answered:
            run.decide(DecisionKind.REJECT, "the model says that it has no answer", candidate=sentence.id)
            list(sentences)  # The draft's cost comes with its end.
            return Draft(None, refused=True)
        segments.append(segment)
        answered |= segment.role is SentenceRole.CLAIM and segment.kind is not CandidateKind.OMISSION
        # Released text is final, so a heading or a lead-in waits until no abstention can follow.
        if answered:
            release(run, Path(tuple(segments)))
        if len(segments) > run.policy.max_segments:
            break
    return Draft(Path(tuple(segments), finished=True) if answered else None)


def _sentences(run: Run, passages: tuple[Passage, ...]) -> Iterator[Candidate]:
    after = ""
    while sentence := _write(run, CandidateKind.DRAFT, passages, after=after):
        yield sentence
        after = sentence.id


def _check(run: Run, sentence: Candidate, passages: tuple[Passage, ...]) -> Segment:
    """Return the sentence, or else its repair, its source's words, or the mark that it was left out."""
    if not passages:
        return Segment(sentence, CandidateKind.DRAFT, (), Scores())
    if kept := _judge(run, sentence, CandidateKind.DRAFT, passages):
        return kept
    if run.policy.max_revisions:
        run.decide(DecisionKind.REVISE, "it is unsupported", candidate=sentence.id)
        repair = _write(run, CandidateKind.REPAIR, passages, source=sentence.id)
        kept = _judge(run, repair, CandidateKind.REPAIR, passages) if repair else None
        if kept and kept.role is SentenceRole.CLAIM:
            return kept
    if run.policy.allow_quotes and (
        source := _write(run, CandidateKind.SOURCE, passages, source=sentence.id)
    ):
        run.decide(DecisionKind.ACCEPT, f"it is the source of {sentence.id}", candidate=source.id)
        return Segment(source, CandidateKind.SOURCE, passages, Scores())
    return _left_out(run, sentence, "nothing supported can stand for it")


def _judge(
    run: Run, sentence: Candidate, kind: CandidateKind, passages: tuple[Passage, ...]
) -> Segment | None:
    [judged] = run.need(Action(ActionKind.SUPPORT, candidate_id=sentence.id))
    scores = Scores(support=support_score(judged.reflections))
    segment = Segment(sentence, kind, passages, scores, role=judged.role or SentenceRole.CLAIM)
    if fault := constraints.unsupported(segment, run.policy):
        run.decide(DecisionKind.REJECT, fault, candidate=sentence.id)
        return None
    run.decide(DecisionKind.ACCEPT, str(scores) or "it asserts nothing", candidate=sentence.id)
    return segment


def _left_out(run: Run, sentence: Candidate, reason: str) -> Segment:
    run.decide(DecisionKind.DROP, reason, candidate=sentence.id)
    mark = _write(run, CandidateKind.OMISSION, (), source=sentence.id)
    assert mark, "the gateway always has the mark"
    return Segment(mark, CandidateKind.OMISSION, (), Scores())


def _write(
    run: Run, kind: CandidateKind, passages: tuple[Passage, ...], *, after: str = "", source: str = ""
) -> Candidate | None:
    ids = tuple(passage.id for passage in passages)
    action = Action(ActionKind.GENERATE, after, passage_ids=ids, candidate_kind=kind, candidate_id=source)
    return run.need(action)[0].candidate
