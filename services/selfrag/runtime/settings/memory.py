"""What conversations keep. docs/conversations.md is the reference."""

from pydantic import Field

from selfrag.runtime.settings.section import Section


class MemorySettings(Section):
    window_turns: int = Field(default=6, ge=1, le=50)
