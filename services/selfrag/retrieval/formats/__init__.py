"""Turning files into stored text. docs/formats.md describes what each format becomes."""

from selfrag.core.structure import Block
from selfrag.retrieval.formats.blocks import Parsed
from selfrag.retrieval.formats.files import SUFFIXES, parse_file
from selfrag.retrieval.formats.text import parse_text
from selfrag.runtime.encoding import decode
from selfrag.runtime.json_lines import read_json_lines

__all__ = ["SUFFIXES", "Block", "Parsed", "decode", "parse_file", "parse_text", "read_json_lines"]
