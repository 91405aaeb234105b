"""Times as reviewers type them."""

import re
from datetime import UTC, datetime, timedelta

from selfrag.errors import InvalidInputError

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_time(text: str, *, end_of_day: bool = False) -> datetime:
    """Read an ISO 8601 date or time, in UTC unless it names a zone, or an age such as "30d"."""
    text = text.strip()
    try:
        if age := re.fullmatch(r"(\d+)([mhdw])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        time = datetime.fromisoformat(text)
        whole_day = end_of_day and len(text) <= len("2000-01-01")
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC) + timedelta(days=whole_day)
    except (OverflowError, ValueError):
        raise InvalidInputError(
            f"{text[:40]!r} is not a time; write 2026-03-31, 2026-03-31T14:00+02:00, or an age such as 30d"
        ) from None
