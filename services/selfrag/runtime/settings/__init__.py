"""Every setting, read from SELFRAG_* environment variables. docs/reference/settings.md is the reference."""

from typing import Any, Literal, Self

import platformdirs
from pydantic import Field, HttpUrl, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from selfrag.errors import InvalidInputError
from selfrag.runtime.settings.memory import MemorySettings
from selfrag.runtime.settings.section import Section, UserPath
from selfrag.runtime.settings.security import AuthSettings, ConsoleSettings, LimitSettings, TlsSettings
from selfrag.runtime.settings.telemetry import TelemetrySettings


class ModelSettings(Section):
    cache_dir: UserPath = Field(default_factory=lambda: platformdirs.user_cache_path("selfrag") / "models")
    threads: int = Field(default=0, ge=0)
    # For the critics and the embedders. The generator has a setting of its own.
    device: Literal["auto", "cpu", "cuda"] = "auto"


class GenerationSettings(Section):
    backend: Literal["embedded", "tgi", "vllm", "llamacpp", "openai"] = "embedded"
    # Unset means the embedded default, or the one model that the server has.
    model: str | None = None
    # Unset means "small" for a model of the T5 family, and "capable" for any other.
    profile: Literal["small", "capable"] | None = None
    window: int | None = Field(default=None, ge=16)
    demonstrations: UserPath | None = None
    # For the embedded engine.
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["int8", "float16", "float32"] = "int8"
    # For a server.
    url: HttpUrl | None = None
    api_key: SecretStr | None = None
    revision: str = "unknown"
    top_logprobs: int = Field(default=20, ge=0, le=1000)
    max_concurrency: int = Field(default=32, ge=1)
    timeout_seconds: float = Field(default=120, gt=0)
    retry_seconds: float = Field(default=20, ge=0)

    @model_validator(mode="after")
    def _server_has_url(self) -> Self:
        if (self.backend == "embedded") != (self.url is None):
            raise ValueError("set BACKEND to tgi, vllm, llamacpp or openai and give its URL, or set neither")
        if self.url and (self.url.username or self.url.query):
            raise ValueError("the URL cannot hold a login or a query; a key goes in API_KEY")
        return self


class RetrievalSettings(Section):
    embedder: str = "sentence-transformers/all-mpnet-base-v2"
    qdrant_url: str | None = None
    qdrant_api_key: SecretStr | None = None
    qdrant_ca_file: UserPath | None = None
    # For a new index. Unset means the server's default.
    qdrant_replication_factor: int | None = Field(default=None, ge=1)
    cache_size: int = Field(default=1024, ge=0)


class JudgeSettings(Section):
    url: HttpUrl
    model: str
    api_key: SecretStr | None = None
    timeout_seconds: float = Field(default=120, gt=0)


class CritiqueSettings(Section):
    retrieve_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    relevance_model: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    support_model: str = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
    support_layout: Literal["pair", "factcg"] = "pair"
    utility_model: str = "deepset/roberta-base-squad2"
    aggregator: UserPath | None = None
    skip_planted: bool = True
    judge: JudgeSettings | None = None


class AuditSettings(Section):
    keys_file: UserPath | None = None
    retention_days: int = Field(default=365, ge=0, le=36_500)
    review_below: float = Field(default=0.7, ge=0, le=1)
    review_below_confidence: float = Field(default=0.55, ge=0, le=1)
    review_sample: float = Field(default=0.02, ge=0, le=1)


class KafkaSettings(Section):
    brokers: str | None = None
    topic: str = Field(default="selfrag.audit", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,248}$")
    include_text: bool = False
    checkpoint_seconds: float = Field(default=10, gt=0, le=86_400)
    max_message_bytes: int = Field(default=1_000_000, ge=2_000, le=50_000_000)
    timeout_seconds: float = Field(default=30, ge=1, le=300)
    # For a broker that cannot negotiate one.
    api_version: str | None = Field(default=None, pattern=r"^[1-9]\.\d$")
    # For a topic that the relay creates. Unset means the broker's replication and the log's retention.
    partitions: int = Field(default=6, ge=1, le=10_000)
    replication_factor: int | None = Field(default=None, ge=1, le=100)
    retention_days: int | None = Field(default=None, ge=0, le=36_500)
    tls: bool = False
    tls_ca_file: UserPath | None = None
    tls_cert_file: UserPath | None = None
    tls_key_file: UserPath | None = None
    tls_key_password: SecretStr | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.brokers.split(",")] if self.brokers else []

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        for host, _, port in (server.rpartition(":") for server in self.servers):
            if not host or set(host) & set("/@ ") or not port.isdecimal() or not 0 < int(port) < 2**16:
                raise ValueError("BROKERS takes HOST:PORT, or several with commas between them")
        if not self.tls and (self.tls_ca_file or self.tls_cert_file):
            raise ValueError("a certificate is set, but TLS is not true")
        if not self.tls_cert_file and (self.tls_key_file or self.tls_key_password):
            raise ValueError("a TLS key needs its TLS_CERT_FILE")
        if len({not value for value in (self.sasl_mechanism, self.sasl_username, self.sasl_password)}) > 1:
            raise ValueError("set all of SASL_MECHANISM, SASL_USERNAME and SASL_PASSWORD, or none")
        return self


class FinetuneSettings(Section):
    consumer_group: str = "selfrag-finetune"
    # Unset means the audit topic's name and ".dead-letter".
    dead_letter_topic: str | None = None
    # A comma-separated list.
    excluded_tenants: str = ""
    low_support: float = Field(default=0.5, ge=0, le=1)
    supported_share: float = Field(default=0.5, ge=0, le=1)
    name_model: str = "dslim/bert-base-NER"
    teacher: str | None = None

    def excludes(self, tenant: str) -> bool:
        return tenant in (name.strip() for name in self.excluded_tenants.split(","))


class ShadowSettings(Section):
    # The candidate: a checkpoint that the gateway's process runs, or else a second generation service.
    model: str | None = None
    address: str | None = None
    share: float = Field(default=0.1, ge=0, le=1)
    # Shadow requests run only while they and the live calls that use models are at most this many.
    max_running: int = Field(default=1, ge=1)

    @model_validator(mode="after")
    def _has_one_candidate(self) -> Self:
        if self.model and self.address:
            raise ValueError("set MODEL or ADDRESS, not both")
        return self


class Addresses(Section):
    """Where the gateway finds the services that do not run in its own process."""

    generation: str | None = None
    retrieval: str | None = None
    critique: str | None = None
    selection: str | None = None
    audit: str | None = None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SELFRAG_", env_nested_delimiter="__", env_ignore_empty=True, frozen=True
    )

    data_dir: UserPath = Field(default_factory=lambda: platformdirs.user_data_path("selfrag"))
    disk_reserve_mb: int = Field(default=256, ge=32)
    database_url: SecretStr | None = None
    listen: str = "127.0.0.1:50051"
    # A plaintext port with the health service alone, for probes that cannot speak TLS.
    health_listen: str | None = None
    # The API key or OIDC token that a command, or the finetune consumer, sends to the gateway.
    token: SecretStr | None = None
    timeout_seconds: float = Field(default=300, gt=0, le=86_400)
    # Fields of selfrag.v1.Policy. The gateway checks them when it starts.
    policy: dict[str, Any] = Field(default_factory=dict)
    addresses: Addresses = Addresses()
    models: ModelSettings = Field(default_factory=ModelSettings)
    generation: GenerationSettings = GenerationSettings()
    retrieval: RetrievalSettings = RetrievalSettings()
    critique: CritiqueSettings = CritiqueSettings()
    audit: AuditSettings = AuditSettings()
    memory: MemorySettings = MemorySettings()
    auth: AuthSettings = AuthSettings()
    tls: TlsSettings = TlsSettings()
    limits: LimitSettings = LimitSettings()
    console: ConsoleSettings = ConsoleSettings()
    telemetry: TelemetrySettings = TelemetrySettings()
    kafka: KafkaSettings = KafkaSettings()
    finetune: FinetuneSettings = FinetuneSettings()
    shadow: ShadowSettings = ShadowSettings()


def load_settings(**overrides: Any) -> Settings:
    """Read the environment, and report every wrong setting in one line."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        faults = (
            f"SELFRAG_{'__'.join(map(str, fault['loc'])).upper()}: "
            + (
                "no such setting"
                if fault["type"] == "extra_forbidden"
                else fault["msg"].removeprefix("Value error, ")
            )
            for fault in error.errors()
        )
        raise InvalidInputError("; ".join(faults)) from None
    except SettingsError as error:
        raise InvalidInputError(
            f"{error}; set a section's fields one by one, as in SELFRAG_POLICY__PRESET"
        ) from None
