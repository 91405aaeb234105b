"""Finds SELFRAG_ variables that nothing reads, so that a misspelt setting is not silently ignored."""

import logging
import os
import re
from collections.abc import Iterator
from difflib import get_close_matches

from pydantic import BaseModel

from selfrag.runtime.settings import Settings

_PREFIX = "SELFRAG_"
# These are the defaults of command-line options.
_OPTIONS = ("SELFRAG_SERVER", "SELFRAG_TENANT", "SELFRAG_REVIEWER")
# Kubernetes gives every pod these for each Service, such as selfrag-gateway, in its namespace.
_SERVICE_LINK = re.compile(r"_(?:SERVICE_HOST|SERVICE_PORT(?:_\w+)?|PORT(?:_\d+_(?:TCP|UDP|SCTP)\w*)?)$")

logger = logging.getLogger(__name__)


def warn_of_unknown_variables() -> None:
    """Only a warning, since other tools may share the prefix. Loading refuses a wrong name in a section."""
    known = [*_OPTIONS, *_names(Settings, _PREFIX)]
    read = {*_OPTIONS, *(_PREFIX + name.upper() for name in Settings.model_fields)}
    in_cluster = "KUBERNETES_SERVICE_HOST" in os.environ
    for name in sorted(variable.upper() for variable, value in os.environ.items() if value):
        if not name.startswith(_PREFIX) or name.partition("__")[0] in read:
            continue
        if in_cluster and _SERVICE_LINK.search(name):
            continue
        close = get_close_matches(name, known, n=1, cutoff=0.85)
        hint = f"; did you mean {close[0]}?" if close else ""
        logger.warning("warning: %s is no setting, and is ignored%s", name, hint)


def _names(model: type[BaseModel], prefix: str) -> Iterator[str]:
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _names(field.annotation, f"{prefix}{name.upper()}__")
        else:
            yield prefix + name.upper()
