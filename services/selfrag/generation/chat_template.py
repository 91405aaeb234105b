"""Wraps a prompt in a model's own chat template."""

from datetime import UTC, datetime
from typing import NoReturn

from jinja2.sandbox import ImmutableSandboxedEnvironment

from selfrag.errors import PreconditionError

NO_TEMPLATE = "\n\nAnswer:"
_PLAIN = "{{ bos_token }}{{ messages[0].content }}" + NO_TEMPLATE


class ChatTemplate:
    """A model with no template gets the prompt and "Answer:"."""

    def __init__(self, source: str | None, bos_token: str | None, eos_token: str | None) -> None:
        # The options and globals are those with which transformers renders templates.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.globals.update(
            bos_token=bos_token or "",
            eos_token=eos_token or "",
            raise_exception=_refuse,
            strftime_now=lambda pattern: datetime.now(UTC).strftime(pattern),
        )
        self._template = environment.from_string(source or _PLAIN)

    def render(self, user: str, reply: str) -> str:
        messages = [{"role": "user", "content": user}]
        opening = self._template.render(messages=messages, add_generation_prompt=True, enable_thinking=False)
        return with_reply(opening, reply)


def with_reply(opening: str, reply: str) -> str:
    return opening + (" " if reply and not opening[-1].isspace() else "") + reply


def _refuse(message: str) -> NoReturn:
    raise PreconditionError(f"the model's chat template refused the prompt: {message}")
