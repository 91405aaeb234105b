"""An export as CSV, with one row for each event."""

import csv
import json
import re
from collections.abc import Iterable
from typing import TextIO

from selfrag.frontends.cli.shared import printable
from selfrag.record.describe import event_detail, event_kind, words_for
from selfrag.record.events import join
from selfrag.v1.trace_pb2 import Outcome

_COLUMNS = ("sequence", "time", "request_id", "kind", "end_user", "subject", "labels", "detail", "outcome")
_CELL_CHARACTERS = 32_000  # Excel's limit is a little more, and it spills the rest into new rows.
# A spreadsheet would run these as a formula, or read them as a number or a date and change them.
_NEEDS_APOSTROPHE = re.compile(r"\s*[=+\-@＝＋－＠']|(?=\D*\d)[\s\d.,:/%$€£eE+-]+\Z")


def write_csv(lines: Iterable[str], file: TextIO) -> None:
    file.write("\ufeff")  # Without it, Excel reads UTF-8 as the local code page.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*_COLUMNS, "support", "sources", "confidence"])
    for record in map(json.loads, lines):
        if "body" not in record:
            continue
        event = join(record["body"], record.get("text"))
        scope, result = event.scope, event.result
        segments = [*result.answer.segments, *result.verification.segments]
        labels = "; ".join(f"{key}={value}" for key, value in sorted(scope.labels.items()))
        citations = (citation for segment in segments for citation in segment.citations)
        sources = "\n".join(f"{cited.document_id} v{cited.version}: {cited.quote}" for cited in citations)
        detail = result.answer.text or event_detail(event)
        cells = [event.request_id, event_kind(event), scope.end_user, scope.subject, labels, detail]
        writer.writerow(
            [
                record["sequence"],
                event.time.ToJsonString(),
                *map(as_text, cells),
                words_for(Outcome, result.answer.outcome),
                min((round(segment.support, 4) for segment in segments), default=""),
                as_text(sources),
                round(result.answer.confidence, 4) if result.answer.HasField("confidence") else "",
            ]
        )


def as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would not leave as it is."""
    cell = printable(cell if len(cell) <= _CELL_CHARACTERS else cell[:_CELL_CHARACTERS] + "…")
    return f"'{cell}" if _NEEDS_APOSTROPHE.match(cell) else cell
