"""Turning files into stored text. docs/formats.md describes what each format becomes."""

from selfrag.retrieval.formats.blocks import Block, Parsed
from selfrag.retrieval.formats.encoding import decode
from selfrag.retrieval.formats.files import SUFFIXES, parse_file
from selfrag.retrieval.formats.json_lines import read_json_lines
from selfrag.retrieval.formats.text import parse_text

__all__ = ["SUFFIXES", "Block", "Parsed", "decode", "parse_file", "parse_text", "read_json_lines"]
