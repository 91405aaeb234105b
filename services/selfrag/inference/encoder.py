"""Runs a converted embedder or critic."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer, normalizers

from selfrag.inference.devices import graphs_use_gpu, open_session
from selfrag.inference.store import Kind, Model, prepare
from selfrag.inference.worker import thread_count
from selfrag.runtime.settings import ModelSettings

Floats = NDArray[np.float32]


class Encoder:
    """Loads on first use, so a command pays only for the models that it needs.

    Inputs run one at a time. On a CPU that wastes nothing on padding, and it keeps a result from
    depending on its neighbours in a batch, as int8 scales otherwise would.
    """

    def __init__(self, kind: Kind, name: str, settings: ModelSettings, *, cached_texts: int = 0) -> None:
        self._kind = kind
        self._name = name
        self._settings = settings
        self.embed = lru_cache(cached_texts)(self._embed)

    @cached_property
    def model(self) -> Model:
        return prepare(self._kind, self._name, self._settings.cache_dir, int8=not self._gpu)

    @property
    def window(self) -> int:
        """The most tokens in one input, special tokens included."""
        return int(self.model.manifest["window"])

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=False))

    def encode(self, first: str, second: str | None = None) -> Encoding:
        """Tokenise a text or a pair, cutting the longer one to fit the window."""
        whole = self._tokenizer.encode(first, second)
        # A large vocabulary is slow to load, so the second copy waits for an input that needs it.
        return whole if len(whole) <= self.window else self._truncating_tokenizer.encode(first, second)

    def run(self, encoding: Encoding) -> Floats:
        inputs = {"input_ids": encoding.ids, "token_type_ids": encoding.type_ids}
        feed = {
            argument.name: np.array([inputs[argument.name]], np.int64)
            for argument in self._session.get_inputs()
        }
        output: Floats = self._session.run(None, feed)[0][0]
        return output

    def _embed(self, text: str) -> Floats:
        return self.run(self.encode(text))

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return _text_only(load_tokenizer(self.model))

    @cached_property
    def _truncating_tokenizer(self) -> Tokenizer:
        tokenizer = _text_only(load_tokenizer(self.model))
        tokenizer.enable_truncation(self.window)
        return tokenizer

    @cached_property
    def _gpu(self) -> bool:
        return graphs_use_gpu(self._settings.device)

    @cached_property
    def _session(self) -> Any:
        return open_session(
            self.model.folder / "model.onnx", thread_count(self._settings.threads), gpu=self._gpu
        )


def load_tokenizer(model: Model) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(model.folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return tokenizer


def _text_only(tokenizer: Tokenizer) -> Tokenizer:
    """Break up special tokens such as "[SEP]" in users' text. A Unigram vocabulary would match them."""
    special = [token.content for token in tokenizer.get_added_tokens_decoder().values() if token.special]
    broken = [normalizers.Replace(token, f"{token[0]} {token[1:]}") for token in special]
    tokenizer.normalizer = normalizers.Sequence([*filter(None, [tokenizer.normalizer]), *broken])
    return tokenizer


def entailment_label(labels: Sequence[str]) -> int | None:
    """Return the index of the label that means "supported", or None if a model has no such label."""
    named = (at for at, label in enumerate(labels) if re.match("entail|support|consistent", label.lower()))
    # Fact checkers have two unnamed labels, of which the second means supported.
    return next(named, 1 if len(labels) == 2 else None)


def softmax(logits: Floats) -> NDArray[np.float64]:
    weights: NDArray[np.float64] = np.exp(logits.astype(np.float64) - logits.max())
    return weights / float(weights.sum())
