"""Finds the accepted losses in an export. A log that was started afresh is intact, but is not complete."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress


def noting_losses(lines: Iterable[str], notes: list[str]) -> Iterator[str]:
    """Pass an export's lines on, and add a sentence to `notes` for each loss. Trust them once it verifies."""
    for line in lines:
        if '"loss"' in line:
            with suppress(LookupError, RecursionError, TypeError, ValueError):
                record = json.loads(line)
                time, loss = record["body"]["time"], record["body"]["loss"]
                notes.append(
                    f"Event {record['sequence']} accepts a loss on {time[:10]}: "
                    f"the {loss['store']} database {loss['fault']}."
                )
        yield line
