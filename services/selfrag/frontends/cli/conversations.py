"""`selfrag conversations`."""

from typing import TYPE_CHECKING

import click

from selfrag.frontends.cli.shared import client_options, emit, emit_json, printable, wants_json
from selfrag.frontends.messages import to_json

if TYPE_CHECKING:
    from selfrag.client import Client


@click.group()
def conversations() -> None:
    """List, show and delete the conversations of --user. `selfrag chat` holds one."""


@conversations.command("list")
@client_options
def list_conversations(client: "Client") -> None:
    """List conversations, the latest first. With --subject, only those about it."""
    found = list(client.conversations.list())
    if wants_json():
        emit_json({"conversations": [to_json(conversation) for conversation in found]})
    elif found:
        click.echo(f"{'ID':32}  {'LAST TURN (UTC)':16}  TURNS  TITLE")
        for conversation in found:
            time = conversation.update_time.ToDatetime()
            title = printable(conversation.title)
            click.echo(f"{conversation.id}  {time:%Y-%m-%d %H:%M}  {conversation.turn_count:5}  {title}")
    else:
        click.echo("No conversations. Start one with `selfrag chat`, or check --user.", err=True)


@conversations.command()
@click.argument("conversation_id", metavar="ID")
@click.option("--memories", is_flag=True, help="Print what it can recall, in place of its turns.")
@client_options
def show(client: "Client", conversation_id: str, memories: bool) -> None:
    """Print a conversation. Answers from restricted documents need --group."""
    from selfrag.frontends.cli.render import format_memory, format_turn

    found = client.conversations.get(conversation_id)
    if wants_json():
        emit_json(found)
    elif not found.turns:
        click.echo("The conversation has no turns.", err=True)
    else:
        blocks = map(format_memory, found.memories) if memories else map(format_turn, found.turns)
        click.echo(printable("\n\n".join(blocks)))


@conversations.command()
@click.argument("conversation_id", metavar="ID")
@click.option("--turn", "request_id", metavar="REQUEST_ID", help="Only this turn and its memories.")
@client_options
def delete(client: "Client", conversation_id: str, request_id: str | None) -> None:
    """Delete a conversation and its memories. The audit record keeps its own copy until that is erased."""
    if request_id is None:
        client.conversations.delete(conversation_id)
    else:
        client.conversations.delete_turn(conversation_id, request_id)
    deleted = request_id or conversation_id
    emit({"deleted": deleted}, f"deleted {deleted}")
