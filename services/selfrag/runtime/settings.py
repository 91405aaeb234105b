"""Every setting, read from SELFRAG_* environment variables. docs/settings.md is the reference."""

from pathlib import Path
from typing import Any, Literal, Self

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from selfrag.core.errors import InvalidInputError


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ModelSettings(Section):
    cache_dir: Path = Field(default_factory=lambda: platformdirs.user_cache_path("selfrag") / "models")
    threads: int = Field(default=0, ge=0)


class GenerationSettings(Section):
    backend: Literal["embedded", "tgi", "vllm", "llamacpp", "openai"] = "embedded"
    # Unset means the embedded default, or the one model that the server has.
    model: str | None = None
    window: int | None = Field(default=None, ge=16)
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
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    qdrant_url: str | None = None
    qdrant_api_key: SecretStr | None = None
    cache_size: int = Field(default=1024, ge=0)


class CritiqueSettings(Section):
    retrieve_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    relevance_model: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    support_model: str = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
    utility_model: str = "deepset/roberta-base-squad2"


class AuditSettings(Section):
    keys_file: Path | None = None
    retention_days: int = Field(default=365, ge=0, le=36_500)
    review_below: float = Field(default=0.7, ge=0, le=1)


class KafkaSettings(Section):
    brokers: str | None = None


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

    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("selfrag"))
    database_url: SecretStr | None = None
    listen: str = "127.0.0.1:50051"
    timeout_seconds: float = Field(default=300, gt=0)
    # Fields of selfrag.v1.Policy. The gateway checks them when it starts.
    policy: dict[str, Any] = Field(default_factory=dict)
    addresses: Addresses = Addresses()
    models: ModelSettings = Field(default_factory=ModelSettings)
    generation: GenerationSettings = GenerationSettings()
    retrieval: RetrievalSettings = RetrievalSettings()
    critique: CritiqueSettings = CritiqueSettings()
    audit: AuditSettings = AuditSettings()
    kafka: KafkaSettings = KafkaSettings()


def load_settings(**overrides: Any) -> Settings:
    """Read the environment, and report every wrong setting in one line."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        faults = (
            f"SELFRAG_{'__'.join(map(str, fault['loc'])).upper()}: "
            + ("no such setting" if fault["type"] == "extra_forbidden" else fault["msg"])
            for fault in error.errors()
        )
        raise InvalidInputError("; ".join(faults)) from None
    except SettingsError as error:
        raise InvalidInputError(f"a SELFRAG_ setting cannot be read: {error}") from None
