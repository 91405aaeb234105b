"""Markdown and HTML."""

import pytest

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats import parse_file
from selfrag.text.sentences import split_sentences


def blocks(name: str, source: str) -> list[str]:
    return parse_file(name, source.encode()).text.split("\n\n")


def test_rows_keep_their_heading_and_column_names() -> None:
    parsed = parse_file(
        "fees.md",
        "# Fees\n## Gold\n| Service | Fee |\n|-|-|\n| Transfer | free |\n\n##Basic\n"
        "<table><tr><th>Service<th>Fee<tr><td>Transfer<td>5 €</table>\n".encode(),
    )
    assert parsed.title == "Fees"
    assert [(b.section, parsed.text[b.start : b.end]) for b in parsed.blocks if b.kind == "row"] == [
        (("Fees", "Gold"), "Service: Transfer; Fee: free"),
        (("Fees", "Basic"), "Service: Transfer; Fee: 5 €"),
    ]


def test_each_heading_item_and_row_is_one_sentence() -> None:
    text = parse_file("a.md", b"# Kit\nBring\n**these**:\n1. a hat\n2. a coat\n\n|A|B|\n|-|-|\n|1|2|").text
    sentences = [text[start:end] for start, end in split_sentences(text)]
    assert sentences == ["Kit", "Bring these:", "1. a hat", "2. a coat", "A: 1; B: 2"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("See [the *rules*](http://x.test) &amp; `a<b`.", ["See the rules & a<b."]),
        ("```\n##Code\n  kept\n```", ["##Code\n  kept"]),
        ("#1 priority is #general", ["#1 priority is #general"]),
        ("Dear <Employee Name>, set <title> now.", ["Dear <Employee Name>, set <title> now."]),
        ("Limit ~~500~~ 300", ["Limit [deleted: 500] 300"]),
        ("---\nNot front matter.\n\n---\nText", ["Not front matter.", "Text"]),
    ],
)
def test_markdown_loses_its_markup_and_nothing_else(source: str, expected: list[str]) -> None:
    assert blocks("a.md", source) == expected


@pytest.mark.parametrize(
    "front", ['---\ntitle: "Fees: 2024"\ntags: [a]\n---', "+++\ntitle = 'Fees: 2024'\n+++"]
)
def test_front_matter_gives_the_title(front: str) -> None:
    parsed = parse_file("a.md", f"{front}\n# Other\n".encode())
    assert (parsed.title, parsed.text) == ("Fees: 2024", "Other")


def test_subheading_is_not_taken_for_the_title() -> None:
    assert parse_file("a.md", b"## Gold\n## Basic").title == ""


def test_html_keeps_what_a_reader_sees() -> None:
    parsed = parse_file(
        "a.html",
        b"<title>Fees</title><style>p{}</style><nav>Home</nav><script>x()</script><p hidden>No</p>"
        b"<h2>Gold<a href='#gold'>#</a></h2>Loose <!-- no -->text<p>10<sup>6</sup>&nbsp;a<br>b&#0;</p>"
        b"<ol start=4><li><p>Four</ol></body></html>After",
    )
    assert parsed.title == "Fees"
    assert parsed.text.split("\n\n") == ["Gold", "Loose text", "10⁶ a b\ufffd", "4. Four", "After"]


@pytest.mark.parametrize("encoding", ["koi8-r", "utf-8"])
def test_declared_charset_counts_unless_the_bytes_are_unicode(encoding: str) -> None:
    assert parse_file("a.html", "<meta charset=koi8-r>Да".encode(encoding)).text == "Да"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            "<tr><th rowspan=2>Plan<th colspan=2>Fee<tr><th>Home<th>Abroad"
            "<tr><td rowspan=2>Gold<td>1<td>2<tr><td colspan=2>free",
            ["Plan: Gold; Fee Home: 1; Fee Abroad: 2", "Plan: Gold; Fee Home, Fee Abroad: free"],
        ),
        ("<tr><td>New Year<td>January 1<tr><td>May Day<td>May 1", ["New Year: January 1", "May Day: May 1"]),
        (
            "<tr><td>New Year<td>January 1<td>paid<tr><td>May Day<td>May 1<td>paid",
            ["New Year; January 1; paid", "May Day; May 1; paid"],
        ),
        (
            "<tr><td>Day 1<td>Day 2<td>Day 3<tr><td>Room 4<td>off<td>off",
            ["Day 1: Room 4; Day 2: off; Day 3: off"],
        ),
        ("<tr><th>Owner<td>Ann<tr><th>Size<td>5", ["Owner: Ann", "Size: 5"]),
        ("<tr><td>Service<td>Fee<tr><td>Card<td>5 €", ["Service: Card; Fee: 5 €"]),
        (
            "<tr><td><b>Name</b><td><b>Role</b><tr><td>Ann<td><p>Chair<p>Clerk",
            ["Name: Ann; Role: Chair, Clerk"],
        ),
        (
            "<caption>Fees</caption><tr><th>A<th>B<tr><td colspan=2>Cards<tr><td>1<td>2",
            ["Fees", "Cards", "A: 1; B: 2"],
        ),
        ("<tr><td><h1>Page</h1>Text<td>Side", ["Page", "Text", "Side"]),
        ("<tr><td>A<td>B</tr><div>Misplaced</div>", ["A", "B", "Misplaced"]),
    ],
)
def test_table_shapes(rows: str, expected: list[str]) -> None:
    assert blocks("a.html", f"<table>{rows}</table>") == expected


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("a.html", "<table><tr><td colspan=999999999>a<td>b</table>", "1,000 columns"),
        ("a.html", "<div>" * 5_000 + "deep", "nested"),
        ("a.md", ">" * 5_000 + " deep", "nested"),
        ("a.csv", "x" * 50_000 + ",y\n" + "a,b\n" * 1_000, "10,000,000 characters"),
    ],
    ids=["colspan", "html-depth", "markdown-depth", "repeated-header"],
)
def test_absurd_structure_is_refused(name: str, source: str, cause: str) -> None:
    with pytest.raises(InvalidInputError, match=cause):
        parse_file(name, source.encode())


@pytest.mark.parametrize(
    "front",
    [
        "---\nEffective: 2025-01-01 # Agreed.\nsupersedes:\n- a.md\n- 'b c.md'\nowner:\n  name: Ann\n---",
        "---\neffective: '2025-01-01'\nsupersedes: [a.md, b c.md]\nexpires: null\n---",
        '+++\neffective = 2025-01-01\nsupersedes = [\n  "a.md",\n  "b c.md",\n]\n[owner]\nname = "Ann"\n+++',
    ],
)
def test_front_matter_fields_become_properties(front: str) -> None:
    properties = parse_file("a.md", f"{front}\nText".encode()).properties
    assert properties == {"effective": "2025-01-01", "supersedes": "a.md\nb c.md"}


def test_markdown_table_keeps_markup_short_rows_and_extra_cells() -> None:
    source = "A | B\n-|-\n[x][1] | `a\\|b` <Name>\n| 1 < 2\n3 | 4 | extra\n# Next\n[1]: /url"
    assert blocks("a.md", source) == ["A: x; B: a|b <Name>", "A: 1 < 2", "A: 3; B: 4; extra", "Next"]


def test_table_around_a_table_keeps_its_header_unless_it_lays_out_a_page() -> None:
    inner = "<tr><td>North<td><table><tr><th>Grade<th>Fee<tr><td>A<td>5</table></table>"
    assert blocks("a.html", f"<table><tr><td>Region<td>Rates{inner}") == [
        "Region: North; Rates: Grade: A; Fee: 5"
    ]
    menu = "<table><tr><td><a href=/>Home</a><td>Help"
    assert blocks("a.html", menu + inner) == ["Home", "Help", "North", "Grade: A; Fee: 5"]


def test_unmarked_second_header_row_names_the_columns_under_a_merged_one() -> None:
    rows = "<tr><th rowspan=2>Plan<th colspan=2>Fee<tr><td>Home<td>Abroad<tr><td>Gold<td>1<td>2"
    assert blocks("a.html", f"<table>{rows}</table>") == ["Plan: Gold; Fee Home: 1; Fee Abroad: 2"]


def test_mathml_fraction_is_not_read_as_one_number() -> None:
    assert blocks("a.html", "Pay <math><mfrac><mn>1</mn><mn>2</mn></mfrac></math> now") == ["Pay 1/2 now"]
