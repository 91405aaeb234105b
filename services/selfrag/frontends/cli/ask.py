"""`selfrag ask`."""

from typing import TYPE_CHECKING, Unpack

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.options import filter_options, policy_options
from selfrag.frontends.cli.shared import Row, client_options, emit_json, printable, run_batch, wants_json

if TYPE_CHECKING:
    from selfrag.client import AnswerOptions, Client


@click.command()
@click.argument("question", required=False)
@click.option("--batch", metavar="FILE", help="JSON Lines of id, question, and optional history and choices.")
@click.option(
    "--choice", "choices", multiple=True, metavar="TEXT", help="A possible answer; give two or more."
)
@click.option("--instructions", default="", metavar="TEXT", help="Wishes for the answer's tone and format.")
@click.option("--explain", is_flag=True, help="Show every decision with its probabilities.")
@click.option("--plain", is_flag=True, help="Ordinary RAG, for comparison: three passages, no checks.")
@click.option("--rationale", is_flag=True, help="InstructRAG: explain how the documents give the answer.")
@click.option(
    "--conversation",
    "conversation_id",
    default="",
    metavar="ID",
    help="Ask within a conversation that is kept.",
)
@policy_options
@filter_options
@client_options
def ask(
    client: "Client", question: str | None, batch: str | None, **options: Unpack["AnswerOptions"]
) -> None:
    """Answer a question from the documents, with citations, or abstain."""
    from selfrag.frontends.cli.render import show_answer

    if (question is None) == (batch is None):
        raise click.UsageError("give a question in quotes, or --batch FILE")

    def run(row: Row) -> None:
        answer = client.answer(row["question"], **(options | _row_options(row)))
        if wants_json():
            emit_json(answer, **({"id": row["id"]} if batch else {}))
            return
        if batch:
            click.secho(f"\n{printable(row['question'])}", bold=True)
        show_answer(answer)

    if batch is not None:
        run_batch(batch, run, "question", history=list, choices=list)
    else:
        run({"question": question})


def _row_options(row: Row) -> "AnswerOptions":
    from selfrag.v1.question_pb2 import Turn

    options: AnswerOptions = {}
    try:
        options["history"] = [
            # Chat logs usually call the text "content".
            Turn(role=turn["role"], text=turn["text" if "text" in turn else "content"])
            for turn in row.get("history", ())
        ]
    except (KeyError, TypeError):
        raise InvalidInputError("each turn of 'history' needs a 'role' and a 'text'") from None
    if "choices" in row:
        if not all(isinstance(choice, str | int | float) for choice in row["choices"]):
            raise InvalidInputError("'choices' must be a list of texts")
        options["choices"] = [str(choice) for choice in row["choices"]]
    return options
