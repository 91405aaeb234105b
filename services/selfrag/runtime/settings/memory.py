"""What conversations keep. docs/guides/conversations.md is the reference."""

from typing import Self

from pydantic import Field, model_validator

from selfrag.runtime.settings.section import Section, UserPath


class MemorySettings(Section):
    window_turns: int = Field(default=6, ge=1, le=40)
    kept_turns: int = Field(default=100, ge=1, le=500)
    # 0 means never.
    idle_days: int = Field(default=30, ge=0, le=36_500)
    min_similarity: float = Field(default=0.2, ge=-1, le=1)
    # Unset means the audit key file.
    keys_file: UserPath | None = None

    @model_validator(mode="after")
    def _keeps_the_window(self) -> Self:
        if self.kept_turns < self.window_turns:
            raise ValueError("KEPT_TURNS cannot be less than WINDOW_TURNS")
        return self
