"""Workbooks, decks, and what Word holds besides paragraphs."""

import io
from datetime import date, time, timedelta
from typing import Any
from zipfile import ZipFile

import docx
import openpyxl
import pptx
import pytest
from lxml import etree
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats import Parsed, office, parse_file
from selfrag.retrieval.formats.number_formats import display_number


def saved(document: Any, old: bytes = b"", new: bytes = b"") -> bytes:
    """The file's bytes, with one piece of its XML replaced."""
    original, edited = io.BytesIO(), io.BytesIO()
    document.save(original)
    with ZipFile(original) as source, ZipFile(edited, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return edited.getvalue()


def blocks(parsed: Parsed) -> list[str]:
    return parsed.text.split("\n\n")


def workbook(*rows: list[object]) -> Any:
    book = openpyxl.Workbook()
    book.active.title = "Rates"
    for row in rows:
        book.active.append(row)
    return book


def sheet_blocks(book: Any) -> list[str]:
    return blocks(parse_file("a.xlsx", saved(book)))[1:]


ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'


@pytest.mark.parametrize(
    ("value", "code", "expected"),
    [
        (0.15, "0%", "15%"),
        (0.0725, "0.0%", "7.3%"),
        (0.1 + 0.2, "General", "0.3"),
        (123456789012, "General", "123456789012"),
        (2.5, 'General" days"', "2.5 days"),
        (2.675, "0.00", "2.68"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (-1234.5, ACCOUNTING, "$(1,234.50)"),
        (0, ACCOUNTING, "$-"),
        (-5, "0;[Red]0", "-5"),
        (-5, "0.0", "-5.0"),
        (2_500_000, '0.0,,"M"', "2.5M"),
        (950, '[>=1000]0,"k";0', "950"),
        (501, "00000", "00501"),
        (5551234567, "[<=9999999]###-####;(###) ###-####", "(555) 123-4567"),
        (12345, "0.00E+00", "1.23E+04"),
        (1.75, "# ?/?", "1 3/4"),
        (0.375, "# ?/8", "3/8"),
        (1, '"Yes";;"No"', "Yes"),
        (7, ";;;", "7"),
        (7, "@", "7"),
        (45733, "mmm-yy", "Mar-25"),
    ],
)
def test_number_is_shown_as_its_format_says(value: float, code: str, expected: str) -> None:
    assert display_number(value, code) == expected


@pytest.mark.parametrize(
    ("value", "code", "expected"),
    [
        (0.15, "0%", "15%"),
        (date(2025, 3, 4), "d mmmm yyyy", "4 March 2025"),
        (date(2025, 3, 4), "dd/mm/yyyy", "04/03/2025"),
        (date(2025, 3, 4), "mm-dd-yy", "2025-03-04"),
        (time(14, 5), "h:mm AM/PM", "2:05 PM"),
        (timedelta(hours=37, minutes=30), "[h]:mm", "37:30"),
        (True, "General", "TRUE"),
    ],
)
def test_cell_is_read_as_displayed(value: object, code: str, expected: str) -> None:
    book = workbook([value])
    book.active["A1"].number_format = code
    assert sheet_blocks(book) == [expected]


def test_every_sheet_is_a_section_and_none_is_the_title() -> None:
    book = workbook(["Plan", "Fee"], ["Gold", 5])
    book.create_sheet("Empty")
    old = book.create_sheet("Old")
    old.sheet_state, old["C3"] = "hidden", "Withdrawn"
    old["C3"].comment = Comment("In May", "Ann")
    parsed = parse_file("a.xlsx", saved(book))
    assert (parsed.title, parsed.warnings) == ("", ())
    assert [(b.section, parsed.text[b.start : b.end]) for b in parsed.blocks if b.kind != "heading"] == [
        (("Sheet: Rates",), "Plan: Gold; Fee: 5"),
        (("Sheet: Old (hidden)",), "Withdrawn"),
        (("Sheet: Old (hidden)",), "Note on cell C3: In May"),
    ]


def test_merged_cells_count_wherever_they_reach() -> None:
    book = workbook(["Plan", "Fee"], [None, "Home", "Abroad"], ["Gold", 1, 2], [None, 3, 4])
    for cells in ("A1:A2", "B1:C1", "A3:A4"):
        book.active.merge_cells(cells)
    assert sheet_blocks(book) == [
        "Plan: Gold; Fee Home: 1; Fee Abroad: 2",
        "Plan: Gold; Fee Home: 3; Fee Abroad: 4",
    ]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            [
                ["Fees"],
                [],
                ["Plan", "Fee", "Cap"],
                ["Gold", 5, 9],
                [],
                [None, 6],
                ["Tin", 1, 2],
                [],
                ["Ask us."],
            ],
            ["Fees", "Plan: Gold; Fee: 5; Cap: 9", "Fee: 6", "Plan: Tin; Fee: 1; Cap: 2", "Ask us."],
        ),
        (
            [["Plan", "Fee"], ["Gold", 5], [], ["Travel"], ["City", "Hotel"], ["Rome", 90]],
            ["Plan: Gold; Fee: 5", "Travel", "City: Rome; Hotel: 90"],
        ),
        (
            [["Plan", "Fee", None, "City", "Hotel"], ["Gold", 5, None, "Rome", 90]],
            ["Plan: Gold; Fee: 5", "City: Rome; Hotel: 90"],
        ),
        (
            [["Plan", "Fee", None, "Cap", "Tax"], ["Gold", 5, None, 9, 2]],
            ["Plan: Gold; Fee: 5; Cap: 9; Tax: 2"],
        ),
        (
            [
                [None, 2024, None, 2025],
                ["Zone", "H1", "H2", "H1", "H2"],
                [None, *["€m"] * 4],
                ["East", 1, 2, 3, 4],
            ],
            ["Zone: East; 2024 H1 €m: 1; 2024 H2 €m: 2; 2025 H1 €m: 3; 2025 H2 €m: 4"],
        ),
    ],
    ids=["blank-rows", "stacked", "side-by-side", "spacer-column", "grouped-header"],
)
def test_tables_on_a_sheet_keep_their_own_headers(rows: list[list[object]], expected: list[str]) -> None:
    assert sheet_blocks(workbook(*rows)) == expected


def test_bold_total_under_the_header_is_a_row() -> None:
    book = workbook(["Zone", "Sales", "Cost"], ["All", 9, 4], ["East", 5, 1])
    for cell in (*book.active[1], *book.active[2]):
        cell.font = Font(bold=True)
    assert sheet_blocks(book) == ["Zone: All; Sales: 9; Cost: 4", "Zone: East; Sales: 5; Cost: 1"]


def test_two_bold_rows_are_one_header() -> None:
    book = workbook(["Item", "Price", "Price"], ["name", "net", "gross"], ["Desk", 5, 6])
    for cell in (*book.active[1], *book.active[2]):
        cell.font = Font(bold=True)
    assert sheet_blocks(book) == ["Item name: Desk; Price net: 5; Price gross: 6"]


def test_range_formatted_as_a_table_has_a_header() -> None:
    book = workbook(["Name", "Role"], ["Ann", "Chair"])
    book.active.add_table(Table(displayName="Staff", ref="A1:B2"))
    assert sheet_blocks(book) == ["Name: Ann; Role: Chair"]


def test_formula_gives_its_saved_result_or_a_warning() -> None:
    book = workbook(["Net", "Tax", "Gross"], [10, "=A2/5", "=A2+B2"])
    parsed = parse_file("a.xlsx", saved(book, b"<f>A2/5</f>", b"<f>A2/5</f><v>2</v>"))
    assert blocks(parsed)[1:] == ["Net: 10; Tax: 2"]
    assert (
        len(parsed.warnings) == 1 and "no saved result" in parsed.warnings[0] and "C2" in parsed.warnings[0]
    )


def test_slides_keep_groups_tables_charts_and_notes_in_reading_order() -> None:
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Move"
    table = slide.shapes.add_table(2, 2, 0, 3_000_000, 100, 100).table
    for index, text in enumerate(["Team", "Wing", "Finance", "East"]):
        table.cell(*divmod(index, 2)).text = text
    slide.shapes.add_group_shape().shapes.add_textbox(0, 2_000_000, 100, 100).text = "Pack\vearly"
    slide.notes_slide.notes_text_frame.text = "Crates come first."
    figures = CategoryChartData(number_format="0%")
    figures.categories = ["May"]
    figures.add_series("Moved", [0.4])
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, figures)

    parsed = parse_file("a.pptx", saved(deck))

    assert (parsed.title, parsed.blocks[-1].section) == ("Move", ("Slide 2",))
    assert blocks(parsed) == [
        *("Slide 1: Move", "Pack early", "Team: Finance; Wing: East", "Speaker notes:", "Crates come first."),
        *("Slide 2", "May; Moved: 40%"),
    ]


def test_damaged_slide_is_named_and_the_others_are_read() -> None:
    deck = pptx.Presentation()
    for title in ("Broken", "Whole"):
        deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = title
    parsed = parse_file("a.pptx", saved(deck, b"Broken", b"<"))
    assert parsed.text == "Slide 2: Whole"
    assert parsed.warnings[0].startswith("Slide 1 was not read")


@pytest.mark.parametrize("kind", ["DOCX", "XLSX", "PPTX"])
def test_every_zip_format_is_checked_for_expansion(kind: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(office, "MAX_OFFICE_XML_BYTES", 100)
    with pytest.raises(InvalidInputError, match=f"the {kind} expands past the limit"):
        parse_file(f"a.{kind}", saved(workbook(["a"])))


def run(text: str) -> str:
    return f"<r><t>{text}</t></r>"


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        (run("1.75×"), "1.75×"),
        (f"{run('1')}<f><num>{run('1')}</num><den>{run('2')}</den></f>", "1 1/2"),
        (f"<f><num>{run('a+b')}</num><den>{run('12')}</den></f>", "(a+b)/12"),
        (f"<sSup><e><d><e>{run('1+r')}</e></d></e><sup>{run('n-1')}</sup></sSup>", "(1+r)^(n-1)"),
        (f"<rad><deg/><e><sSup><e>{run('10')}</e><sup>{run('6')}</sup></sSup></e></rad>", "√(10⁶)"),
    ],
)
def test_docx_equation_stays_in_its_sentence(equation: str, expected: str) -> None:
    document = docx.Document()
    paragraph = document.add_paragraph("Pay ")
    namespace = "http://schemas.openxmlformats.org/officeDocument/2006/math"
    paragraph._p.append(etree.fromstring(f'<oMath xmlns="{namespace}">{equation}</oMath>'))
    paragraph.add_run(" hours.")
    assert parse_file("a.docx", saved(document)).text == f"Pay {expected} hours."


def fill(table: Any, *texts: str) -> None:
    for cell, text in zip(table._cells, texts, strict=True):
        cell.text = text


def test_nested_docx_tables_keep_both_headers() -> None:
    document = docx.Document()
    outer = document.add_table(2, 2)
    fill(outer, "Region", "Rates", "North", "")
    fill(outer.cell(1, 1).add_table(2, 2), "Grade", "Fee", "A", "5")
    assert parse_file("a.docx", saved(document)).text == "Region: North; Rates: Grade: A; Fee: 5"


def test_long_docx_table_reads_the_same_throughout() -> None:
    document = docx.Document()
    table = document.add_table(61, 3)
    fill(table, "Item", "Note", "Fee", *(text for n in range(60) for text in (f"<{n}> & co", "", str(n))))
    table.cell(56, 2).paragraphs[0].runs[0].font.strike = True
    expected = [f"Item: <{n}> & co; Fee: {'[deleted: 55]' if n == 55 else n}" for n in range(60)]
    assert blocks(parse_file("a.docx", saved(document))) == expected
