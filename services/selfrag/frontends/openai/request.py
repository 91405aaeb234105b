"""A chat request, read as a question and its history.

Sampling parameters such as `temperature` are ignored, because chat applications send them by default.
A parameter that asks for another kind of reply, such as JSON or a tool call, is refused.
"""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError, field_validator

from selfrag import limits
from selfrag.errors import InvalidInputError
from selfrag.frontends.openai.errors import ParameterError
from selfrag.frontends.prose import strip_markup
from selfrag.v1.question_pb2 import Turn

# For each parameter, the values that a text answer satisfies.
_SUPPORTED_VALUES: dict[str, list[object]] = {
    "n": [1],
    "response_format": [{"type": "text"}],
    "modalities": [["text"]],
    "tool_choice": ["none", "auto"],
    "function_call": ["none", "auto"],
    "logprobs": [False],
}


class Part(BaseModel):
    type: str
    text: str = ""


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: list[Part] = Field(default_factory=list, fail_fast=True)

    @field_validator("content", mode="before")
    @classmethod
    def _as_parts(cls, content: Any) -> Any:
        if content is None or isinstance(content, str):
            return [{"type": "text", "text": content or ""}]
        if not isinstance(content, list):
            raise ValueError("give text, or a list of parts")
        return content

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if part.type == "text").strip()


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel, extra="allow"):
    model: str
    messages: list[Message] = Field(fail_fast=True)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: str | None = None
    # OpenAI's successor to `user`.
    safety_identifier: str | None = None
    metadata: dict[str, str] | None = None

    def instructions(self) -> str:
        """Join the system messages. Long ones are cut, not refused, since the user cannot shorten them."""
        given = (message.text for message in self.messages if message.role in ("system", "developer"))
        return "\n\n".join(given)[: limits.INSTRUCTION_CHARACTERS]

    def question_and_history(self) -> tuple[str, list[Turn]]:
        # Some chat applications end with an empty assistant message, as a placeholder for the reply.
        turns = [
            message
            for message in self.messages
            if message.role == "user" or (message.role == "assistant" and message.text)
        ]
        if not turns or turns[-1].role != "user":
            raise ParameterError("messages", "the conversation must end with the user's question")
        if other := [part.type for part in turns[-1].content if part.type != "text"]:
            raise ParameterError("messages", f"a question is text alone, and this one has {other[0][:40]!r}")
        return turns[-1].text, _history(turns[:-1])


def read_request(body: bytes) -> ChatRequest:
    try:
        request = ChatRequest.model_validate_json(body)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        problem = fault["msg"].removeprefix("Value error, ")
        if not fault["loc"]:
            raise InvalidInputError(f"the body must be a JSON object: {problem}") from None
        raise ParameterError(".".join(map(str, fault["loc"]))[:80], problem) from None
    for name, value in (request.model_extra or {}).items():
        if name in _SUPPORTED_VALUES and value is not None and value not in _SUPPORTED_VALUES[name]:
            raise ParameterError(name, "not supported; the reply is always one answer, in text")
    return request


def _history(messages: Sequence[Message]) -> list[Turn]:
    """Return the latest turns that fit, since the user cannot shorten what a chat application sends."""
    turns: list[Turn] = []
    room = limits.HISTORY_CHARACTERS
    for message in reversed(messages):
        text = strip_markup(message.text) if message.role == "assistant" else message.text
        room -= len(text)
        if room < 0 or len(turns) == limits.HISTORY_TURNS:
            break
        if text:
            turns.append(Turn(role=message.role, text=text))
    return turns[::-1]
