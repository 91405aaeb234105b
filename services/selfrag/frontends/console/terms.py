"""The loop's terms, and its reasons, in words that need no knowledge of Self-RAG."""

import re

from selfrag.v1 import trace_pb2 as trace

GLOSSARY = {
    "p1, c1": "A passage that was found, and a candidate: a piece of text that might join the answer.",
    "→": "A decision, with its reason. Every other line is work that a model or the search did.",
    "[Token] 0.90": "A judge's probability for that label, from 0 to 1.",
    "Form": "The kind of answer that the question calls for, such as a fact or a list.",
    "Retrieve": "Whether the question needs documents.",
    "IsRel": "Relevance: whether a passage bears on the question.",
    "IsSup": "Support: whether the passages say what a candidate says.",
    "IsUse": "Usefulness: whether a candidate answers the question. Its score runs from -1 to 1.",
    "IsConsistent": "Whether the passages leave a candidate uncontradicted.",
    "confidence": "The estimated probability that a candidate is right and complete.",
    "claim": "A candidate reworded to stand alone, so that its support can be judged.",
    "critic": "The judge was a separate model.",
    "prompted, native": "The judge was the model that writes the answers.",
    "path": "One possible answer. Several may be kept until one wins.",
    "release": "The text became final, and could be sent to whoever asked.",
}

DECISIONS: dict[int, str] = {
    trace.DECISION_KIND_FORM: "choose the form",
    trace.DECISION_KIND_RETRIEVE: "use documents",
    trace.DECISION_KIND_NO_RETRIEVAL: "use no documents",
    trace.DECISION_KIND_CONTINUE: "use the same passages again",
    trace.DECISION_KIND_RECALL: "use what the user said",
    # A policy may keep passages that were judged irrelevant, so "relevant" would mislead.
    trace.DECISION_KIND_RELEVANT: "keep",
    trace.DECISION_KIND_IRRELEVANT: "set aside",
    trace.DECISION_KIND_SEARCH_AGAIN: "search again",
    trace.DECISION_KIND_HOP: "search further",
    trace.DECISION_KIND_RETRY: "start again",
    trace.DECISION_KIND_ACCEPT: "accept",
    trace.DECISION_KIND_REJECT: "turn down",
    trace.DECISION_KIND_REVISE: "rewrite",
    trace.DECISION_KIND_DROP: "cut at",
    trace.DECISION_KIND_VOTE: "vote for",
    trace.DECISION_KIND_KEEP: "go on with",
    trace.DECISION_KIND_PRUNE: "pass over",
    trace.DECISION_KIND_CONFLICT: "report a conflict",
    trace.DECISION_KIND_RELEASE: "release",
    trace.DECISION_KIND_FINISH: "finish",
    trace.DECISION_KIND_ABSTAIN: "give no answer",
}

_SCORES = {
    "Retrieve": "the need for documents",
    "IsRel": "relevance",
    "IsSup": "support",
    "IsUse": "usefulness",
    "sequence": "likelihood of the wording",
    "generator confidence": "the writing model's own confidence",
    # Records of loop version 1 have this name for the generator's confidence.
    "conviction": "the writing model's own confidence",
}
_SCORE = re.compile(rf"\b({'|'.join(_SCORES)})(?= -?\d| was not judged)")
_COMPARISON = re.compile(r"(-?\d+\.\d+) (reaches|is below) (?=-?\d)")
_NO_MINIMUM = re.compile(r"IsRel (\S+) reaches 0")


def plain_reason(reason: str) -> str:
    """Turn "IsSup 0.120 is below 0.25" into "support (0.120) is below the policy's minimum of 0.25"."""
    if kept := _NO_MINIMUM.fullmatch(reason):
        return f"this policy keeps every passage, and uses relevance ({kept[1]}) only to rank them"
    named = _SCORE.sub(lambda score: _SCORES[score[1]], reason)
    return _COMPARISON.sub(r"(\1) \2 the policy's minimum of ", named)
