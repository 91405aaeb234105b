"""Labels the good and faulty answers of a request, and makes a training example of them."""

from collections.abc import Sequence

from selfrag.algorithm import tokens
from selfrag.finetune.curation.cases import Attempt, Case
from selfrag.finetune.curation.paragraphs import Paragraphs
from selfrag.finetune.examples import FaultyAnswer, GoodAnswer, Labeller, TrainingExample, Verdict


def make_example(case: Case, good: GoodAnswer | None, paragraphs: Paragraphs) -> TrainingExample:
    def fault(path: Sequence[Attempt], wrong: Attempt | None, labelled_by: Labeller) -> FaultyAnswer:
        parts = []
        for attempt in path:
            label = tokens.NO_SUPPORT if attempt is wrong else _as_judged(attempt, case)
            parts.append(paragraphs.part(attempt, label, masked=True))
        return FaultyAnswer(tuple(parts), labelled_by)

    def verdict(attempt: Attempt, labelled_by: Labeller, *, supported: bool) -> list[Verdict]:
        paragraph, candidate = paragraphs.read(attempt.step.hits), attempt.step.candidate
        if not paragraph or not candidate.claim or attempt.quoted:
            return []
        return [Verdict(candidate.claim, paragraph, supported, labelled_by)]

    faults, verdicts, low = [], [], list(case.low)
    if case.released and case.overruled:
        # A review is of the whole answer, so the blame goes to its weakest written segment. A quote is
        # supported even where it is the wrong answer, and loses only its IsUse.
        written = [attempt for attempt in case.released if not attempt.quoted]
        weakest = min(
            written, key=lambda attempt: 1 if attempt.support is None else attempt.support, default=None
        )
        faults.append(fault(case.released, weakest, "reviewer"))
        verdicts += verdict(weakest, "reviewer", supported=False) if weakest else []
        low = [attempt for attempt in low if attempt is not weakest]
    elif case.released and case.unhelpful and not case.approved:
        # An "unhelpful" rating lowers IsUse only. IsSup stays as it was judged.
        faults.append(fault(case.released, None, "user"))
    elif case.is_good:
        labelled_by: Labeller = "reviewer" if case.approved else "model"
        for attempt in case.released:
            verdicts += verdict(attempt, labelled_by, supported=True)
    faults += [fault((*attempt.before, attempt), attempt, "model") for attempt in low]
    verdicts += [one for attempt in low for one in verdict(attempt, "model", supported=False)]
    request = case.opening.request
    return TrainingExample(request.answer.question, request.model, good, tuple(faults), tuple(verdicts))


def _as_judged(attempt: Attempt, case: Case) -> str | None:
    if attempt.quoted:
        return tokens.FULLY_SUPPORTED
    if attempt.support is None:
        return None
    if attempt in case.low:
        return tokens.NO_SUPPORT
    full = attempt.support >= case.answer.policy.support_threshold
    return tokens.FULLY_SUPPORTED if full else tokens.PARTIALLY_SUPPORTED
