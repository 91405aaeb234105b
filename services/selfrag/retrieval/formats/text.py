"""Plain text, which is stored as it is."""

from selfrag.retrieval.formats.blocks import Parsed
from selfrag.retrieval.formats.limits import check_text_length
from selfrag.text.encoding import decode
from selfrag.text.structure import plain_blocks


def parse(data: bytes) -> Parsed:
    return parse_text(decode(data))


def parse_text(text: str) -> Parsed:
    check_text_length(len(text))
    return Parsed("", text, tuple(plain_blocks(text)))
