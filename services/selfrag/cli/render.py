"""Answers, verifications and traces as a person reads them in a terminal."""

import textwrap
from collections.abc import Iterable

import click

from selfrag.cli.shared import printable
from selfrag.runtime.explain import Node, explain
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.gateway_pb2 import AnswerResponse, Segment, StreamAnswerResponse, VerifyResponse
from selfrag.v1.passage_pb2 import Citation, Passage

_ERASED = "(erased)"
_OUTCOMES = {
    trace.OUTCOME_SUPPORTED: ("supported", "green"),
    trace.OUTCOME_PARTIALLY_SUPPORTED: ("partially supported", "yellow"),
    trace.OUTCOME_INFERRED: ("inferred", "yellow"),
    trace.OUTCOME_UNVERIFIED: ("not checked against documents", "yellow"),
    trace.OUTCOME_UNSUPPORTED: ("not supported", "red"),
    trace.OUTCOME_ABSTAINED: ("abstained", "red"),
}


def show_stream(parts: Iterable[StreamAnswerResponse], question: str) -> None:
    """Print each sentence as it arrives, then the rest of the answer, and how a follow-up was read."""
    sources, gap = _Sources(), ""
    for part in parts:
        if part.HasField("answer"):
            show_answer(part.answer, streamed=sources)
            if part.answer.standalone_question not in ("", question):
                click.secho(f"Read as: {printable(part.answer.standalone_question)}", dim=True)
        else:
            click.echo(gap + _sentence(part.segment, sources, marked=True), nl=False)
            gap = " "


def show_answer(answer: AnswerResponse, *, streamed: "_Sources | None" = None) -> None:
    sources = streamed or _Sources()
    if answer.outcome == trace.OUTCOME_ABSTAINED:
        click.echo(printable(f"{answer.text} {answer.abstention.hint}"))
        if answer.abstention.nearest:
            click.echo("\nNearest passages:")
        for passage in answer.abstention.nearest:
            click.echo(f"  - {_place(passage)}")
    else:
        # The last line tells the outcome, so a sentence is marked only where its own differs.
        mixed = any(segment.outcome != answer.outcome for segment in answer.segments)
        unseen = () if streamed else answer.segments
        click.echo(" ".join(_sentence(segment, sources, marked=mixed) for segment in unseen))
        if answer.rationale:
            click.echo(
                "\nRationale: " + " ".join(_sentence(each, sources, marked=True) for each in answer.rationale)
            )
        sources.show()
    checked = [segment.support for segment in answer.segments if segment.outcome != trace.OUTCOME_UNVERIFIED]
    notes = [_outcome(answer.outcome), *([f"support {min(checked):.2f}"] if checked else [])]
    notes += [] if answer.retrieved else ["same sources" if answer.continued else "no retrieval"]
    click.echo("\n" + " · ".join([*notes, answer.request_id]))
    if answer.trace:
        click.echo()
        show_tree(explain(answer.trace))


def show_verification(result: VerifyResponse) -> None:
    sources = _Sources()
    for segment in result.segments:
        click.echo(f"{segment.support:.2f} {_outcome(segment.outcome)}: {_sentence(segment, sources)}")
    sources.show()


def show_tree(nodes: list[Node], indent: str = "") -> None:
    for node in nodes:
        last = node is nodes[-1]
        label = click.style(node.label, bold=True)
        click.echo(f"{indent}{'└─' if last else '├─'} {label} {printable(' '.join(node.detail.split()))}")
        show_tree(node.children, indent + ("   " if last else "│  "))


class _Sources:
    """Numbers citations in order of first use."""

    def __init__(self) -> None:
        self._citations: list[Citation] = []

    def markers(self, citations: Iterable[Citation]) -> str:
        markers = ""
        for citation in citations:
            if citation not in self._citations:
                self._citations.append(citation)
            markers += f"[{self._citations.index(citation) + 1}]"
        return markers

    def show(self) -> None:
        for number, citation in enumerate(self._citations, 1):
            click.echo(f"\n[{number}] {_place(citation)}")
            words = f"“{citation.quote}”" if citation.quote else _ERASED
            quote = textwrap.fill(words, 100, initial_indent="    ", subsequent_indent="    ")
            click.secho(printable(quote), dim=True)


def _sentence(segment: Segment, sources: _Sources, *, marked: bool = False) -> str:
    mark = f"({_outcome(segment.outcome)})" if marked and segment.outcome != trace.OUTCOME_SUPPORTED else ""
    text = printable(segment.text) or _ERASED
    return " ".join(filter(None, [text, sources.markers(segment.citations), mark]))


def _outcome(outcome: "trace.Outcome.ValueType") -> str:
    words, colour = _OUTCOMES[outcome]
    return click.style(words, fg=colour)


def _place(source: Citation | Passage) -> str:
    if not source.version and source.document_id.isdecimal():
        # Given evidence has no version, and its place in the list for an id.
        return f"evidence {int(source.document_id) + 1}"
    parts = [
        source.document_id + (f" (version {source.version})" if source.version else ""),
        " > ".join(source.section),
        f"page {source.page}" if source.page else "",
        source.url,
    ]
    return printable(", ".join(filter(None, parts)))
