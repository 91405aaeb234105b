"""How well a checkpoint's own IsRel and IsSup separate good from bad, for finetune_loop.py."""

from statistics import fmean

from selfrag import Client
from selfrag.algorithm.codec import decode
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.scores import relevance_score, support_score
from selfrag.evaluation.grading import is_correct
from selfrag.text.passages import with_heading
from selfrag.v1.passage_pb2 import Passage
from selfrag.v1.policy_pb2 import RETRIEVAL_MODE_ALWAYS, Policy
from selfrag.v1.trace_pb2 import ACTION_KIND_GENERATE

# No critic takes part, and the model reads and judges each of the passages.
_POLICY = Policy(preset="paper", retrieval_mode=RETRIEVAL_MODE_ALWAYS, passages=3, max_segments=1)

Scored = list[tuple[float | None, bool]]


def probe(client: Client, rows: list[dict]) -> dict:
    client = client.scoped(purpose="PURPOSE_FINETUNE")
    relevance: Scored = []
    correct: Scored = []
    entailed: Scored = []
    for row in rows:
        steps = [entry.step for entry in client.answer(row["question"], policy=_POLICY, explain=True).trace]
        hits = {hit.passage_id: hit for step in steps for hit in step.hits if hit.document_id}
        for step in steps:
            if step.action.kind != ACTION_KIND_GENERATE or not step.action.passage_ids:
                continue
            hit = hits[step.action.passage_ids[0]]
            own = [decode(Reflection, reflection) for reflection in step.reflections]
            if row.get("gold_ids") and row["answers"]:
                relevance.append((relevance_score(own), hit.document_id in row["gold_ids"]))
            if text := step.candidate.text:
                document = client.get_document(hit.document_id)
                evidence = with_heading(
                    Passage(title=document.title, text=document.text[hit.start : hit.end])
                )
                verdict = client.verify(text, [evidence], question=row["question"])
                correct.append((support_score(own), is_correct(text, row["answers"])))
                entailed.append((support_score(own), verdict.supported))
    return {"is_rel": auc(relevance), "is_sup": auc(correct), "is_sup_by_critic": auc(entailed)}


def auc(scored: Scored) -> dict:
    """The chance that a good case outscores a bad one. A judgment that was not made is counted apart."""
    good = [score for score, label in scored if score is not None and label]
    bad = [score for score, label in scored if score is not None and not label]
    wins = [(a > b) + (a == b) / 2 for a in good for b in bad]
    absent = len(scored) - len(good) - len(bad)
    return {"auc": fmean(wins) if wins else None, "good": len(good), "bad": len(bad), "absent": absent}
