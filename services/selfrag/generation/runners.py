"""Greedy decoding and scoring, on the runtime that the model was converted for."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from selfrag.errors import PreconditionError
from selfrag.inference.devices import open_session
from selfrag.inference.store import Model

# Decodings that run at once on a GPU. They share the weights, and each has a cache of its own.
_GPU_STREAMS = 4
# A step that checks this many guessed tokens costs little more than a step with none.
_GUESSED_TOKENS = 6

Logprobs = NDArray[np.float64]


@dataclass(frozen=True)
class Decoding:
    source: Sequence[int]
    forced: Sequence[int]
    """For an encoder-decoder: the start of its output."""
    ends: Sequence[int]
    limit: int


# Takes a new token, its log-probability and a function that gives all of them. Returns whether to stop.
OnToken = Callable[[int, float, Callable[[], Logprobs]], bool]


class Runner(Protocol):
    def decode(self, job: Decoding, on_token: OnToken) -> None:
        """Pass on each token after the forced ones, the ending one included.

        An encoder-decoder may not end before its first word, which FLAN-T5 can do when asked for a date.
        """
        ...

    def score(self, source: Sequence[int], replies: Sequence[Sequence[int]]) -> list[float]:
        """The log-probability of each reply."""
        ...


class T5Runner:
    """ONNX Runtime packs its int8 weights once, which makes T5 on a CPU about twice as fast."""

    def __init__(self, model: Model, threads: int) -> None:
        self._encoder = open_session(model.folder / "encoder.onnx", threads)
        self._decoder = open_session(model.folder / "decoder.onnx", threads)
        self._names = [argument.name for argument in self._decoder.get_inputs()]
        self._start = model.manifest["start_token"]

    def decode(self, job: Decoding, on_token: OnToken) -> None:
        for token, logprobs in islice(self._greedy(job), job.limit):
            if on_token(token, float(logprobs[token]), logprobs.view) or token in job.ends:
                break

    def _greedy(self, job: Decoding) -> Iterator[tuple[int, Logprobs]]:
        """Yield the likeliest tokens. Each step also checks a guess at those that follow.

        An answer mostly copies its prompt, and a step's time goes on loading the weights, so a right guess
        saves whole steps. A wrong one is discarded, and changes nothing.
        """
        past, prompt = self._encode(job.source)
        ids, known = [self._start, *job.forced], 0
        while True:
            guess = _continuation(job.source, ids[1:])
            past = [tensor[:, :known] if at % 2 else tensor[:, :, :known] for at, tensor in enumerate(past)]
            rows, *past = self._step([*ids[known:], *guess], past, prompt)
            for logits, guessed in zip(rows[-len(guess) - 1 :], [*guess, None], strict=True):
                if len(ids) == 1:
                    logits[list(job.ends)] = np.finfo(np.float32).min
                logprobs = _log_softmax(logits)
                known = len(ids)
                ids.append(int(logprobs.argmax()))
                yield ids[-1], logprobs
                if ids[-1] != guessed:
                    break

    def score(self, source: Sequence[int], replies: Sequence[Sequence[int]]) -> list[float]:
        past, prompt = self._encode(source)

        def total(reply: Sequence[int]) -> float:
            rows = self._step([self._start, *reply[:-1]], past, prompt)[0]
            return sum(float(_log_softmax(row)[token]) for row, token in zip(rows, reply, strict=True))

        return list(map(total, replies))

    def _encode(self, source: Sequence[int]) -> tuple[list[Any], list[Any]]:
        """Return the keys and values of an empty reply, and those of the prompt."""
        prompt = self._encoder.run(None, {"ids": np.array(source, np.int64)})
        return [tensor[:, :0] if at % 2 else tensor[:, :, :0] for at, tensor in enumerate(prompt)], prompt

    def _step(self, ids: Sequence[int], past: list[Any], prompt: list[Any]) -> Any:
        feed = dict(zip(self._names, [np.array(ids, np.int64), *past, *prompt], strict=True))
        return self._decoder.run(None, feed)


class CTranslate2Runner:
    def __init__(
        self, model: Model, tokenizer: Tokenizer, threads: int, precision: str, *, gpu: bool
    ) -> None:
        import ctranslate2

        self._tokenizer, self._gpu = tokenizer, gpu
        self._causal = not model.manifest["encoder_decoder"]
        try:
            self._model = (ctranslate2.Generator if self._causal else ctranslate2.Translator)(
                str(model.folder),
                device="cuda" if gpu else "cpu",
                compute_type=precision,
                inter_threads=_GPU_STREAMS if gpu else 1,
                intra_threads=threads,
            )
        except (RuntimeError, ValueError) as error:
            raise PreconditionError(
                f"cannot run the generator on the {'GPU' if gpu else 'CPU'}: "
                f"{str(error).splitlines()[0].rstrip('.')}; change SELFRAG_GENERATION__DEVICE or __PRECISION"
            ) from None

    def decode(self, job: Decoding, on_token: OnToken) -> None:
        def on_step(step: Any) -> bool:
            all_logprobs = partial(self._logprobs, step)
            return step.step >= len(job.forced) and on_token(step.token_id, step.log_prob, all_logprobs)

        source, forced, ends = map(self._pieces, (job.source, job.forced, job.ends))
        # The model's thread releases the callback last. If that freed the model, the process would abort.
        callback = weakref.proxy(on_step)
        options = {"beam_size": 1, "return_scores": True, "return_logits_vocab": True, "callback": callback}
        if self._causal:
            options |= {"include_prompt_in_result": False, "end_token": ends}
            self._model.generate_batch([source], max_length=job.limit, **options)
        else:
            self._model.translate_batch(
                [source],
                target_prefix=[forced] if forced else None,
                max_input_length=0,
                min_decoding_length=0 if forced else 1,
                max_decoding_length=len(forced) + job.limit,
                **options,
            )

    def score(self, source: Sequence[int], replies: Sequence[Sequence[int]]) -> list[float]:
        prompt, written = self._pieces(source), list(map(self._pieces, replies))
        # One at a time, since a batch's logits are large, and its int8 scales would tie the replies together.
        options = {"max_batch_size": 1, "max_input_length": 0}
        if self._causal:
            results = self._model.score_batch([prompt + reply for reply in written], **options)
        else:
            # The translator adds the ending token itself.
            results = self._model.score_batch([prompt] * len(written), [w[:-1] for w in written], **options)
        return [sum(result.log_probs[-len(reply) :]) for result, reply in zip(results, written, strict=True)]

    def _pieces(self, ids: Sequence[int]) -> list[str | None]:
        return [self._tokenizer.id_to_token(token_id) for token_id in ids]

    def _logprobs(self, step: Any) -> Logprobs:
        logits = step.logits
        if self._gpu:
            import ctranslate2

            logits = logits.to(ctranslate2.DataType.float32).to_device(ctranslate2.Device.cpu)
        return _log_softmax(logits)


def _continuation(source: Sequence[int], written: list[int]) -> list[int]:
    """The tokens that follow, in the prompt, the last few that were written."""
    prompt = list(source)
    for length in range(min(3, len(written)), 0, -1):
        for end in range(length, len(prompt)):
            if prompt[end - length : end] == written[-length:]:
                return prompt[end : end + _GUESSED_TOKENS]
    return []


def _log_softmax(logits: Any) -> Logprobs:
    values = np.array(logits, np.float64).ravel()
    values -= values.max()
    values -= np.log(np.exp(values).sum())
    return values
