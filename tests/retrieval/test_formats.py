"""Plain text, CSV, and what holds for every format."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.sources import scan
from selfrag.retrieval.formats import SUFFIXES, parse_file, parse_text
from selfrag.retrieval.formats.limits import MAX_FILE_BYTES, MAX_TEXT_CHARACTERS


def test_suffix_and_encoding_are_as_windows_saves_them() -> None:
    assert parse_file("NOTES.TXT", "Gebühr 5 €".encode("cp1252")).text == "Gebühr 5 €"


def test_text_is_verbatim_and_its_blocks_are_paragraphs() -> None:
    text = "  One\r\nline. \r\n \r\n\n# Two 😀\n"
    parsed = parse_text(text)
    assert (parsed.title, parsed.text) == ("", text)
    assert [text[block.start : block.end] for block in parsed.blocks] == ["One\r\nline.", "# Two 😀"]


ROWS = "Service: Transfer; Fee: 5,50 €\n\nService: Card; Fee: free"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('Service,Fee\nTransfer,"5,50 €"\nCard,free', ROWS),
        ("Service;Fee\r\nTransfer;5,50 €\r\n;\r\n\r\nCard;free\r\n", ROWS),
        ("Service\tFee\nTransfer\t5,50 €\nCard\tfree", ROWS),
        ("sep=;\n;Service;Fee;\n;Transfer;5,50 €;\n;Service;Fee;\n;Card;free;", ROWS),
        ("Fees, 2024\n\nService;Fee\nTransfer;5,50 €\nCard;free", f"Fees, 2024\n\n{ROWS}"),
        ("Transfer,5\nCard,7", "Transfer: 5\n\nCard: 7"),
        ("Plan,2023,2024\nGold,5,", "Plan: Gold; 2023: 5"),
        ('Name,Note\nAnn,"two\nlines",extra', "Name: Ann; Note: two lines; extra"),
        ('Name\tNote\nAnn\t"open\nBob\tshut', 'Name: Ann; Note: "open\n\nName: Bob; Note: shut'),
        ("City\nParis\nRome", "City: Paris\n\nCity: Rome"),
        ("Service,Fee", "Service: Fee"),
    ],
)
def test_csv_rows_carry_their_column_names(source: str, expected: str) -> None:
    assert parse_file("a.csv", source.encode()).text == expected


def test_csv_with_an_open_quote_is_refused_by_line() -> None:
    with pytest.raises(InvalidInputError, match="line 2 is never closed"):
        parse_file("a.csv", b'Name,Note\nAnn,"open\nBob,shut\n')


@pytest.mark.parametrize("suffix", sorted(SUFFIXES))
@pytest.mark.parametrize("data", [b"", b" \n", b"\0" * 99, random.Random(0).randbytes(999)], ids=len)
def test_empty_or_junk_file_is_refused_in_one_line(suffix: str, data: bytes) -> None:
    with pytest.raises(InvalidInputError, match=r"\A[^\n]*(empty|binary|corrupt)[^\n]*\Z"):
        parse_file(f"a{suffix}", data)


def test_unsupported_suffix_is_named() -> None:
    with pytest.raises(InvalidInputError, match=r"unsupported suffix '\.xls'"):
        parse_file("a.XLS", b"x")


@pytest.mark.parametrize(("size", "limit"), [(MAX_FILE_BYTES, "32 MiB"), (MAX_TEXT_CHARACTERS, "10,000,000")])
def test_oversized_file_is_refused_with_the_limit(size: int, limit: str) -> None:
    with pytest.raises(InvalidInputError, match=limit):
        parse_file("a.txt", b"x" * (size + 1))


def test_importing_the_package_loads_no_parser() -> None:
    script = "import sys, selfrag.retrieval.formats; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"lxml", "markdown_it", "mammoth", "pypdfium2", "chardet"} & set(loaded)


def test_scan_names_each_skipped_file_with_its_reason(tmp_path: Path) -> None:
    for name in (".notes.txt", "a.txt", "b.xls", "c.png", "~$d.docx"):
        (tmp_path / name).write_text("Text.")
    assert [(Path(skip.name).name, skip.reason) for skip in scan(tmp_path, "").skips] == [
        (".notes.txt", "it is hidden"),
        ("b.xls", "unsupported suffix '.xls'; save it as .xlsx"),
        ("c.png", "unsupported suffix '.png'"),
        ("~$d.docx", "it is an Office lock file"),
    ]
