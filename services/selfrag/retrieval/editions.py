"""When a document is in force, which documents it replaces, and which editions a search may use."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Self

from selfrag.errors import InvalidInputError
from selfrag.v1 import documents_pb2 as pb
from selfrag.v1.passage_pb2 import Filter

# For each date, the names that front matter may give it.
_DATE_PROPERTIES = {
    "effective_from": ("effective_from", "effective_date", "effective"),
    "effective_until": ("effective_until", "expires"),
}
_TIME_OF_DAY = re.compile(r"[Tt ]\d\d?:\d\d.*")


@dataclass(frozen=True)
class Edition:
    """Dates are written YYYY-MM-DD, so they compare as text. An empty one sets no bound."""

    effective_from: str = ""
    effective_until: str = ""
    supersedes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Period:
    """Selects the editions in force on `as_of`, and whose first day is from `earliest` to `latest`."""

    as_of: str = ""
    earliest: str = ""
    latest: str = ""

    @classmethod
    def of(cls, wanted: Filter) -> Self:
        """A filter with no dates selects what is in force today."""
        dates = wanted.as_of, wanted.effective_from_earliest, wanted.effective_from_latest
        as_of, earliest, latest = map(_iso_date, dates)
        if latest and latest < earliest:
            raise InvalidInputError(f"the range of dates ends on {latest}, before it starts on {earliest}")
        return cls(as_of, earliest, latest) if any(dates) else cls(datetime.now(UTC).date().isoformat())


def edition_of(document: pb.DocumentInput, properties: Mapping[str, str]) -> tuple[Edition, list[str]]:
    """Combine what the caller set with what the file says of itself, and name what could not be read."""
    given, warnings = document.edition, []
    dates = {name: _iso_date(getattr(given, name)) for name in _DATE_PROPERTIES}
    for name, keys in _DATE_PROPERTIES.items():
        if not dates[name] and (key := next(filter(properties.get, keys), None)):
            try:
                dates[name] = _iso_date(_TIME_OF_DAY.sub("", properties[key]))
            except InvalidInputError as error:
                warnings.append(f"The front matter's {key!r} was ignored: {error}.")
    # A file names its neighbours as a link would, so it need not know the prefix of its own id.
    folder = posixpath.join("/", posixpath.dirname(document.id))
    linked = properties.get("supersedes", "").splitlines()
    ids = given.supersedes or [
        posixpath.normpath(posixpath.join(folder, link)).lstrip("/") for link in linked
    ]
    edition = Edition(**dates, supersedes=tuple(sorted(set(ids) - {document.id})))
    if edition.effective_until and edition.effective_until < edition.effective_from:
        raise InvalidInputError(
            f"it ends on {edition.effective_until}, before it takes effect on {edition.effective_from}"
        )
    return edition, warnings


def _iso_date(text: str) -> str:
    try:
        return text and date.fromisoformat(text).isoformat()
    except ValueError:
        raise InvalidInputError(f"{text[:40]!r} is not a date such as 2025-01-31") from None
