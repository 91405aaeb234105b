"""Annotates a file of pairs. A journal beside the output lets a stopped run carry on."""

import json
import logging
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from selfrag.client import Client
from selfrag.core.errors import InvalidInputError
from selfrag.finetune.examples import defuse, render
from selfrag.finetune.training.annotation import Annotation, Options
from selfrag.finetune.training.files import Row, described, write_json, write_whole
from selfrag.runtime.pairs import read_pairs

logger = logging.getLogger(__name__)


def annotate(client: Client, questions: Path, out: Path, options: Options) -> Row:
    """Write the examples to `out` and a card beside it, and return the card."""
    if out.resolve() == questions.resolve():
        raise InvalidInputError("--out would overwrite the questions")
    pairs, client = read_pairs(questions), client.scoped(purpose="PURPOSE_FINETUNE")
    scope = {"tenant": client.scope.tenant or "default", "collection": client.scope.collection or "default"}
    source = {"questions": described(questions), **scope, "options": asdict(options)}
    client.search("scope", limit=1)  # A wrong scope is one error, and not a warning for every pair.
    journal = out.with_name(f"{out.name}.partial")
    done = _resume(journal, source)
    answers = sorted({pair.answers[0] for pair in pairs if pair.answers})
    with journal.open("a", encoding="utf-8") as file:
        for pair in pairs[len(done) :]:
            annotation, rows = Annotation(client, pair, options, answers), []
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
            done.append({"rows": rows, "critics": sorted(annotation.critics)})
            print(json.dumps(done[-1]), file=file, flush=True)
            if len(done) % 100 == 0:
                logger.info("Annotated %d of %d pairs", len(done), len(pairs))

    rows = [row for each in done for row in each["rows"]]
    card = {"version": 1, **source, "labelled_by": "model"}
    card["critics"] = sorted({critic for each in done for critic in each["critics"]})
    card |= {"pairs": len(pairs), "skipped": sum(not each["rows"] for each in done), "examples": len(rows)}
    card["kinds"] = dict(Counter(row["kind"] for row in rows))
    write_whole(out, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    write_json(out.with_suffix(".card.json"), card)
    journal.unlink()
    return card


def _resume(journal: Path, source: Row) -> list[Row]:
    """The journal is its source, then a line for each pair that is done."""
    heading = json.dumps(source)
    # What follows the last line break was cut off by a crash.
    lines = journal.read_text(encoding="utf-8").split("\n")[:-1] if journal.exists() else []
    if lines[1:] and lines[0] != heading:
        raise InvalidInputError(
            f"{journal} was begun with other questions or options; remove it, or choose another --out"
        )
    write_whole(journal, "\n".join([heading, *lines[1:], ""]))
    return [json.loads(line) for line in lines[1:]]
