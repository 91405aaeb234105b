"""The text that an encoder-decoder Self-RAG checkpoint is trained on and prompted with.

Its encoder reads an ordinary prompt, worded as FLAN-T5 was trained to read one. Its decoder writes all the
segments that rest on one paragraph: `text [IsSup] [Continue to Use Evidence] text [IsSup] [IsUse]`.

It writes [Irrelevant] where FLAN-T5 would write "unanswerable", and never writes [Relevant], because a
token in front of the answer makes the answer worse.
"""

_TASK = 'Read this and answer the question. If the question is unanswerable, say "unanswerable".'


def prompt(instruction: str, paragraph: str, earlier: str) -> str:
    """`earlier` is the part of the answer that rests on other paragraphs."""
    so_far = f"\n\nAnswer so far: {earlier}" if earlier else ""
    return f"{_TASK}\n\n{paragraph}\n\n{instruction}{so_far}"
