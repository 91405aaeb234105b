"""Collects from a request's steps the signals from which the aggregator computes a confidence."""

import math
from collections.abc import Iterable, Sequence

from selfrag.algorithm import scores
from selfrag.algorithm.codec import decode
from selfrag.algorithm.reflections import Reflection, Source
from selfrag.critique.aggregator import Signals, log_odds
from selfrag.text.words import words
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.trace_pb2 import Step

_QUOTE, _VERDICT = trace.CANDIDATE_KIND_QUOTE, trace.CANDIDATE_KIND_VERDICT


def kind_of(written: Step) -> str:
    """Which of the aggregator's regressions applies to the candidate that a step wrote."""
    kinds = {_QUOTE: "quote", _VERDICT: "verdict"}
    return kinds.get(
        written.action.candidate_kind, "choice" if written.candidate.HasField("choice") else "written"
    )


def signals_of(written: Step, steps: Sequence[Step]) -> Signals:
    """`steps` are those taken for the same question, or the same part of it, in order."""
    forms = scores.form_probabilities(
        _reflections(s for s in steps if s.action.kind == trace.ACTION_KIND_CLASSIFY)
    )
    signals = {f"form_{form.name.lower()}": share for form, share in forms.items()}
    generated = [step for step in steps if step.action.kind == trace.ACTION_KIND_GENERATE]
    quotes = [step for step in generated if step.action.candidate_kind == _QUOTE]
    hits = (hit for step in steps for hit in step.hits if hit.passage_id in written.action.passage_ids)
    if judged := [scores.relevance_score(_reflections([hit])) or 0 for hit in hits if hit.reflections]:
        signals["passage_relevance"] = log_odds(max(judged))
    if written.action.candidate_kind == _QUOTE:
        # If the generator found no answer in these passages, that counts against quoting them.
        attempts = [
            step for step in generated if step.action.candidate_kind != _QUOTE and step.action.passage_ids
        ]
        return (
            signals
            | (_of_generator(attempts[-1]) if attempts else {})
            | _of_critics(written, steps)
            | dict(written.signals)
        )
    if quotes:
        answer, quoted = (" ".join(words(step.candidate.text)) for step in (written, quotes[-1]))
        signals |= dict(quotes[-1].signals) | {"in_quote": float(f" {answer} " in f" {quoted} ")}
    if written.action.candidate_kind == _VERDICT:
        signals |= _verdict_margins(written, steps)
    signals["length"] = math.log(max(1, len(written.candidate.text.split())))
    return signals | _of_generator(written) | _of_critics(written, steps)


def _verdict_margins(verdict: Step, steps: Sequence[Step]) -> Signals:
    """How far the critics prefer this verdict to its opposite. "affirms" offsets their bias to yes."""
    verdicts = (s for s in steps if s.action.candidate_kind == _VERDICT)
    rival = [step for step in verdicts if step.action.affirms != verdict.action.affirms][-1]
    own, other = _of_critics(verdict, steps), _of_critics(rival, steps)
    margins = {f"{name}_margin": own[name] - other[name] for name in own.keys() & other.keys()}
    return margins | {"affirms": float(verdict.action.affirms)}


def _of_generator(written: Step) -> Signals:
    signals, own = {}, _reflections([written])
    # The signal was fitted as the probability of not declining. A checkpoint gives that as its IsRel.
    if (relevance := scores.relevance_score(own)) is not None:
        signals["generator"] = log_odds(relevance)
    elif (utility := scores.utility_score(own)) is not None:
        signals["generator"] = log_odds(scores.utility_fraction(utility))
    if written.candidate.HasField("sequence"):
        signals["sequence"] = written.candidate.sequence
    return signals


def _of_critics(written: Step, steps: Sequence[Step]) -> Signals:
    kinds = (trace.ACTION_KIND_UTILITY, trace.ACTION_KIND_SUPPORT)
    about = (s for s in steps if s.action.kind in kinds and s.action.candidate_id == written.candidate.id)
    judged = [reflection for reflection in _reflections(about) if reflection.source is Source.CRITIC]
    utility = scores.utility_score(judged)
    shares = {
        "reader": None if utility is None else scores.utility_fraction(utility),
        "support": scores.support_score(judged),
        "consistency": scores.consistency_score(judged),
    }
    return {name: log_odds(share) for name, share in shares.items() if share is not None}


def _reflections(holders: Iterable[Step | trace.Hit]) -> list[Reflection]:
    return [decode(Reflection, reflection) for holder in holders for reflection in holder.reflections]
