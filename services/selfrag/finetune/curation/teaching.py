"""Makes a case into a lesson."""

from selfrag.core import tokens
from selfrag.finetune.curation.cases import Attempt, Case
from selfrag.finetune.curation.paragraphs import Paragraphs
from selfrag.finetune.lessons import Fault, Good, Labeller, Lesson, Verdict


def make_lesson(case: Case, good: Good | None, paragraphs: Paragraphs) -> Lesson:
    def fault(last: Attempt, wrong: Attempt | None, labelled_by: Labeller) -> Fault:
        path = (*last.before, last)
        labels = (tokens.NO_SUPPORT if each is wrong else _as_judged(each, case) for each in path)
        parts = (paragraphs.part(each, label, masked=True) for each, label in zip(path, labels, strict=True))
        return Fault(tuple(parts), labelled_by)

    def verdict(attempt: Attempt, labelled_by: Labeller, *, supported: bool) -> list[Verdict]:
        paragraph, candidate = paragraphs.read(attempt.step.hits), attempt.step.candidate
        return (
            [Verdict(candidate.claim, paragraph, supported, labelled_by)]
            if paragraph and candidate.claim
            else []
        )

    faults, verdicts, low = [], [], list(case.low)
    if case.released and case.overruled:
        # A review is of the whole answer, so the blame goes to its weakest segment.
        weakest = min(case.released, key=lambda each: 1 if each.support is None else each.support)
        faults.append(fault(case.released[-1], weakest, "reviewer"))
        verdicts += verdict(weakest, "reviewer", supported=False)
        low = [each for each in low if each is not weakest]
    elif case.released and case.unhelpful and not case.approved:
        # Unhelpful is not unsupported: it lowers IsUse, and IsSup stays as it was judged.
        faults.append(fault(case.released[-1], None, "user"))
    elif case.sound:
        labelled_by: Labeller = "reviewer" if case.approved else "model"
        verdicts += [one for each in case.released for one in verdict(each, labelled_by, supported=True)]
    faults += [fault(each, each, "model") for each in low]
    verdicts += [one for each in low for one in verdict(each, "model", supported=False)]
    asked = case.opening.request
    return Lesson(asked.answer.question, asked.model, good, tuple(faults), tuple(verdicts))


def _as_judged(attempt: Attempt, case: Case) -> str | None:
    if attempt.support is None:
        return None
    if attempt in case.low:
        return tokens.NO_SUPPORT
    full = attempt.support >= case.answer.policy.support_threshold
    return tokens.FULLY_SUPPORTED if full else tokens.PARTIALLY_SUPPORTED
