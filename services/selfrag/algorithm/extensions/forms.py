"""What a question calls for: the form of its answer, its parts, or only a polite reply."""

from dataclasses import dataclass

from selfrag.algorithm.actions import CandidateKind, Classify, JudgeRetrieve, Reply
from selfrag.algorithm.hypotheses import Hypothesis, Segment
from selfrag.algorithm.policy import RetrievalMode
from selfrag.algorithm.run import Run
from selfrag.algorithm.scores import Scores, form_probabilities, retrieve_score
from selfrag.algorithm.steps import DecisionKind
from selfrag.algorithm.tokens import Form


@dataclass(frozen=True)
class Part:
    """A question, or one part of it."""

    number: int = 0
    """From 1, or 0 for the whole question."""
    count: int = 1
    """How many parts the question has."""
    form: Form | None = None
    fact_probability: float = 0.0
    """The probability that it asks for a short fact, whichever form is likeliest."""
    after: str = ""
    """The id of the last segment that answers the parts before it."""


def classify(run: Run, number: int = 0, count: int = 1) -> Part:
    if run.multiple_choice or not run.policy.use_critics:
        return Part()
    [step] = run.need(Classify(part=number))
    if not (probabilities := form_probabilities(step.reflections)):
        return Part(number, count)
    form = max(probabilities, key=probabilities.__getitem__)
    subject = f"part {number}" if number else "the question"
    run.decide(
        DecisionKind.FORM, f"{subject} calls for {form.token} with probability {probabilities[form]:.2f}"
    )
    return Part(number, count, form, probabilities[Form.FACT])


def split(run: Run, question: Part) -> list[Part]:
    """Only extractive answers go part by part. A generator that writes prose answers them all at once."""
    count = run.if_taken(Classify()).part_count
    searches = run.policy.retrieval_mode is not RetrievalMode.NEVER
    if not (run.extractive and searches and 1 < count <= run.policy.max_segments):
        return [question]
    return [classify(run, number, count) for number in range(1, count + 1)]


def reply_to_small_talk(run: Run, question: Part) -> Hypothesis | None:
    """The reply skips the search, so the form critic and the Retrieve critic must both see no question."""
    if question.form not in (Form.GREETING, Form.THANKS) or run.policy.retrieval_mode is RetrievalMode.ALWAYS:
        return None
    [judged] = run.need(JudgeRetrieve(critic=True))
    if (retrieve_score(judged.reflections) or 0) >= run.policy.retrieve_threshold:
        return None
    run.decide(DecisionKind.NO_RETRIEVAL, "it asks nothing")
    [step] = run.need(Reply(form=question.form))
    if step.candidate is None or run.reject_if_overruled(step.candidate):
        return None
    return Hypothesis((Segment(step.candidate, CandidateKind.REPLY, (), Scores()),), finished=True)
