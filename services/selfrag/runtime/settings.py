"""Every setting, read from SELFRAG_* environment variables. docs/settings.md is the reference."""

from pathlib import Path
from typing import Any

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from selfrag.core.errors import InvalidInputError


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ModelSettings(Section):
    cache_dir: Path = Field(default_factory=lambda: platformdirs.user_cache_path("selfrag") / "models")
    threads: int = Field(default=0, ge=0)


class GenerationSettings(Section):
    model: str = "google/flan-t5-base"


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


class Addresses(Section):
    """Where the gateway finds the services that do not run in its own process."""

    generation: str | None = None
    retrieval: str | None = None
    critique: str | None = None
    selection: str | None = None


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
