import pytest

from selfrag.errors import InvalidInputError
from selfrag.text.encoding import decode


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["Gebühr 5 €", "Größe: 5 m²", "Café", "Zoë paid.", "It’s €5.", "Fee"])
def test_short_western_text_is_read(text: str, encoding: str) -> None:
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["Gebühr 5 €", "“Café” – £5’s", "Отпуск двадцать дней"])
def test_unicode_needs_no_byte_order_mark(text: str, encoding: str) -> None:
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Item,Cost\nHotel,£120\nMeals,£30\n", "cp1252"),
        ("£20 a month", "cp1252"),
        ("“Café” – £5’s", "cp1252"),
        ("The naïve approach is wrong.", "cp1252"),
        ("převod", "cp1250"),
        ("Poplatek za převod je 5 Kč.", "cp1250"),
        ("Pracownikom przysługuje dwadzieścia dni urlopu. Wniosek należy złożyć wcześniej.", "cp1250"),
        ("Çalışanlar yılda yirmi gün izin alır.", "cp1254"),
        ("Сотрудники получают двадцать дней отпуска в год. Заявление подаётся заранее.", "cp1251"),
        ("従業員は毎年二十日間の有給休暇を取得できます。申請は事前に提出してください。", "cp932"),
    ],
)
def test_other_languages_are_detected(text: str, encoding: str) -> None:
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_whole_file_decides_the_encoding(encoding: str) -> None:
    text = "Plain words. " * 30_000 + "Gebühr 5 €"
    assert decode(text.encode(encoding)) == text


def test_line_ends_become_lf_and_controls_go() -> None:
    data = b"word " * 60 + b"one\r\ntwo\rthree\0 four \x1b[31mred\x1b[0m\x1a"
    assert decode(data) == "word " * 60 + "one\ntwo\nthree four red"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"%PDF-1.4\n", "binary data, not text"),
        ("Gebühr 5 €".encode()[:-1], "corrupt UTF-8 text at byte 10"),
        ("Gebühr".encode("utf-16")[:-1], "corrupt UTF-16-LE text at byte 12"),
    ],
)
def test_bad_bytes_are_refused_with_the_cause(data: bytes, message: str) -> None:
    with pytest.raises(InvalidInputError, match=message):
        decode(data)
