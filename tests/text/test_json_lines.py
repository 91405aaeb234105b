import random

import pytest

from selfrag.text.json_lines import read_json_lines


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


def read(data: bytes) -> list[object]:
    return [row if isinstance(row, dict) else f"{number}: {row}" for number, row in read_json_lines(data)]


def test_windows_1252_is_read() -> None:
    assert read('{"a": "Gebühr 5 €"}'.encode("cp1252")) == [{"a": "Gebühr 5 €"}]


def test_a_file_that_starts_in_ascii_goes_on_in_utf8() -> None:
    start = b'{"a": "%s"}\n' % (b"word " * 1_000_000)
    assert read(start + '{"a": "é"}\n'.encode() + b'{"a": "\xe9"}\n{}')[1:] == [
        {"a": "é"},
        "3: the line is not in the encoding of the file's start; save the file as UTF-8",
        {},
    ]


def test_utf16_that_is_cut_short_loses_only_its_last_line() -> None:
    data = '{"a": 1}\n{"a": 2}'.encode("utf-16")[:-1]
    assert read(data) == [{"a": 1}, "2: corrupt UTF-16-LE text from here on"]


def test_binary_data_is_one_error() -> None:
    assert read(random.Random(0).randbytes(999)) == [
        "1: binary data, not text; check that the suffix matches the format"
    ]
