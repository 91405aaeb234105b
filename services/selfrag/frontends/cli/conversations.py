"""`selfrag conversations`."""

from typing import TYPE_CHECKING

import click

from selfrag.frontends.cli.shared import connected, emit_json, json_option, printable
from selfrag.frontends.messages import to_json

if TYPE_CHECKING:
    from selfrag.client import Client
    from selfrag.v1.conversations_pb2 import ConversationTurn
    from selfrag.v1.memory_pb2 import Memory


@click.group()
def conversations() -> None:
    """List, show and delete the conversations of --user. `selfrag chat` holds one."""


@conversations.command("list")
@json_option
@connected
def list_conversations(client: "Client", as_json: bool) -> None:
    """List conversations, the latest first. With --subject, only those about it."""
    found = list(client.conversations.list())
    if as_json:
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
@json_option
@connected
def show(client: "Client", conversation_id: str, memories: bool, as_json: bool) -> None:
    """Print a conversation. Answers from restricted documents need --group."""
    found = client.conversations.get(conversation_id)
    if as_json:
        emit_json(found)
    elif not found.turns:
        click.echo("The conversation has no turns.", err=True)
    else:
        blocks = map(_memory, found.memories) if memories else map(_turn, found.turns)
        click.echo(printable("\n\n".join(blocks)))


@conversations.command()
@click.argument("conversation_id", metavar="ID")
@click.option("--turn", "request_id", metavar="REQUEST_ID", help="Only this turn and its memories.")
@json_option
@connected
def delete(client: "Client", conversation_id: str, request_id: str | None, as_json: bool) -> None:
    """Delete a conversation and its memories. The audit record keeps its own copy until that is erased."""
    if request_id is None:
        client.conversations.delete(conversation_id)
    else:
        client.conversations.delete_turn(conversation_id, request_id)
    deleted = request_id or conversation_id
    emit_json({"deleted": deleted}) if as_json else click.echo(f"deleted {deleted}")


def _turn(turn: "ConversationTurn") -> str:
    from selfrag.record.describe import words_for
    from selfrag.v1.trace_pb2 import Outcome

    withheld = "(withheld: its sources changed, are closed to you, or were not cited)"
    notes = [
        words_for(Outcome, turn.outcome),
        *dict.fromkeys(citation.document_id for citation in turn.citations),
        f"{turn.time.ToDatetime():%Y-%m-%d %H:%M} UTC",
        turn.request_id,
    ]
    lines = [f"> {turn.text}", withheld if turn.withheld else turn.answer, " · ".join(filter(None, notes))]
    return "\n".join(filter(None, lines))


def _memory(memory: "Memory") -> str:
    from selfrag.v1.memory_pb2 import MemoryKind

    notes = [
        MemoryKind.Name(memory.kind).removeprefix("MEMORY_KIND_").lower(),
        f"support {memory.support:.2f}" if memory.support else "",
        *dict.fromkeys(source.document_id for source in memory.sources),
        f"{memory.time.ToDatetime():%Y-%m-%d %H:%M} UTC",
        memory.request_id,
    ]
    return f"{memory.text}\n{' · '.join(filter(None, notes))}"
