"""Works through a file of pairs. A journal beside the output lets a stopped run carry on."""

import json
from collections.abc import Callable
from pathlib import Path

from selfrag.client import Client
from selfrag.client.retries import retrying
from selfrag.errors import InvalidInputError
from selfrag.evaluation.question_files import LabelledQuestion, read_questions
from selfrag.finetune.training.files import Row, describe_file, write_json, write_rows, write_whole
from selfrag.runtime.progress import with_progress
from selfrag.runtime.scope import DEFAULT_COLLECTION, DEFAULT_TENANT


class Journal:
    """The journal's first line describes the run, and each further line holds the result for one pair."""

    def __init__(self, client: Client, questions: Path, out: Path) -> None:
        if out.resolve() == questions.resolve():
            raise InvalidInputError("--out would overwrite the questions")
        self.pairs = read_questions(questions)
        self.client = client.scoped(purpose="PURPOSE_FINETUNE")
        self.client.search("scope", limit=1)  # Fail now if the scope is wrong, not on every pair.
        self._source: Row = {
            "questions": describe_file(questions),
            "tenant": client.scope.tenant or DEFAULT_TENANT,
            "collection": client.scope.collection or DEFAULT_COLLECTION,
        }
        self._out, self._path = out, out.with_name(f"{out.name}.partial")

    def run(self, verb: str, work: Callable[[LabelledQuestion], Row], **options: object) -> list[Row]:
        """Return each pair's result. Only a run with the same `options` is resumed."""
        self._source |= options
        done = self._resume()
        with self._path.open("a", encoding="utf-8") as file:
            for pair in with_progress(self.pairs, verb, start=len(done)):
                done.append(retrying(work, pair))
                print(json.dumps(done[-1]), file=file, flush=True)
        return done

    def finish(self, rows: list[Row], figures: Row) -> Row:
        """Write the rows and a card beside them, and return the card."""
        card = {"version": 1, **self._source, "labelled_by": "model", "pairs": len(self.pairs), **figures}
        write_rows(self._out, rows)
        write_json(self._out.with_suffix(".card.json"), card)
        self.discard()
        return card

    def discard(self) -> None:
        self._path.unlink()

    def _resume(self) -> list[Row]:
        heading = json.dumps(self._source)
        # What follows the last line break was cut off by a crash.
        lines = self._path.read_text(encoding="utf-8").split("\n")[:-1] if self._path.exists() else []
        if lines[1:] and lines[0] != heading:
            raise InvalidInputError(
                f"{self._path} was begun with other questions or options; remove it, or choose another --out"
            )
        write_whole(self._path, "\n".join([heading, *lines[1:], ""]))
        return [json.loads(line) for line in lines[1:]]
