"""What a question calls for: the form of its answer, its parts, or only a polite reply."""

from dataclasses import dataclass

from selfrag.core.paths import Path, Segment
from selfrag.core.policy import RetrievalMode
from selfrag.core.run import Run
from selfrag.core.scores import Scores, form_shares, retrieve_score
from selfrag.core.steps import Action, ActionKind, CandidateKind, DecisionKind
from selfrag.core.tokens import Form


@dataclass(frozen=True)
class Part:
    """A question, or one part of it."""

    number: int = 0
    """From 1, or 0 for the whole question."""
    count: int = 1
    """How many parts share the answer."""
    form: Form | None = None
    fact_share: float = 0.0
    """The probability that it asks for a short fact, whichever form is likeliest."""
    earlier: str = ""
    """The last segment that answers the parts before it."""


def classify(run: Run, number: int = 0, count: int = 1) -> Part:
    if run.closed or not run.policy.use_critics:
        return Part()
    [step] = run.need(Action(ActionKind.CLASSIFY, critic=True, part=number))
    if not (shares := form_shares(step.reflections)):
        return Part(number, count)
    form = max(shares, key=shares.__getitem__)
    asker = f"part {number}" if number else "the question"
    run.decide(DecisionKind.FORM, f"{asker} calls for {form.token} with probability {shares[form]:.2f}")
    return Part(number, count, form, shares[Form.FACT])


def split(run: Run, question: Part) -> list[Part]:
    """A generator that writes prose answers all the parts at once."""
    count = run.given(Action(ActionKind.CLASSIFY, critic=True)).part_count
    searches = run.policy.retrieval_mode is not RetrievalMode.NEVER
    if not (run.extractive and searches and 1 < count <= run.policy.max_segments):
        return [question]
    return [classify(run, number, count) for number in range(1, count + 1)]


def reply_to_small_talk(run: Run, question: Part) -> Path | None:
    """Two critics must agree that there is no question, since the reply comes without a search."""
    if question.form not in (Form.GREETING, Form.THANKS) or run.policy.retrieval_mode is RetrievalMode.ALWAYS:
        return None
    [judged] = run.need(Action(ActionKind.RETRIEVE, critic=True))
    if (retrieve_score(judged.reflections) or 0) >= run.policy.retrieve_threshold:
        return None
    run.decide(DecisionKind.NO_RETRIEVAL, "it asks nothing")
    [step] = run.need(Action(ActionKind.GENERATE, candidate_kind=CandidateKind.REPLY, form=question.form))
    if step.candidate is None:
        return None
    return Path((Segment(step.candidate, CandidateKind.REPLY, (), Scores()),), finished=True)
