"""Counts the calls, tokens and seconds of the models in this process, for each model and each caller."""

import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from harness import print_table

from selfrag.generation.embedded import _Decoder
from selfrag.inference.encoder import Encoder


class Profile:
    def __init__(self) -> None:
        self._totals: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)

    @contextmanager
    def recording(self) -> Iterator[None]:
        encode = self._timed(Encoder.run, lambda encoder, encoding: (encoder.model, len(encoding)))
        write = self._timed(
            _Decoder.complete, lambda decoder, prompt, *_: (decoder._model, len(decoder.encode(prompt)[0]))
        )
        with patch.object(Encoder, "run", encode), patch.object(_Decoder, "complete", write):
            yield

    def print(self, answers: int, seconds: float) -> None:
        """`seconds` is the whole time of the answers."""
        rows = sorted(self._totals.items(), key=lambda row: -row[1]["ms"])
        rest = 1000 * seconds - sum(total["ms"] for _, total in rows)
        table = [
            [*key, f"{total['calls'] / answers:.2f}", *(round(total[n] / answers) for n in ("tokens", "ms"))]
            for key, total in rows
        ]
        head = ["Model", "Caller", "Calls an answer", "Tokens read", "ms"]
        print_table(head, [*table, ["Outside the models", "", "", "", round(rest / answers)]])

    def _timed(self, method: Callable, describe: Callable) -> Callable:
        def timed(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = method(*arguments)
            ms = 1000 * (time.perf_counter() - started)
            model, tokens = describe(*arguments)
            name = model.manifest["name"].rpartition("/")[2]
            self._totals[name, _caller()].update(calls=1, tokens=tokens, ms=ms)
            return result

        return timed


def _caller() -> str:
    """The outermost module of selfrag on the stack, past a servicer. Checks for planted text count apart."""
    files = [Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(None)]
    modules = [file.stem for file in files if file.parent.parent.name == "selfrag" and file.stem != "service"]
    return "planted" if "planted" in modules else modules[-1] if modules else "generation"
