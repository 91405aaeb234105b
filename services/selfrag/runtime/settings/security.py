"""Who may call, how often, and over which channels. docs/guides/security.md is the reference."""

from typing import Literal, Self

from pydantic import Field, SecretStr, model_validator

from selfrag.runtime.settings.section import Section, UserPath

_ROOT_KEY_CHARACTERS = 32


class AuthSettings(Section):
    enabled: bool = False
    # Lets a gateway with no authentication, or another service with no mutual TLS, leave loopback.
    allow_unauthenticated: bool = False
    # The operator's key, with which the first API keys are created.
    root_key: SecretStr | None = None
    # How long an API key is cached, and so how long a revoked key may still work.
    cache_seconds: float = Field(default=10, ge=0, le=300)
    oidc_issuer: str | None = None
    oidc_audience: str | None = None
    oidc_ca_file: UserPath | None = None
    # The tenant of every token, for an issuer whose tokens name none.
    oidc_tenant: str | None = None
    oidc_tenant_claim: str = "tenant"
    oidc_user_claim: str = "sub"
    oidc_groups_claim: str = "groups"
    oidc_roles_claim: str = "roles"
    # Given to every token, for an issuer whose tokens name no roles.
    oidc_default_role: Literal["ask", "ingest", "review"] | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (self.root_key or self.oidc_issuer) and not self.enabled:
            raise ValueError("ROOT_KEY or OIDC_ISSUER is set, but ENABLED is not true")
        if self.root_key and len(self.root_key.get_secret_value().strip()) < _ROOT_KEY_CHARACTERS:
            raise ValueError(
                f"ROOT_KEY needs {_ROOT_KEY_CHARACTERS} characters or more; `openssl rand -hex 32` makes one"
            )
        if bool(self.oidc_issuer) != bool(self.oidc_audience):
            raise ValueError("set both OIDC_ISSUER and OIDC_AUDIENCE, or neither")
        return self


class TlsSettings(Section):
    # For the gateway and its HTTP frontends.
    cert_file: UserPath | None = None
    key_file: UserPath | None = None
    # For a command or the finetune consumer: who signed the gateway's certificate.
    ca_file: UserPath | None = None
    # For mutual TLS between the services.
    internal_ca_file: UserPath | None = None
    internal_cert_file: UserPath | None = None
    internal_key_file: UserPath | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("set both CERT_FILE and KEY_FILE, or neither")
        if len({not self.internal_ca_file, not self.internal_cert_file, not self.internal_key_file}) > 1:
            raise ValueError("set all of INTERNAL_CA_FILE, INTERNAL_CERT_FILE and INTERNAL_KEY_FILE, or none")
        return self


class LimitSettings(Section):
    # For each tenant, in each gateway. 0 means no limit.
    requests_per_second: float = Field(default=0, ge=0)
    # For each of a gateway's queues. It learns how many calls to run at once, between the first two.
    min_running: int = Field(default=1, ge=1)
    max_running: int = Field(default=64, ge=1)
    max_waiting: int = Field(default=256, ge=0)
    # Connections are closed at this age, so that clients look the address up again and find new replicas.
    max_connection_seconds: float = Field(default=120, ge=1, le=86_400)


class ConsoleSettings(Section):
    enabled: bool = True
    # Unset means 127.0.0.1:8051 beside a gateway on its default port, and a free port beside any other.
    listen: str | None = None
    # Other host names by which browsers reach it, separated by commas.
    hosts: str = ""
    allow_unauthenticated: bool = False
