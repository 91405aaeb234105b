"""PDF."""

import random
import subprocess
import sys
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pypdfium2 as pdfium
import pytest

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats import parse_file


def pdf(*pages: str, title: str = "", trailer: str = "", fields: Sequence[str] = ()) -> bytes:
    """Each page is a content stream, with the fonts /R (regular) and /B (bold)."""
    fonts = "/R<</Subtype/Type1/BaseFont/Helvetica>>/B<</Subtype/Type1/BaseFont/Helvetica-Bold>>"
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    widgets = " ".join(f"{3 + 2 * len(pages) + index} 0 R" for index in range(len(fields)))
    form = f"/AcroForm<</Fields[{widgets}]>>" if fields else ""
    objects = [f"<</Type/Catalog/Pages 2 0 R{form}>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for page in pages:
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents {len(objects) + 2} 0 R"
            f"/Annots[{widgets}]/Resources<</Font<<{fonts}>>>>>>",
            f"<</Length {len(page)}>>stream\n{page}\nendstream",
        ]
    objects += [*fields, f"<</Title({title})>>"]
    body = "".join(f"{number} 0 obj\n{source}\nendobj\n" for number, source in enumerate(objects, start=1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R/Info {len(objects)} 0 R{trailer}>>\n%%EOF".encode()


def lines(*texts: str, top: float = 700, left: float = 72, font: str = "/R 10") -> str:
    return f"BT {font} Tf 12 TL {left} {top} Td " + " ".join(f"({text}) Tj T*" for text in texts) + " ET "


def table(*rows: str, top: int = 700, rules: str = "", pitch: int = 28, by_column: bool = False) -> str:
    """Cells are parted by "|" and their lines by "~". `rules` has "-" for level and "|" for upright ones."""
    cells = [(y, x, text) for y, row in enumerate(rows) for x, text in enumerate(row.split("|")) if text]
    page = "".join(
        lines(*text.split("~"), top=top - pitch * y, left=72 + 110 * x)
        for y, x, text in sorted(cells, key=lambda cell: cell[by_column])
    )
    xs = [68 + 110 * x for x in range(rows[0].count("|") + 2)]
    ys = [top + 11 - pitch * y for y in range(len(rows) + 1)]
    page += "".join(f"{xs[0]} {y} m {xs[-1]} {y} l S " for y in ys if "-" in rules)
    return page + "".join(f"{x} {ys[0]} m {x} {ys[-1]} l S " for x in xs if "|" in rules)


def field(kind: str, value: str, left: int, bottom: int, width: int = 100) -> str:
    box = f"{left} {bottom} {left + width} {bottom + 14}"
    return f"<</Type/Annot/Subtype/Widget/T(f{left}-{bottom})/FT/{kind}{value}/Rect[{box}]>>"


def scan(page: str, turns: int = 0, matrix: str = "612 0 0 792 0 0") -> str:
    """A page that holds only a picture of `page`."""
    pixels = np.rot90(pdfium.PdfDocument(pdf(page))[0].render(scale=2, grayscale=True).to_numpy(), turns)
    size, data = f"/W {pixels.shape[1]} /H {pixels.shape[0]}", zlib.compress(pixels.tobytes()).hex()
    return f"q {matrix} cm BI {size} /BPC 8 /CS /G /F [/AHx /Fl] ID {data}> EI Q "


def read(*pages: str, fields: Sequence[str] = ()) -> list[str]:
    return parse_file("a.pdf", pdf(*pages, fields=fields)).text.split("\n\n")


def read_pages(*pages: str) -> list[tuple[int | None, str]]:
    parsed = parse_file("a.pdf", pdf(*pages))
    return [(block.page, parsed.text[block.start : block.end]) for block in parsed.blocks]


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


RULES = ["", "-", "|", "-|"]


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("rules", RULES)
def test_table_keeps_column_names_around_empty_cells(rules: str, by_column: bool) -> None:
    rows = "Depot|Vans|Bikes|Staff", "Leeds|4|9|31", "Hull||2|8", "York|1||"
    assert read(table(*rows, rules=rules, by_column=by_column)) == [
        "Depot: Leeds; Vans: 4; Bikes: 9; Staff: 31",
        "Depot: Hull; Bikes: 2; Staff: 8",
        "Depot: York; Vans: 1",
    ]


@pytest.mark.parametrize("rules", RULES)
def test_wrapped_cells_stay_in_their_row(rules: str) -> None:
    rows = (
        "Role|Signs for|Deputy~on leave",
        "Buyer|Orders and~Returns|Clerk",
        "Head of~Sales||Buyer",
        "Clerk|Post|",
    )
    assert read(table(*rows, rules=rules)) == [
        "Role: Buyer; Signs for: Orders and Returns; Deputy on leave: Clerk",
        "Role: Head of Sales; Deputy on leave: Buyer",
        "Role: Clerk; Signs for: Post",
    ]


@pytest.mark.parametrize("rest", [["Hull||2"], ["Hull||2", "York||3"]])
@pytest.mark.parametrize("repeated", [[], ["Depot|Vans|Bikes"]])
@pytest.mark.parametrize("rules", RULES)
def test_table_goes_on_over_a_page_break(rules: str, repeated: list[str], rest: list[str]) -> None:
    first = table("Depot|Vans|Bikes", "Leeds|4|9", "Bath|5|6", rules=rules, top=740, pitch=16)
    second = table(*repeated, *rest, rules=rules, top=740, pitch=16)
    assert read_pages(first + lines("Page 1", top=30), second + lines("Page 2", top=30)) == [
        (1, "Depot: Leeds; Vans: 4; Bikes: 9"),
        (1, "Depot: Bath; Vans: 5; Bikes: 6"),
        *[(2, "Depot: Hull; Bikes: 2"), (2, "Depot: York; Bikes: 3")][: len(rest)],
    ]


def test_table_with_its_own_header_does_not_continue_the_last() -> None:
    pages = table("Depot|Vans|Bikes", "Leeds|4|9"), table("Shop|Tills|Doors", "Bath|5|6")
    assert read(*pages) == ["Depot: Leeds; Vans: 4; Bikes: 9", "Shop: Bath; Tills: 5; Doors: 6"]


def test_figures_at_the_right_of_a_column_belong_to_the_name_at_its_left() -> None:
    figures = "".join(lines(*column, top=688, left=left) for left, column in [(250, "47"), (360, "92")])
    page = table("Depot|Vans|Bikes", "Leeds", "Hull", pitch=12) + figures
    assert read(page) == ["Depot: Leeds; Vans: 4; Bikes: 9", "Depot: Hull; Vans: 7; Bikes: 2"]


def test_names_over_groups_of_columns_reach_every_column() -> None:
    assert read(table("|2024||2025|", "Depot|Q1|Q2|Q1|Q2", "Leeds|1||3|4", "Hull|5|6||8", pitch=16)) == [
        "Depot: Leeds; 2024 Q1: 1; 2025 Q1: 3; 2025 Q2: 4",
        "Depot: Hull; 2024 Q1: 5; 2024 Q2: 6; 2025 Q2: 8",
    ]


def test_form_value_in_the_middle_of_a_sentence_stays_there() -> None:
    page = lines("I agree to pay") + lines("every month.", left=190)
    assert read(page, fields=[field("Tx", "/V($90)", 138, 696, 50)]) == ["I agree to pay $90 every month."]


@pytest.mark.parametrize("frame", ["", "68 711 330 20 re S "])
def test_names_that_have_no_rules_between_them_head_a_ruled_table(frame: str) -> None:
    page = frame + table("Depot|Vans|Bikes", top=720) + table("Leeds|4|9", "Hull||2", rules="-|")
    assert read(page) == ["Depot: Leeds; Vans: 4; Bikes: 9", "Depot: Hull; Bikes: 2"]


def test_name_of_an_empty_column_is_kept() -> None:
    rows = "Depot|Vans|Remarks", "Leeds|4|", "Hull|2|"
    assert read(table(*rows, rules="-|")) == ["Remarks", "Depot: Leeds; Vans: 4", "Depot: Hull; Vans: 2"]


def test_table_on_a_turned_page_is_read() -> None:
    page = "0 1 -1 0 792 0 cm " + table("Depot|Vans|Bikes", "Leeds|4|9", "Hull||2", rules="-|")
    assert read(page) == ["Depot: Leeds; Vans: 4; Bikes: 9", "Depot: Hull; Bikes: 2"]


def test_numbered_list_is_not_a_table() -> None:
    page = lines("1.", "2.", "3.") + lines("Apply.", "Wait.", "Collect.", left=100)
    assert read(page) == ["1. Apply.", "2. Wait.", "3. Collect."]


def test_running_lines_go_and_the_sentence_goes_on_past_a_footnote() -> None:
    bodies = [
        lines("Visitors must return their badges to the desk in")
        + lines("* Or by post.", top=90, font="/R 7"),
        lines("Hall B before six. Lost badges cost $5."),
    ]
    pages = [
        lines("Site rules, issue 3", top=760) + body + lines(f"Private - {number} of 2", top=30)
        for number, body in enumerate(bodies, start=11)
    ]
    assert read_pages(*pages) == [
        (1, "Visitors must return their badges to the desk in Hall B before six."),
        (1, "* Or by post."),
        (2, "Lost badges cost $5."),
    ]


def test_lines_at_the_edge_that_differ_in_their_figures_are_kept() -> None:
    pages = [lines("Thank you.") + lines(f"Total due: ${total}.", top=40) for total in (70, 95)]
    assert read(*pages) == ["Thank you.", "Total due: $70.", "Thank you.", "Total due: $95."]


def raised(before: str, mark: str, after: str, top: int = 700) -> str:
    return f"BT /R 10 Tf 72 {top} Td ({before}) Tj /R 6 Tf 4 Ts ({mark}) Tj /R 10 Tf 0 Ts ({after}) Tj ET "


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (("A key costs $40", "2", ", paid ahead."), "A key costs $40 (note 2), paid ahead."),
        (("A key costs $40", "7", " a year."), "A key costs $40^7 a year."),
        (("The hall has 90 m", "2", " of floor."), "The hall has 90 m^2 of floor."),
        (("Pay by the 1", "st", " of May."), "Pay by the 1st of May."),
    ],
)
def test_raised_mark_is_not_a_digit(parts: tuple[str, str, str], expected: str) -> None:
    page = raised(*parts) + raised("", "2", " Free for staff.", top=100)
    assert read(page)[0] == expected


def test_footnote_is_named_like_its_mark() -> None:
    page = raised("Keys cost $40.", "2", "") + lines("2 Free for staff.", top=100, font="/R 8")
    assert read(page) == ["Keys cost $40. (note 2)", "Note 2: Free for staff."]


def test_form_values_stand_by_their_labels() -> None:
    page = lines("Driver:") + lines("Van", left=300) + lines("Depot", top=660) + lines("Notes", top=560)
    page += lines("Insured", top=600, left=90) + lines("Hired", top=600, left=190)
    fields = [
        field("Tx", "/V(Ada Okoro)", 120, 696),
        field("Ch", "/V(l)/Opt[[(s)(Small)][(l)(Large)]]", 330, 696),
        field("Tx", "/V(Leeds)", 72, 640),
        field("Btn", "/V/Yes/AS/Yes/AP<</N<</Yes<<>>>>>>", 72, 596, 14),
        field("Btn", "/V/Off/AS/Off/AP<</N<</Yes<<>>>>>>", 172, 596, 14),
        field("Tx", "", 120, 556),
    ]
    expected = ["Driver: Ada Okoro", "Van: Large", "Depot: Leeds", "[x] Insured", "[ ] Hired", "Notes"]
    assert read(page, fields=fields) == expected


@pytest.mark.parametrize("rules", ["", "-|"])
def test_form_values_in_a_table_take_their_column_names(rules: str) -> None:
    places = [("/V(4)", 180, 668), ("/V(9)", 290, 668), ("", 180, 640), ("/V(2)", 290, 640)]
    page = table("Depot|Vans|Bikes", "Leeds||", "Hull||", rules=rules)
    assert read(page, fields=[field("Tx", *place) for place in places]) == [
        "Depot: Leeds; Vans: 4; Bikes: 9",
        "Depot: Hull; Bikes: 2",
    ]


COLUMNS = [
    ["The yard opens at six and the", "first vans leave soon after the", "morning check has been done."],
    ["Drivers sign for their keys at", "the gate and hand them back", "when the last round is over."],
    ["Any damage must be written", "in the book on the same day", "and shown to the foreman."],
]


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_columns_are_read_in_order_however_they_were_drawn(count: int, seed: int) -> None:
    drawn = [
        lines(COLUMNS[x][y], top=700 - 12 * y, left=72 + 160 * x) for y in range(3) for x in range(count)
    ]
    drawn += [lines("Rules for the yard and the vans", top=730, font="/R 16"), lines("Ask us.", top=600)]
    if seed:
        random.Random(seed).shuffle(drawn)
    expected = ["Rules for the yard and the vans", *map(" ".join, COLUMNS[:count]), "Ask us."]
    assert " ".join(read("".join(drawn))) == " ".join(expected)


NOTICE = lines(
    "The deposit is raised to $8,400 from March.", "All other terms stay as they are.", font="/R 11"
)


@pytest.mark.slow
@pytest.mark.parametrize("turns", [0, 1, 2])
def test_scanned_page_after_a_typed_one_is_recognised_whichever_way_up(turns: int) -> None:
    picture = scan(NOTICE, turns, "612 0 0 473 0 0" if turns == 1 else "612 0 0 792 0 0")
    parsed = parse_file("a.pdf", pdf(lines("The deposit is $6,000."), picture))
    assert "The deposit is raised to $8,400 from March. All other" in " ".join(parsed.text.split())
    assert (parsed.ocr_pages, parsed.warnings, parsed.blocks[-1].page) == ({2}, (), 2)


@pytest.mark.slow
def test_slanted_scan_of_a_table_is_recognised_under_a_typed_stamp() -> None:
    picture = scan(table("Depot|Vans|Bikes", "Leeds|40|95", "Hull||27"), matrix="612 12 -16 792 0 0")
    assert read(picture + lines("Filed 4 May.", top=200)) == [
        "Depot: Leeds; Vans: 40; Bikes: 95",
        "Depot: Hull; Bikes: 27",
        "Filed 4 May.",
    ]


@pytest.mark.slow
def test_scanned_columns_with_a_narrow_gutter_are_read_in_order() -> None:
    page = lines(*COLUMNS[0]) + lines(*COLUMNS[1], left=221)
    assert " ".join(read(scan(page))) == " ".join(COLUMNS[0] + COLUMNS[1])


@pytest.mark.slow
def test_picture_without_text_is_named_or_refused() -> None:
    picture = scan("100 100 300 300 re f")
    warning = "Page 2 could not be read: OCR found no text in its picture."
    assert parse_file("a.pdf", pdf(lines("Text."), picture, "")).warnings == (warning,)
    with pytest.raises(InvalidInputError, match="OCR found no text"):
        parse_file("a.pdf", pdf(picture))


def test_photograph_on_a_typed_page_is_named() -> None:
    parsed = parse_file("a.pdf", pdf(lines("Text.") + scan("0 0 612 792 re f", matrix="500 0 0 400 0 0")))
    assert parsed.warnings == ("A picture on page 1 was not read: it does not look like text.",)


def test_text_that_a_scanner_hid_over_its_picture_counts_as_ocr() -> None:
    parsed = parse_file("a.pdf", pdf(scan("") + "3 Tr " + lines("Text.")))
    assert (parsed.text, parsed.ocr_pages) == ("Text.", {1})


def test_characters_that_their_font_does_not_name_are_counted() -> None:
    page = lines("The longest term that a court may give for it is \\021\\022\\023\\024\\025\\026.")
    assert parse_file("a.pdf", pdf(page)).warnings == (
        "Page 1 could not be read in full: a font does not say what 6 of its characters are.",
    )


def test_damaged_page_is_named() -> None:
    data = pdf(lines("One."), lines("Two.")).replace(b"5 0 R]", b"99 0 R]")
    assert parse_file("a.pdf", data).warnings == ("Page 2 could not be read: it is damaged.",)


def test_typed_pages_do_not_load_ocr() -> None:
    code = (
        "import sys; from selfrag.retrieval.formats import pdf; assert 'pypdfium2' not in sys.modules;"
        "pdf.parse(sys.stdin.buffer.read()); assert not {'cv2', 'rapidocr'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], input=pdf(lines("Text.")), check=True)


LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>/ID[<00><00>]"


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.pdf", pdf(""), "pages are blank"),
        ("a.pdf", pdf(lines("Text."), trailer=LOCK), "password-protected"),
        ("a.pdf", pdf(*[""] * 2_001), "2,001 pages"),
        ("a.pdf", pdf(lines("Text."))[:40], "corrupt PDF"),
        ("a.txt", pdf(lines("Text.")), "binary data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_is_refused_with_its_cause(name: str, data: bytes, cause: str) -> None:
    with pytest.raises(InvalidInputError, match=cause):
        parse_file(name, data)


def test_damaged_file_raises_no_other_error() -> None:
    whole, generator = pdf(lines("One two.", "Three.")), random.Random(0)
    for _ in range(20):
        damaged = bytearray(whole)
        for _ in range(5):
            damaged[generator.randrange(len(whole))] = generator.randrange(256)
        with suppress(InvalidInputError):
            parse_file("a.pdf", bytes(damaged))
