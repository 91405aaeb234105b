"""`selfrag chat`."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Unpack

import click

from selfrag.errors import InvalidInputError, NotFoundError, SelfRagError
from selfrag.frontends.cli.options import filter_options, policy_options
from selfrag.frontends.cli.shared import (
    connected,
    emit,
    emit_json,
    json_option,
    printable,
    require_utf8,
    wants_json,
)

if TYPE_CHECKING:
    from selfrag.client import AnswerOptions, Client

_TELL = "/tell"


@click.command()
@click.option("--resume", metavar="ID", help="Go on with this conversation.")
@click.option("--span-subject", is_flag=True, help="Also recall your other conversations about --subject.")
@click.option("--explain", is_flag=True, help="Show every decision with its probabilities.")
@policy_options
@filter_options
@json_option
@partial(connected, shared=True)
def chat(
    client: "Client", resume: str | None, span_subject: bool, **options: Unpack["AnswerOptions"]
) -> None:
    """Hold a conversation, a question a line, until Ctrl-D or Ctrl-C. "/tell FACT" gives it a fact."""
    if resume is None:
        conversation = client.conversations.create(span_subject=span_subject)
    elif span_subject:
        raise click.UsageError("--span-subject is for a new conversation; a resumed one keeps its own choice")
    else:
        conversation = client.conversations.get(resume).conversation
        if client.scope.subject not in ("", conversation.subject):
            raise InvalidInputError(f"the conversation {conversation.id} is not about that --subject")
        client = client.scoped(subject=conversation.subject)
    options["conversation_id"] = conversation.id
    click.echo(f"Conversation {conversation.id}. Add `--resume {conversation.id}` to return to it.", err=True)

    interactive, refused = bool(sys.stdin and sys.stdin.isatty()), 0
    try:
        for line in filter(None, map(str.strip, _typed_lines() if interactive else _piped_lines())):
            try:
                _take_turn(client, line, options, echo=not interactive)
            except SelfRagError as error:
                # A person can try again. In a script, later lines may rest on the turn that failed.
                can_continue = interactive or isinstance(error, InvalidInputError)
                if isinstance(error, NotFoundError) or not can_continue:
                    raise
                refused += 1
                click.echo(printable(f"error: {error}"), err=True)
    except KeyboardInterrupt:
        click.echo(err=True)
        sys.exit(0 if interactive else 130)
    if refused and not interactive:
        sys.exit(1)


def _take_turn(client: "Client", line: str, options: "AnswerOptions", *, echo: bool) -> None:
    from selfrag.frontends.cli.render import show_stream

    require_utf8(line, "line")
    conversation_id = options["conversation_id"]
    if echo and not wants_json():
        click.secho(f"> {printable(line)}", bold=True)
    if line.split()[0] == _TELL:
        request_id = client.conversations.tell(conversation_id, line.removeprefix(_TELL).strip())
        emit({"conversation_id": conversation_id, "request_id": request_id}, "Noted.\n")
    elif re.fullmatch(r"/[a-z]+", line):
        raise InvalidInputError(f"there is no command {line[:40]}; type a question, {_TELL} FACT or Ctrl-D")
    elif wants_json():
        emit_json(client.answer(line, **options), conversation_id=conversation_id)
    else:
        show_stream(client.stream_answer(line, **options), line)
        click.echo()


def _typed_lines() -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  It gives `input` its editing keys.
    with suppress(EOFError):
        while True:
            yield input("> " if sys.stdout.isatty() else "")
    click.echo(err=True)


def _piped_lines() -> Iterator[str]:
    for line in sys.stdin.buffer if sys.stdin else ():
        yield line.decode("utf-8-sig", "surrogateescape")
