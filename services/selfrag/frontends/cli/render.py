"""Answers, verifications, traces and conversations as a person reads them in a terminal."""

import textwrap
from collections.abc import Iterable, Sequence

import click

from selfrag.frontends.cli.shared import printable
from selfrag.frontends.sources import Source, Sources, citation_notes, nearest
from selfrag.frontends.trace_tree import Node, explain
from selfrag.record.describe import words_for
from selfrag.text.answers import (
    confidence_label,
    is_all_quoted,
    is_quoted,
    is_reply,
    review_notice,
    separator,
)
from selfrag.v1 import trace_pb2 as trace
from selfrag.v1.conversations_pb2 import ConversationTurn
from selfrag.v1.gateway_pb2 import AnswerResponse, Segment, StreamAnswerResponse, VerifyResponse
from selfrag.v1.memory_pb2 import Memory, MemoryKind
from selfrag.v1.passage_pb2 import Citation

_ERASED = "(erased)"
_QUOTED = click.style("quoted", fg="green")
_REVIEWED = click.style("reviewed", fg="cyan")
_OUTCOMES = {
    trace.OUTCOME_SUPPORTED: ("supported", "green"),
    trace.OUTCOME_PARTIALLY_SUPPORTED: ("partially supported", "yellow"),
    trace.OUTCOME_INFERRED: ("inferred", "yellow"),
    trace.OUTCOME_UNVERIFIED: ("not checked against documents", "yellow"),
    trace.OUTCOME_UNSUPPORTED: ("not supported", "red"),
    trace.OUTCOME_ABSTAINED: ("abstained", "red"),
}


def show_stream(parts: Iterable[StreamAnswerResponse], question: str) -> None:
    """Print each segment as it arrives, then the rest of the answer, and how a follow-up was read."""
    sources, previous = Sources(), None
    for part in parts:
        if part.HasField("answer"):
            _show_ending(part.answer, sources)
            if part.answer.standalone_question not in ("", question):
                click.secho(f"Read as: {printable(part.answer.standalone_question)}", dim=True)
        else:
            click.echo(
                separator(previous, part.segment) + _segment(part.segment, sources, marked=True), nl=False
            )
            previous = part.segment


def show_answer(answer: AnswerResponse) -> None:
    sources = Sources()
    # The last line gives the overall outcome, so segments are marked only if some differ from it.
    mixed = not is_all_quoted(answer) and any(
        is_quoted(segment) or segment.outcome != answer.outcome for segment in answer.segments
    )
    click.echo(_segments(answer.segments, sources, marked=mixed), nl=False)
    _show_ending(answer, sources)


def show_verification(result: VerifyResponse) -> None:
    sources = Sources()
    for segment in result.segments:
        click.echo(f"{segment.support:.2f} {_outcome(segment.outcome)}: {_segment(segment, sources)}")
    _show_sources(sources.listed)


def show_tree(nodes: list[Node], indent: str = "") -> None:
    for node in nodes:
        last = node is nodes[-1]
        label = click.style(node.label, bold=True)
        click.echo(f"{indent}{'└─' if last else '├─'} {label} {printable(' '.join(node.detail.split()))}")
        show_tree(node.children, indent + ("   " if last else "│  "))


def format_turn(turn: ConversationTurn) -> str:
    withheld = "(withheld: its sources changed, are closed to you or were not cited, or a reviewer wrote it)"
    notes = [
        words_for(trace.Outcome, turn.outcome),
        *dict.fromkeys(citation.document_id for citation in turn.citations),
        f"{turn.time.ToDatetime():%Y-%m-%d %H:%M} UTC",
        turn.request_id,
    ]
    lines = [f"> {turn.text}", withheld if turn.withheld else turn.answer, " · ".join(filter(None, notes))]
    return "\n".join(filter(None, lines))


def format_memory(memory: Memory) -> str:
    notes = [
        MemoryKind.Name(memory.kind).removeprefix("MEMORY_KIND_").lower(),
        f"support {memory.support:.2f}" if memory.support else "",
        *dict.fromkeys(source.document_id for source in memory.sources),
        f"{memory.time.ToDatetime():%Y-%m-%d %H:%M} UTC",
        memory.request_id,
    ]
    return f"{memory.text}\n{' · '.join(filter(None, notes))}"


def _show_ending(answer: AnswerResponse, sources: Sources) -> None:
    """Print all that follows the segments, starting on the line of the last one."""
    if answer.outcome == trace.OUTCOME_ABSTAINED:
        click.echo(printable(f"{answer.text} {answer.abstention.hint}"))
        if answer.abstention.nearest:
            click.echo("\nNearest passages:")
        _show_sources(nearest(answer.abstention))
    else:
        click.echo()
        if notice := review_notice(answer):
            click.secho(f"\n{printable(notice)}", fg="cyan")
        for gap in answer.gaps:
            click.secho(f"\n{printable(gap.notice) or _ERASED}", fg="yellow")
        if answer.rationale:
            click.echo(f"\nRationale: {_segments(answer.rationale, sources, marked=True)}")
        _show_sources(sources.listed)
    if not is_reply(answer):
        click.echo("\n" + " · ".join([*_notes(answer), answer.request_id]))
    if answer.trace:
        click.echo()
        show_tree(explain(answer.trace))


def _notes(answer: AnswerResponse) -> list[str]:
    if answer.HasField("reviewed"):
        return [_REVIEWED]
    notes = [_QUOTED if is_all_quoted(answer) else _outcome(answer.outcome)]
    judged = [
        segment.support
        for segment in answer.segments
        if segment.outcome != trace.OUTCOME_UNVERIFIED and not is_quoted(segment)
    ]
    if words := confidence_label(answer):
        notes.append(words)
    elif judged:
        notes.append(f"support {min(judged):.2f}")
    if not answer.retrieved:
        notes.append("same sources" if answer.continued else "no retrieval")
    return notes


def _show_sources(sources: Iterable[Source]) -> None:
    gap = "\n"
    for number, source in enumerate(sources, 1):
        click.echo(f"{gap}[{number}] {_location(source.citation)}")
        lines = [*source.lead_ins, *(f"“{source.words}”".splitlines() if source.words else [])]
        if not (source.citation.quote or source.in_answer):
            lines = [_ERASED]
        for line in lines:
            filled = textwrap.fill(line, 100, initial_indent="    ", subsequent_indent="    ")
            click.secho(printable(filled), dim=True)
        gap = "\n" if lines else ""


def _segments(segments: Sequence[Segment], sources: Sources, *, marked: bool) -> str:
    return "".join(
        separator(previous, segment) + _segment(segment, sources, marked=marked)
        for previous, segment in zip([None, *segments], segments, strict=False)
    )


def _segment(segment: Segment, sources: Sources, *, marked: bool = False) -> str:
    parts = [printable(segment.text) or _ERASED, sources.markers(segment)]
    if marked and is_quoted(segment):
        parts.append(f"({_QUOTED})")
    elif marked and segment.reviewed:
        parts.append(f"({_REVIEWED})")
    elif marked and segment.outcome != trace.OUTCOME_SUPPORTED and not (segment.reply or segment.framing):
        parts.append(f"({_outcome(segment.outcome)})")
    return " ".join(filter(None, parts))


def _outcome(outcome: "trace.Outcome.ValueType") -> str:
    words, colour = _OUTCOMES[outcome]
    return click.style(words, fg=colour)


def _location(source: Citation) -> str:
    if not source.version and source.document_id.isdecimal():
        # Evidence passed to `verify` has no version, and its id is its index in the list.
        return f"evidence {int(source.document_id) + 1}"
    parts = [
        source.document_id + (f" (version {source.version})" if source.version else ""),
        " > ".join(source.section),
        *citation_notes(source),
        source.url,
    ]
    return printable(", ".join(filter(None, parts)))
