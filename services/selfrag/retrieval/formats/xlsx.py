"""Excel workbooks: every sheet under its name, with its values as they are displayed."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import date, time, timedelta
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from selfrag.retrieval.formats.blocks import Builder, Parsed, one_line
from selfrag.retrieval.formats.drawings import GRAPHICS, write_graphic, write_paragraphs
from selfrag.retrieval.formats.limits import check_table_size
from selfrag.retrieval.formats.number_formats import display_date, display_number
from selfrag.retrieval.formats.office import Package, local_name, reference
from selfrag.retrieval.formats.sheets import Sheet, write_sheet
from selfrag.retrieval.formats.tables import Cell


def parse(data: bytes) -> Parsed:
    package, builder = Package(data, "XLSX"), Builder()
    main = package.main_part("xl/workbook.xml")
    parts = package.related(main, "worksheet", "chartsheet")
    copy = package.copy({})
    with closing(openpyxl.load_workbook(copy, read_only=True, data_only=True, keep_links=False)) as workbook:
        worksheets = {worksheet.title: worksheet for worksheet in workbook.worksheets}
        for entry in package.xml(main).iterfind("{*}sheets/{*}sheet"):
            name, part = entry.get("name", ""), parts.get(reference(entry), "")
            if part not in package.names:
                builder.warnings.append(f'Sheet "{name}" was not read: it is missing, or holds only macros.')
                continue
            sheet = _read_cells(worksheets[name]) if name in worksheets else {}
            if uncalculated := _read_layout(package, part, sheet):
                builder.warnings.append(
                    f'Sheet "{name}" has {len(uncalculated):,} formulas with no saved result, from cell '
                    f"{uncalculated[0]}; open the workbook and save it again."
                )
            _mark_headers(package, part, sheet)
            drawings = package.related(part, "drawing").values()
            comments = list(_comments(package, part))
            if not (sheet or drawings or comments):
                continue
            # A first-level heading would become the title of the whole workbook.
            builder.add_heading(
                f"Sheet: {name}{'' if entry.get('state', 'visible') == 'visible' else ' (hidden)'}", 2
            )
            written = len(builder.texts)
            write_sheet(builder, sheet)
            for comment in comments:
                builder.add(comment)
            for drawing in drawings:
                write_paragraphs(builder, package.xml(drawing))
                for graphic in package.related(drawing, *GRAPHICS).values():
                    write_graphic(builder, package, graphic)
            if len(builder.texts) == written:
                builder.warnings.append(f'Sheet "{name}" was not read: it holds only pictures.')
    return builder.build(package.title())


def _read_cells(worksheet: Any) -> Sheet:
    worksheet.reset_dimensions()  # Some programs declare too small a range, and openpyxl would stop there.
    sheet: Sheet = defaultdict(dict)
    cells = 0
    for row in worksheet.iter_rows():
        for cell in row:
            if cell.value is not None and (text := one_line(_display(cell.value, cell.number_format))):
                text = f"[deleted: {text}]" if cell.font.strike else text
                sheet[cell.row][cell.column] = Cell(text, bool(cell.font.bold))
                cells += 1
        check_table_size(0, cells)
    return sheet


def _display(value: object, code: str | None) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return display_number(value, code or "General")
    if isinstance(value, date | time | timedelta):
        return display_date(value, code or "General")
    return str(value)


def _read_layout(package: Package, part: str, sheet: Sheet) -> list[str]:
    """Spread the merged cells, and list the formulas with no result. openpyxl streams neither."""
    uncalculated: list[str] = []
    last_row, covered = max(sheet, default=0), 0
    last_column = max((max(row) for row in sheet.values()), default=0)
    for element in package.stream(part, "{*}row", "{*}mergeCell"):
        if local_name(element) == "row":
            for cell in element.iterfind("{*}c[{*}f]"):
                if not cell.findtext("{*}v") and cell.get("t") not in ("str", "inlineStr"):
                    uncalculated.append(cell.get("r", "?"))
        else:
            left, top, right, bottom = range_boundaries(element.get("ref"))
            if merged := sheet.get(top, {}).get(left):
                for row in range(top, min(bottom, last_row) + 1):
                    columns = range(left, min(right, last_column) + 1)
                    check_table_size(len(columns), covered := covered + len(columns))
                    if row in sheet:
                        sheet[row].update(dict.fromkeys(columns, merged))
        element.clear()
    return uncalculated


def _mark_headers(package: Package, part: str, sheet: Sheet) -> None:
    """A range that was formatted as a table has a header, though its cells are not bold themselves."""
    for table in map(package.xml, package.related(part, "table").values()):
        left, top, right, _ = range_boundaries(table.get("ref"))
        if table.get("headerRowCount") != "0" and top in sheet:
            sheet[top] |= {
                at: Cell(cell.text, True) for at, cell in sheet[top].items() if left <= at <= right
            }


def _comments(package: Package, part: str) -> Iterator[str]:
    for name in package.related(part, "comments").values():
        for comment in package.xml(name).iter("{*}comment"):
            text = "".join(run.text or "" for run in comment.iter("{*}t"))
            yield f"Note on cell {comment.get('ref')}: {text}"
