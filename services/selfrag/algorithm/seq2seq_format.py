"""The text that an encoder-decoder Self-RAG checkpoint is trained on and prompted with.

Its encoder reads an ordinary prompt, worded as FLAN-T5 was trained to read one. Its decoder writes all the
segments that rest on one paragraph: `text [IsSup] [Continue to Use Evidence] text [IsSup] [IsUse]`.

It writes [Irrelevant] where FLAN-T5 would write "unanswerable", and never writes [Relevant], because a
token in front of the answer makes the answer worse.
"""

import math

# Training lowers every word's logit by this much, so in serving a reflection token must win clearly. To end
# early or to refuse a passage loses an answer, while a wrong answer is still judged by IsSup.
MARGIN = 1.5
_TASK = 'Read this and answer the question. If the question is unanswerable, say "unanswerable".'
_KINDS = (
    "- answer a question\n- write a text\n- solve a math problem\n- program\n- translate\n- pretend\n- greet"
)
# A request's kind shows in its opening and its end, and the rest would only cost time.
_GIST = 200


def retrieve(request: str) -> str:
    """The prompt that a checkpoint answers with a Retrieve token, and any other model with a label word."""
    gist = request if len(request) <= 2 * _GIST else f"{request[:_GIST]} ... {request[-_GIST:]}"
    return f'Message: "{gist}"\n\nWhat does the sender want us to do?\nOPTIONS:\n{_KINDS}'


def prompt(instruction: str, paragraph: str, earlier: str) -> str:
    """`earlier` is the part of the answer that rests on other paragraphs."""
    so_far = f"\n\nAnswer so far: {earlier}" if earlier else ""
    return f"{_TASK}\n\n{paragraph}\n\n{instruction}{so_far}"


def relevance(irrelevant: float) -> float:
    """IsRel, given the probability of [Irrelevant] as the first token, which the margin has lowered."""
    return (1 - irrelevant) / (1 - irrelevant + irrelevant * math.exp(MARGIN))
