"""Drafts: a capable generator writes the whole answer once, and only a failed sentence costs another call."""

from collections.abc import Iterator
from dataclasses import dataclass

from selfrag.algorithm.actions import CandidateKind, Generate, JudgeSupport
from selfrag.algorithm.beam import release
from selfrag.algorithm.constraints import check_support
from selfrag.algorithm.evidence import Passage
from selfrag.algorithm.hypotheses import Hypothesis, Segment
from selfrag.algorithm.run import Run
from selfrag.algorithm.scores import Scores, support_score
from selfrag.algorithm.steps import Candidate, DecisionKind, SentenceRole

# The source's own words replace a failed sentence only if they hold this share of that sentence's words.
_MIN_SOURCE_COVERAGE = 0.6


@dataclass(frozen=True)
class Draft:
    answer: Hypothesis | None
    """None if no sentence that asserts something survived."""
    refused: bool = False
    """The generator said that the passages hold no answer."""


def draft(run: Run, passages: tuple[Passage, ...]) -> Draft:
    """Check each sentence as it arrives. Without passages nothing is checked."""
    segments: list[Segment] = []
    answered = False
    sentences = _sentences(run, passages)
    for sentence in sentences:
        if sentence.cut_short or len(segments) >= run.policy.max_segments:
            segment = _omit(run, sentence, "the answer is too long")
        elif run.reject_if_overruled(sentence):
            segment = _omit(run, sentence, "it must not be repeated")
        else:
            segment = _check(run, sentence, passages)
        if segment.role is SentenceRole.REFUSAL and not answered:
            run.decide(DecisionKind.REJECT, "the model says that it has no answer", candidate=sentence.id)
            list(sentences)  # The draft's token usage arrives only at the end of its stream.
            return Draft(None, refused=True)
        segments.append(segment)
        answered |= segment.role is SentenceRole.CLAIM and segment.kind is not CandidateKind.OMISSION
        # Released text is final, so a heading or a lead-in waits until an abstention is no longer possible.
        if answered:
            release(run, Hypothesis(tuple(segments)))
        if len(segments) > run.policy.max_segments:
            break
    return Draft(Hypothesis(tuple(segments), finished=True) if answered else None)


def _sentences(run: Run, passages: tuple[Passage, ...]) -> Iterator[Candidate]:
    after = ""
    while sentence := _write(run, CandidateKind.DRAFT, passages, after=after):
        yield sentence
        after = sentence.id


def _check(run: Run, sentence: Candidate, passages: tuple[Passage, ...]) -> Segment:
    """Return the sentence, or else its repair, its source's words, or the mark that it was left out."""
    if not passages:
        return Segment(sentence, CandidateKind.DRAFT, (), Scores())
    if kept := _if_supported(run, sentence, CandidateKind.DRAFT, passages):
        return kept
    if run.policy.max_revisions:
        run.decide(DecisionKind.REVISE, "it is unsupported", candidate=sentence.id)
        repair = _write(run, CandidateKind.REPAIR, passages, replaces=sentence.id)
        kept = _if_supported(run, repair, CandidateKind.REPAIR, passages) if repair else None
        if kept and kept.role is SentenceRole.CLAIM:
            return kept
    coverage = run.if_taken(JudgeSupport(candidate_id=sentence.id)).signals.get("cited_coverage", 0)
    quotable = run.policy.allow_quotes and coverage >= _MIN_SOURCE_COVERAGE
    if quotable and (source := _write(run, CandidateKind.SOURCE, passages, replaces=sentence.id)):
        run.decide(DecisionKind.ACCEPT, f"it is the source of {sentence.id}", candidate=source.id)
        return Segment(source, CandidateKind.SOURCE, passages, Scores())
    return _omit(run, sentence, "nothing supported can stand for it")


def _if_supported(
    run: Run, sentence: Candidate, kind: CandidateKind, passages: tuple[Passage, ...]
) -> Segment | None:
    [judged] = run.need(JudgeSupport(candidate_id=sentence.id))
    scores = Scores(support=support_score(judged.reflections))
    segment = Segment(sentence, kind, passages, scores, role=judged.role or SentenceRole.CLAIM)
    if rejection := check_support(segment, run.policy):
        run.decide(DecisionKind.REJECT, rejection.reason, candidate=sentence.id)
        return None
    run.decide(DecisionKind.ACCEPT, str(scores) or "it asserts nothing", candidate=sentence.id)
    return segment


def _omit(run: Run, sentence: Candidate, reason: str) -> Segment:
    run.decide(DecisionKind.DROP, reason, candidate=sentence.id)
    mark = _write(run, CandidateKind.OMISSION, (), replaces=sentence.id)
    assert mark, "the gateway always returns an omission marker"
    return Segment(mark, CandidateKind.OMISSION, (), Scores())


def _write(
    run: Run, kind: CandidateKind, passages: tuple[Passage, ...], *, after: str = "", replaces: str = ""
) -> Candidate | None:
    ids = tuple(passage.id for passage in passages)
    [step] = run.need(Generate(candidate_kind=kind, after=after, passage_ids=ids, candidate_id=replaces))
    is_stand_in = kind in (CandidateKind.REPAIR, CandidateKind.SOURCE)
    return (
        None if is_stand_in and step.candidate and run.reject_if_overruled(step.candidate) else step.candidate
    )
