"""Traces, metrics and logs. docs/telemetry.md is the reference."""

from typing import Literal

from selfrag.runtime.settings.section import Section


class TelemetrySettings(Section):
    otlp_endpoint: str | None = None
    metrics_listen: str | None = None
    log_format: Literal["text", "json"] = "text"
