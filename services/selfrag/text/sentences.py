"""Sentence boundaries, as code-point spans.

sentencex proposes the boundaries. A doubtful one is dropped, because citing two sentences does less harm
than citing half of one. Alone, sentencex makes a sentence of a list's "1.", cuts German at "3. Oktober",
and takes quadratic time on long Chinese text.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

import sentencex

# sentencex is given this many characters at a time, which keeps the work linear.
_WINDOW = 8_000
# sentencex never splits inside quotes or brackets, so a longer sentence may be due to a stray one.
_LONG_SENTENCE = 500

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")
_LIST_MARKER = re.compile(r"\s*(?:[-*+•◦▪]|\d{1,2}[.)])\s")
_BARE_MARKER = re.compile(r"\s*(?:[-*+•#]+\s)?(?:\d{1,3}(?:\.\d{1,3})*|[A-Za-z]|[ivx]+|[IVX]+)\.\s*")
# Lone surrogates cannot be passed to Rust. Each is replaced by one code point, so offsets hold.
_MASKED = re.compile(r"[\s\ud800-\udfff]")
_ENCLOSERS = re.compile(r"""["'`“”„‘’«»()\[\]{}「」『』（）]""")
_CLOSERS = re.compile(r"""["'”“’»)\]」』）]*""")
_UNSPACED_STOP = re.compile(r"[。！？｡][”’」』）]*\Z")
# The language is unknown, so the English rules run, with the commonest forms that they miss.
_ABBREVIATION = re.compile(r"\b(?:bzw|ggf|inkl|zzgl|vgl|evtl|gem|Abs|Nr|Hr|ca|z\. ?B|d\. ?h|Mme|Sra)\.\s*\Z")
_ORDINAL_DATE = re.compile(
    r"(?<=\d\.)\s+(?:Januar|Februar|März|Mai|Juni|Juli|Oktober|Dezember|Jahrhundert)\b"
    r"|(?:(?<=[mn] \d\.)|(?<=[mn] \d\d\.))\s+(?:April|August|September|November)\b"
)


def split_sentences(text: str) -> list[tuple[int, int]]:
    """Return the sentences' spans, in order, trimmed, and covering every non-space character.

    A blank line or a new list item always ends a sentence. A wrapped line does not.
    """
    spans = []
    for offset, stop in pairwise([0, *_forced_breaks(text), len(text)]):
        block = _MASKED.sub(lambda found: " " if found[0].isspace() else "\ufffd", text[offset:stop])
        for start, end in pairwise([0, *_boundaries(block), len(block)]):
            piece = block[start:end]
            if length := len(piece.strip()):
                first = offset + end - len(piece.lstrip())
                spans.append((first, first + length))
    return spans


def _forced_breaks(text: str) -> Iterator[int]:
    in_list, previous = False, ""
    for found in _LINE.finditer(text):
        line = found[0].strip()
        if not line:
            in_list = False
            if previous:
                yield found.start()
        # A dash or a number may also open a line by an accident of wrapping.
        elif _LIST_MARKER.match(line) and (in_list or not previous or previous[-1] in ":.!?"):
            in_list = True
            yield found.start()
        previous = line


def _boundaries(block: str) -> Iterator[int]:
    start = 0
    for cut in _proposals(block):
        if start < cut < len(block) and _ends_sentence(block, start, cut):
            yield cut
            start = cut


def _proposals(block: str) -> Iterator[int]:
    position = 0
    while position < len(block):
        window = block[position : position + _WINDOW]
        cuts = []
        for start, end in pairwise([0, *_cuts(window), len(window)]):
            if end - start > _LONG_SENTENCE:
                for cut in _cuts(_ENCLOSERS.sub(" ", window[start:end])):
                    closers = _CLOSERS.match(window, start + cut)
                    cuts.append(closers.end() if closers else start + cut)
            cuts.append(end)
        cuts.pop()
        if position + _WINDOW < len(block):
            # A boundary near the window's edge was judged without what follows it.
            cuts = [cut for cut in cuts if cut < _WINDOW - 100]
            step = cuts[-1] if cuts and cuts[-1] > _WINDOW // 2 else _WINDOW - 200
        else:
            step = _WINDOW
        yield from (position + cut for cut in cuts)
        position += step


def _cuts(text: str) -> list[int]:
    """Where each sentence but the last ends, before any trailing space."""
    found = sentencex.get_sentence_boundaries("en", text)
    return [
        sentence["start_index"] + len(sentence["text"].rstrip())
        for sentence in found
        if sentence["text"].strip()
    ][:-1]


def _ends_sentence(block: str, start: int, cut: int) -> bool:
    tail = block[max(start, cut - 16) : cut]
    if block[cut] != " ":
        return bool(_UNSPACED_STOP.search(tail))
    if cut - start <= 16 and _BARE_MARKER.fullmatch(tail):
        return False
    return not (_ABBREVIATION.search(tail) or _ORDINAL_DATE.match(block, cut))


def with_question(question: str, fragment: str) -> str:
    """Put the end of the question in front of a short answer, to make a claim that stands alone."""
    ending = question.strip()[-600:]
    return f"{ending}{'?' if ending[-1:].isalnum() else ''} {fragment}"


def is_with_question(claim: str, fragment: str) -> bool:
    return claim != fragment and claim.removesuffix(fragment).rstrip().endswith(("?", "？"))
