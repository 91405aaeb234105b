"""`selfrag finetune shadow`."""

from typing import TYPE_CHECKING

import click

from selfrag.frontends.cli.audit.options import request_filter, time_options, with_audit_scope
from selfrag.frontends.cli.shared import (
    Row,
    counted,
    emit_json,
    json_option,
    printable,
    show_table,
    wants_json,
)

if TYPE_CHECKING:
    from selfrag.client.audit import AuditClient
    from selfrag.v1.scope_pb2 import Scope

_PAIRS_SHOWN = 10
_LEFT_OUT = {
    "cancelled": "cancelled to make room for live calls, which slow answers are more likely to be",
    "candidate_unavailable": "that found no candidate ready; `selfrag audit list --shadow` shows them",
    "erased_or_damaged": "with one side erased, expired or damaged",
    "beyond_limit": "beyond --limit",
}
_NONE = (
    "There are no pairs to compare. `selfrag serve` makes them once SELFRAG_SHADOW__MODEL or "
    "SELFRAG_SHADOW__ADDRESS names a candidate, for SELFRAG_SHADOW__SHARE of the questions."
)


@click.command()
@time_options
@click.option("--model", default="", metavar="NAME", help="Only this candidate.")
@click.option(
    "--limit", type=click.IntRange(1), default=5_000, show_default=True, help="Read this many, newest first."
)
@json_option
@with_audit_scope
def shadow(
    audit: "AuditClient", scope: "Scope", start: str | None, end: str | None, model: str, limit: int
) -> None:
    """Compare each candidate's shadow answers with the live ones. It measures agreement, not correctness."""
    from selfrag.finetune.shadow import report

    found = report(audit, request_filter(scope, start, end, model=model, shadow=True), limit)
    if wants_json():
        emit_json(found)
        return
    for comparison in found["comparisons"]:
        _show(comparison, found["confidence"])
    for reason, count in found["left_out"].items():
        if count:
            click.echo(f"Left out: {counted(count, 'shadow request')} {_LEFT_OUT[reason]}.")
    if found["withheld"]:
        click.echo("Some pairs are withheld, because your groups may not read them.")
    click.echo(found["notice"] if found["comparisons"] else _NONE)


def _show(comparison: Row, confidence: float) -> None:
    click.echo(printable(f"Candidate  {comparison['candidate']}\nLive       {comparison['live']}\n"))
    show_table(
        ("", "pairs", "live", "candidate", f"difference ({confidence:.0%} interval)"),
        (
            (
                _words(name),
                sides["difference"]["questions"],
                *(f"{sides[side]['value']:.2f}" for side in ("live", "candidate")),
                _with_interval(sides["difference"], "+.2f"),
            )
            for name, sides in comparison["measures"].items()
            if sides
        ),
    )
    click.echo("The candidate runs second and only on a quiet gateway, so its times are a best case.\n")
    if not comparison["differ"]:
        return
    kinds = ", ".join(f"{_words(kind)} {count}" for kind, count in comparison["kinds"].items() if count)
    click.echo(
        f"The answers differ in {_with_interval(comparison['differ'], '.0%')} of the pairs: {kinds}.\n"
    )
    opinions = comparison["opinions_of_live_answers"]
    show_table(
        ("Live answers", *opinions["agree"]),
        ((f"where the two {group}", *counts.values()) for group, counts in opinions.items()),
    )
    if pairs := comparison["differing_pairs"]:
        rest = "; --json has them all" if len(pairs) > _PAIRS_SHOWN else ""
        click.echo(f"\nPairs that differ, to read with `selfrag audit show ID`{rest}:")
        show_table(
            ("live", "shadow", "difference", "review of live"),
            (
                (one["live"], one["shadow"], _words(one["kind"]), one["review"])
                for one in pairs[:_PAIRS_SHOWN]
            ),
        )
    click.echo()


def _with_interval(estimate: Row, form: str) -> str:
    if estimate["low"] is None:
        return f"{estimate['value']:{form}} (too few pairs)"
    return f"{estimate['value']:{form}} ({estimate['low']:{form}} to {estimate['high']:{form}})"


def _words(name: str) -> str:
    return name.replace("_", " ")
