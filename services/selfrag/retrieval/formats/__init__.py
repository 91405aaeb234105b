"""Turning files into stored text. docs/reference/formats.md describes what each format becomes."""

from selfrag.retrieval.formats.blocks import Parsed
from selfrag.retrieval.formats.files import SUFFIXES, parse_file
from selfrag.retrieval.formats.isolation import parse_isolated
from selfrag.retrieval.formats.text import parse_text

__all__ = ["SUFFIXES", "Parsed", "parse_file", "parse_isolated", "parse_text"]
