"""A comparison as a table, a plot and a page. The page and the plot load nothing, and escape all text."""

import math
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from selfrag.evaluation.comparison import Report
from selfrag.evaluation.measures import MEASURES

_TEMPLATES = Environment(
    loader=PackageLoader("selfrag.evaluation"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_ORDER = {"wrong": 0, "abstained": 1, None: 2, "right": 3}

# With fewer questions, all differences have one sign by chance over 5% of the time, and the bootstrap
# interval then excludes 0.
_MIN_BOOTSTRAP_QUESTIONS = 6


@dataclass(frozen=True)
class Line:
    label: str
    self_rag: str
    plain: str
    difference: str
    verdict: str
    """Better or worse, where the difference's interval leaves out 0."""
    questions: int


def table(report: Report) -> list[Line]:
    lines = []
    for name, sides in report["measures"].items():
        measure, difference = MEASURES[name], sides["difference"]
        if not sides["self_rag"]:
            continue
        sign = measure.better * ((difference["low"] > 0) - (difference["high"] < 0)) if difference else 0
        if sign and measure.statistic and difference["questions"] < _MIN_BOOTSTRAP_QUESTIONS:
            sign = 0
        lines.append(
            Line(
                label=measure.label.format(k=report["k"]),
                self_rag=format_estimate(sides["self_rag"], measure.digits),
                plain=format_estimate(sides["plain"], measure.digits),
                difference=format_estimate(difference, measure.digits, sign="+"),
                verdict={1: "better", 0: "", -1: "worse"}[sign],
                questions=sides["self_rag"]["questions"],
            )
        )
    return lines


def format_estimate(estimate: Report | None, digits: int = 2, sign: str = "") -> str:
    if estimate is None:
        return "-"
    value, low, high = (f"{estimate[name]:{sign}z.{digits}f}" for name in ("value", "low", "high"))
    return f"{value} ({low} to {high})"


def summary(report: Report) -> str:
    notes = [f"{report['unanswerable']} unanswerable"]
    if report["long"]:
        notes.append(f"{report['long']} with long answers, left out of accuracy and wrong answers")
    noun = "question" if report["questions"] == 1 else "questions"
    return (
        f"{report['questions']} {noun} ({'; '.join(notes)}). "
        f"In brackets are {report['confidence']:.0%} confidence intervals."
    )


def plot(report: Report, title: str) -> str:
    """Wrong answers against coverage, as SVG."""
    curve, plain = report["plot"]["self_rag"], report["plot"]["plain"]
    highest = max(point["wrong"]["high"] for point in (*curve, plain))
    step = next(size for size in (0.01, 0.02, 0.05, 0.1, 0.2) if highest <= 6 * size)
    ticks = [step * at for at in range(math.ceil(highest / step - 1e-9) + 1)]
    return _TEMPLATES.get_template("plot.svg").render(
        title=title,
        curve=curve,
        plain=plain,
        ticks=ticks,
        confidence=report["confidence"],
        threshold=report["plot"]["threshold"],
    )


def page(report: Report, title: str) -> str:
    return _TEMPLATES.get_template("report.html").render(
        title=title,
        report=report,
        summary=summary(report),
        lines=table(report),
        plot=report["plot"] and plot(report, title),
        rows=sorted(report["rows"], key=lambda row: _ORDER[row["self_rag"]["grade"]]),
    )
