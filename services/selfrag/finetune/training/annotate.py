"""Annotates a file of pairs."""

import logging
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from selfrag.client import Client
from selfrag.errors import InvalidInputError
from selfrag.evaluation.question_files import Pair
from selfrag.finetune.examples import defuse, render
from selfrag.finetune.training.annotation import Annotation, Options
from selfrag.finetune.training.files import Row
from selfrag.finetune.training.journal import Journal

logger = logging.getLogger(__name__)


def annotate(client: Client, questions: Path, out: Path, options: Options) -> Row:
    """Write the examples to `out` and a card beside it, and return the card."""
    journal = Journal(client, questions, out)
    answers = sorted({pair.answers[0] for pair in journal.pairs if pair.answers})

    def work(pair: Pair) -> Row:
        annotation, rows = Annotation(journal.client, pair, options, answers), []
        try:
            examples = annotation.examples()
        except InvalidInputError as error:
            logger.warning("Skipped the pair %r: %s", pair.id[:80], error)
            examples = []
        for number, example in enumerate(examples):
            output, masked = render(example.parts, example.utility)
            row = {"instruction": defuse(pair.question), "input": "", "output": output, "masked": masked}
            row |= {"id": f"{pair.id}/{number}", "dataset_name": questions.stem, "request_id": ""}
            rows.append(row | {"labelled_by": "model", "kind": example.kind})
        return {"rows": rows, "critics": sorted(annotation.critics)}

    done = journal.run(work, options=asdict(options))
    rows = [row for result in done for row in result["rows"]]
    figures = {
        "critics": sorted({critic for result in done for critic in result["critics"]}),
        "skipped": sum(not result["rows"] for result in done),
        "examples": len(rows),
        "kinds": dict(Counter(row["kind"] for row in rows)),
    }
    return journal.finish(rows, figures)
