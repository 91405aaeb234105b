"""PDF and DOCX."""

import io
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from zipfile import ZIP_DEFLATED, ZipFile

import docx
import pytest
from docx.document import Document

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats import parse_file
from selfrag.retrieval.formats.limits import MAX_OFFICE_XML_BYTES


def pdf(*pages: str, title: str = "", trailer: str = "") -> bytes:
    """Each page is a content stream, with the fonts /R (regular) and /B (bold)."""
    fonts = "/R<</Subtype/Type1/BaseFont/Helvetica>>/B<</Subtype/Type1/BaseFont/Helvetica-Bold>>"
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for page in pages:
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents {len(objects) + 2} 0 R"
            f"/Resources<</Font<<{fonts}>>>>>>",
            f"<</Length {len(page)}>>stream\n{page}\nendstream",
        ]
    objects.append(f"<</Title({title})>>")
    body = "".join(f"{number} 0 obj\n{source}\nendobj\n" for number, source in enumerate(objects, start=1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R/Info {len(objects)} 0 R{trailer}>>\n%%EOF".encode()


def lines(*texts: str, top: int = 700, font: str = "/R 10") -> str:
    return f"BT {font} Tf 12 TL 72 {top} Td " + " ".join(f"({text}) Tj T*" for text in texts) + " ET "


def saved(document: Document) -> bytes:
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def test_identical_pages_are_both_kept_with_their_numbers() -> None:
    parsed = parse_file("a.pdf", pdf(lines("Same."), "", lines("Same.")))
    assert [(b.page, parsed.text[b.start : b.end]) for b in parsed.blocks] == [(1, "Same."), (3, "Same.")]


def test_pdf_wraps_and_hyphens_are_mended() -> None:
    page = lines(
        "All terms of your employ-", "ment apply to our full-", "time staff in the city of", "Paris."
    )
    assert parse_file("a.pdf", pdf(page + lines("Next one.", top=630))).text == (
        "All terms of your employment apply to our full-time staff in the city of Paris.\n\nNext one."
    )


def test_large_and_bold_lines_are_pdf_headings() -> None:
    page = lines("Fees", top=760, font="/R 20") + lines("Gold", top=724, font="/B 10")
    parsed = parse_file("a.pdf", pdf(page + lines("Transfers are free of charge.")))
    assert (parsed.title, parsed.blocks[-1].section) == ("Fees", ("Fees", "Gold"))


@pytest.mark.parametrize(("title", "expected"), [("Fees", "Fees"), ("Microsoft Word - a.doc", "")])
def test_pdf_title_comes_from_its_properties(title: str, expected: str) -> None:
    assert parse_file("a.pdf", pdf(lines("Text."), title=title)).title == expected


def test_pdfs_parse_from_several_threads() -> None:
    files = [pdf(*[lines(f"File {number}.")] * 5) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda data: parse_file("a.pdf", data).text, files))
    assert texts == ["\n\n".join([f"File {number}."] * 5) for number in range(8)]


LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>/ID[<00><00>]"


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.pdf", pdf("BI /W 1 /H 1 /BPC 8 /CS /G ID x EI"), "only images"),
        ("a.pdf", pdf(lines("Text."), trailer=LOCK), "password-protected"),
        ("a.pdf", pdf(*[""] * 2_001), "2,001 pages"),
        ("a.pdf", pdf(lines("Text."))[:40], "corrupt PDF"),
        ("a.docx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "is password-protected"),
        ("a.docx", b"PK\x05\x06" + bytes(18), "corrupt DOCX"),
        ("a.txt", pdf(lines("Text.")), "binary data"),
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


@pytest.mark.parametrize("name", ["a.pdf", "a.docx"])
def test_damaged_file_raises_no_other_error(name: str) -> None:
    whole = pdf(lines("One two.", "Three.")) if name == "a.pdf" else saved(docx.Document())
    generator = random.Random(0)
    for _ in range(20):
        damaged = bytearray(whole)
        for _ in range(5):
            damaged[generator.randrange(len(whole))] = generator.randrange(256)
        with suppress(InvalidInputError):
            parse_file(name, bytes(damaged))
