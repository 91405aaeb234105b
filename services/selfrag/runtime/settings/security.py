"""Who may call, how often, and over which channels. docs/security.md is the reference."""

from pydantic import Field, SecretStr

from selfrag.runtime.settings.section import Section, UserPath


class AuthSettings(Section):
    enabled: bool = False
    allow_unauthenticated: bool = False
    # The operator's key, which makes the first others.
    root_key: SecretStr | None = None
    oidc_issuer: str | None = None
    oidc_audience: str | None = None


class TlsSettings(Section):
    # For the gateway and its HTTP doors.
    cert_file: UserPath | None = None
    key_file: UserPath | None = None
    # For mutual TLS between the services.
    internal_ca_file: UserPath | None = None
    internal_cert_file: UserPath | None = None
    internal_key_file: UserPath | None = None


class LimitSettings(Section):
    # For each tenant, in each gateway. 0 means no limit.
    requests_per_second: float = Field(default=0, ge=0)
    max_running: int = Field(default=64, ge=1)
    max_waiting: int = Field(default=256, ge=0)


class ConsoleSettings(Section):
    enabled: bool = True
    # Unset means 127.0.0.1:8051 beside a gateway on its default port, and a free port beside any other.
    listen: str | None = None
    # Further names, between commas, by which browsers reach it.
    hosts: str = ""
    allow_unauthenticated: bool = False
