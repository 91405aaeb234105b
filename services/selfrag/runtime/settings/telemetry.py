"""Traces, metrics and logs. docs/guides/telemetry.md is the reference."""

from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from selfrag.runtime.settings.section import Section


class TelemetrySettings(Section):
    # A receiver of OTLP over gRPC, such as http://collector:4317. Unset means no traces.
    otlp_endpoint: str | None = None
    trace_ratio: float = Field(default=1, ge=0, le=1)
    # HOST:PORT for /metrics. The files in infra/ expect port 9464. Unset means no metrics.
    metrics_listen: str | None = None
    log_format: Literal["text", "json"] = "text"
    # Log the messages of exceptions and libraries too, which may quote users' text.
    log_unredacted: bool = False

    @field_validator("otlp_endpoint")
    @classmethod
    def _is_a_receiver(cls, value: str | None) -> str | None:
        if value is not None:
            try:
                url = urlsplit(value)
                bare = url.path in ("", "/") and "@" not in url.netloc and not (url.query or url.fragment)
                valid = url.scheme in ("http", "https") and url.hostname and url.port and bare
            except ValueError:
                valid = False
            if not valid:
                raise ValueError("give http://HOST:PORT or https://HOST:PORT, with no login or path")
        return value

    @field_validator("metrics_listen")
    @classmethod
    def _is_an_address(cls, value: str | None) -> str | None:
        if value is not None:
            host, _, port = value.rpartition(":")
            if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
                raise ValueError("give HOST:PORT")
        return value
