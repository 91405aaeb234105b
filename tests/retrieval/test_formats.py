"""Plain text, encodings, JSON Lines, CSV, and what holds for every format."""

import random
import subprocess
import sys

import pytest

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats import SUFFIXES, decode, parse_file, parse_text, read_json_lines
from selfrag.retrieval.formats.limits import MAX_FILE_BYTES, MAX_TEXT_CHARACTERS


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
)
@pytest.mark.parametrize("text", ["Gebühr 5 €", "Größe: 5 m²", "“Café” – £5’s", "Fee"])
def test_short_western_text_survives_any_encoding(text: str, encoding: str) -> None:
    assert parse_file("NOTES.TXT", text.encode(encoding)).text == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Сотрудники получают двадцать дней отпуска в год. Заявление подаётся заранее.", "cp1251"),
        ("Pracownikom przysługuje dwadzieścia dni urlopu. Wniosek należy złożyć wcześniej.", "cp1250"),
        ("従業員は毎年二十日間の有給休暇を取得できます。申請は事前に提出してください。", "cp932"),
        ("Отпуск двадцать дней", "utf-16-le"),
    ],
)
def test_other_scripts_are_detected(text: str, encoding: str) -> None:
    assert decode(text.encode(encoding)) == text


def test_stray_legacy_byte_does_not_spoil_utf8() -> None:
    assert decode("Gebühr 5 €, Zoë".encode() + b"\x92s") == "Gebühr 5 €, Zoë’s"


def test_line_ends_become_lf_and_controls_go() -> None:
    assert decode(b"one\r\ntwo\rthree\0 four \x1b[31mred\x1b[0m\x1a") == "one\ntwo\nthree four red"


def test_text_is_verbatim_and_its_blocks_are_paragraphs() -> None:
    text = "  One\r\nline. \r\n \r\n\n# Two 😀\n"
    parsed = parse_text(text)
    assert (parsed.title, parsed.text) == ("", text)
    assert [text[block.start : block.end] for block in parsed.blocks] == ["One\r\nline.", "# Two 😀"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_bad_json_line_loses_nothing_else(encoding: str) -> None:
    lines = ['{"a": "x\u2028é"}', " ", "{oops", "[1]", r'{"a": ["\ud800"]}', r'{"a": "\u0000"}', "[" * 99_999]
    data = "\r\n".join([*lines, r'{"a": "\ud83d\ude00"}']).encode(encoding)
    assert [(n, row if isinstance(row, dict) else str(row)[:24]) for n, row in read_json_lines(data)] == [
        (1, {"a": "x\u2028é"}),
        (3, "not valid JSON: Expectin"),
        (4, "not a JSON object; write"),
        (5, "a string holds a lone su"),
        (6, {"a": "\0"}),
        (7, "the JSON is nested too d"),
        (8, {"a": "😀"}),
    ]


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
    with pytest.raises(InvalidInputError, match=r"unsupported suffix '\.xlsx'"):
        parse_file("a.XLSX", b"x")


@pytest.mark.parametrize(("size", "limit"), [(MAX_FILE_BYTES, "32 MiB"), (MAX_TEXT_CHARACTERS, "10,000,000")])
def test_oversized_file_is_refused_with_the_limit(size: int, limit: str) -> None:
    with pytest.raises(InvalidInputError, match=limit):
        parse_file("a.txt", b"x" * (size + 1))


def test_importing_the_package_loads_no_parser() -> None:
    script = "import sys, selfrag.retrieval.formats; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"lxml", "markdown_it", "mammoth", "pypdfium2", "charset_normalizer"} & set(loaded)
