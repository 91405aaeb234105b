"""DOCX."""

import io
import random
from contextlib import suppress
from zipfile import ZIP_DEFLATED, ZipFile

import docx
import pytest
from docx.document import Document

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats import parse_file
from selfrag.retrieval.formats.limits import MAX_OFFICE_XML_BYTES


def saved(document: Document) -> bytes:
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.docx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "is password-protected"),
        ("a.docx", b"PK\x05\x06" + bytes(18), "corrupt DOCX"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_is_refused_with_its_cause(name: str, data: bytes, cause: str) -> None:
    with pytest.raises(InvalidInputError, match=cause):
        parse_file(name, data)


def test_docx_keeps_headings_tables_and_page_footers() -> None:
    document = docx.Document()
    document.add_heading("Fees", 0)
    document.add_heading("Basic", 2)
    table = document.add_table(2, 2)
    for index, text in enumerate(["Service", "Fee", "Transfer", "5 €"]):
        table.cell(*divmod(index, 2)).text = text
    document.sections[0].footer.paragraphs[0].text = "Valid from May"

    parsed = parse_file("a.docx", saved(document))

    assert parsed.title == "Fees"
    assert [(b.section, parsed.text[b.start : b.end]) for b in parsed.blocks[2:]] == [
        (("Fees", "Basic"), "Service: Transfer; Fee: 5 €"),
        ((), "Valid from May"),
    ]


def test_docx_numbers_count_on_after_an_interruption() -> None:
    document = docx.Document()
    for text, style in [
        ("Apply", "List Number"),
        ("Note", "List Bullet"),
        ("Aside", None),
        ("Wait", "List Number"),
    ]:
        document.add_paragraph(text, style)
    assert parse_file("a.docx", saved(document)).text == "1. Apply\n\nNote\n\nAside\n\n2. Wait"


def test_docx_clause_numbers_follow_their_levels() -> None:
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="{start}"/><w:numFmt w:val="{style}"/>'
        f'<w:lvlText w:val="{pattern}"/></w:lvl>'
        for depth, start, style, pattern in [(0, 4, "upperRoman", "%1."), (1, 1, "lowerLetter", "%1(%2)")]
    )
    paragraphs = "".join(
        f'<w:p><w:pPr><w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="1"/></w:numPr></w:pPr>'
        "<w:r><w:t>x</w:t></w:r></w:p>"
        for depth in (0, 1, 1, 0, 1)
    )
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        archive.writestr(
            "word/document.xml", f"<w:document {namespace}><w:body>{paragraphs}</w:body></w:document>"
        )
        archive.writestr(
            "word/numbering.xml",
            f'<w:numbering {namespace}><w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
            '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num></w:numbering>',
        )
    text = parse_file("a.docx", buffer.getvalue()).text
    assert text.split("\n\n") == ["IV. x", "IV(a) x", "IV(b) x", "V. x", "V(a) x"]


def test_docx_that_expands_hugely_is_refused() -> None:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", b" " * (MAX_OFFICE_XML_BYTES + 1))
    with pytest.raises(InvalidInputError, match="expands past the limit of 128 MiB"):
        parse_file("a.docx", buffer.getvalue())


def test_damaged_file_raises_no_other_error() -> None:
    whole = saved(docx.Document())
    generator = random.Random(0)
    for _ in range(20):
        damaged = bytearray(whole)
        for _ in range(5):
            damaged[generator.randrange(len(whole))] = generator.randrange(256)
        with suppress(InvalidInputError):
            parse_file("a.docx", bytes(damaged))
