"""Asks a model the held-out questions of finetune_loop.py, and tabulates the results."""

from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from harness import format_interval, format_number, print_table, read_rows

from selfrag import Client
from selfrag.algorithm.codec import decode
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.scores import relevance_score, support_score
from selfrag.evaluation.question_files import LabelledQuestion
from selfrag.finetune.training.journal import Journal
from selfrag.finetune.training.scoring import Result, changes, figures, graded
from selfrag.v1.trace_pb2 import ACTION_KIND_GENERATE

WAYS = {"plain": {"plain": True}, "paper": {"policy": "paper"}, "critics": {}}
# Each row of the table of changes is the first of these less the second.
_PAIRS = (
    ("first-paper", "base-plain"),
    ("first-critics", "base-critics"),
    ("second-paper", "first-paper"),
    ("second-critics", "first-critics"),
)


def measure(client: Client, way: str, questions: Path, out: Path) -> dict:
    """Write each answer's grade, and the model's own judgments beside their gold labels."""
    journal = Journal(client, questions, out)

    def work(pair: LabelledQuestion) -> dict:
        answer = journal.client.answer(pair.question, explain=True, **WAYS[way])
        steps = [entry.step for entry in answer.trace]
        documents = {
            hit.passage_id: hit.document_id for step in steps for hit in step.hits if hit.document_id
        }
        judged: dict[str, list] = {"is_rel": [], "is_sup": [], "is_sup_on_gold": []}
        for step in steps:
            if step.action.kind != ACTION_KIND_GENERATE or step.action.after or not step.action.passage_ids:
                continue
            own = [decode(Reflection, reflection) for reflection in step.reflections]
            gold = documents[step.action.passage_ids[0]] in pair.gold_ids
            judged["is_rel"].append((relevance_score(own), gold))
            if step.candidate.text:
                scored = (support_score(own), pair.is_answered_by(step.candidate.text))
                judged["is_sup"].append(scored)
                judged["is_sup_on_gold"] += [scored] * gold
        return {"result": asdict(graded(pair, answer, 0)), **judged}

    return journal.finish(journal.run("Asked", work, way=way), {})


def auc(scored: list) -> str:
    """The chance that a good case outscores a bad one."""
    good, bad = ([s for s, label in scored if s is not None and label == wanted] for wanted in (True, False))
    wins = [(a > b) + (a == b) / 2 for a in good for b in bad]
    return f"{format_number(fmean(wins) if wins else None)} ({len(good)} good, {len(bad)} bad)"


def print_results(work: Path, names: list[str]) -> None:
    rows = {name: read_rows(work / f"{name}.jsonl") for name in names}
    results = {name: [Result(**row["result"]) for row in rows[name]] for name in names}
    shares = ("accuracy", "wrong", "abstentions")
    print_table(
        ("Run", *shares),
        ([name, *(format_number(figures(results[name])[s]) for s in shares)] for name in names),
    )
    print()
    rises = {
        f"{new} less {old}": changes(results[old], results[new])
        for new, old in _PAIRS
        if {new, old} <= {*names}
    }
    print_table(
        ("Change", *shares),
        ([name, *(format_interval(rise[s], "+") for s in shares)] for name, rise in rises.items()),
    )
    print()
    judgments = ("is_rel", "is_sup", "is_sup_on_gold")
    print_table(
        ("Run", "IsRel AUC", "IsSup AUC", "IsSup AUC on the gold passage"),
        (
            [name, *(auc([case for row in rows[name] for case in row[kind]]) for kind in judgments)]
            for name in names
            if name.endswith("paper")
        ),
    )
