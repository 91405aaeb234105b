"""`selfrag eval`."""

import os
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.cli.options import FILE, NEW_FILE, filter_options, policy_options
from selfrag.frontends.cli.shared import (
    connectable,
    emit_json,
    json_option,
    printable,
    show_table,
    wants_json,
)
from selfrag.limits import SEARCH_PASSAGES

if TYPE_CHECKING:
    from selfrag.client import Client, Where
    from selfrag.v1.policy_pb2 import Policy


@click.command("eval", context_settings={"show_default": True})
@click.argument("questions", type=FILE)
@click.option("--report", "page_file", type=NEW_FILE, help="Write an HTML report, with every answer.")
@click.option("--plot", "plot_file", type=NEW_FILE, help="Write wrong answers against coverage, as SVG.")
@click.option("--title", metavar="TEXT", help="Of the report and the plot.  [default: the file's name]")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Ask only the first N questions.")
@click.option("-k", type=click.IntRange(1, SEARCH_PASSAGES), default=5, help="The passages for recall@k.")
@policy_options
@filter_options
@json_option
@connectable
def evaluate(
    connect: Callable[[], "Client"],
    questions: Path,
    page_file: Path | None,
    plot_file: Path | None,
    title: str | None,
    limit: int | None,
    k: int,
    policy: "Policy",
    where: "Where",
) -> None:
    """Score your own QUESTIONS beside plain RAG.

    QUESTIONS is CSV or JSON Lines of `question`, `answers` (empty if the documents have none), and
    optionally `gold_ids`, the documents that hold the answer.
    """
    from selfrag.evaluation import comparison, report
    from selfrag.evaluation.answers import EvaluationClient
    from selfrag.evaluation.question_files import read_questions
    from selfrag.runtime.files import replacing

    check_outputs(questions, page_file, plot_file)
    pairs = read_questions(questions)[:limit]
    if plot_file and all(pair.long for pair in pairs):
        raise InvalidInputError("--plot needs questions with short answers, and these are all long")
    result = comparison.evaluate(EvaluationClient(connect(), policy, where, pairs[0]), pairs, k)
    if wants_json():
        emit_json(result)
    else:
        header = ("MEASURE", "SELF-RAG", "PLAIN RAG", "DIFFERENCE", "", "QUESTIONS")
        show_table(header, map(astuple, report.table(result)))
        click.echo(f"\n{report.summary(result)}")
    for path, draw in ((page_file, report.page), (plot_file, report.plot)):
        if path:
            with replacing(path) as file:
                file.write(draw(result, printable(title or questions.name)))
            click.echo(printable(f"Wrote {path}"), err=True)


def check_outputs(questions: Path, *outputs: Path | None) -> None:
    """Refuse an output that cannot be written. This is checked first, because a run can take hours."""
    taken = [questions.resolve()]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InvalidInputError(f"writing {path} would overwrite the questions or another output")
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise InvalidInputError(
                f"cannot write {path}: it must be a file in a folder that you can write to"
            )
        taken.append(path.resolve())
