"""The embedded engine: an encoder-decoder or causal model, on the CPU or a GPU."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from tokenizers.decoders import DecodeStream

from selfrag.algorithm.native_format import Layout
from selfrag.algorithm.tokens import MARKERS
from selfrag.generation.chat_template import ChatTemplate
from selfrag.generation.engine import UNKNOWN, Chat, Completion, Description, Prompt, Score, Token, Until
from selfrag.generation.runners import CTranslate2Runner, Decoding, Logprobs, Runner, T5Runner
from selfrag.inference.devices import has_gpu
from selfrag.inference.encoder import load_tokenizer
from selfrag.inference.store import prepare
from selfrag.inference.worker import infer, thread_count
from selfrag.runtime.settings import GenerationSettings, ModelSettings
from selfrag.text.control_tokens import control_token_escaper

DEFAULT_MODEL = "google/flan-t5-base"
_ALTERNATIVES = 50


class EmbeddedEngine:
    """Loads on first use."""

    def __init__(self, settings: GenerationSettings, models: ModelSettings) -> None:
        self._settings = settings
        self._models = models
        self._loaded: _Decoder | None = None

    async def describe(self) -> Description:
        return (await self._decoder()).description

    async def count_tokens(self, prompt: Prompt) -> int:
        return sum(map(len, (await self._decoder()).encode(prompt)))

    async def complete(self, prompt: Prompt, max_new_tokens: int, until: Until | None = None) -> Completion:
        decoder, abandoned = await self._decoder(), threading.Event()

        def stop(tokens: Sequence[Token]) -> bool:
            return abandoned.is_set() or (until is not None and until(tokens))

        try:
            if decoder.description.parallel:
                await infer(lambda: decoder.runner)  # Loaded on the one thread, so only once.
                return await asyncio.to_thread(decoder.complete, prompt, max_new_tokens, stop)
            return await infer(decoder.complete, prompt, max_new_tokens, stop)
        finally:
            abandoned.set()

    async def score(self, user: str, replies: Sequence[str]) -> list[Score]:
        return await infer((await self._decoder()).score, user, replies)

    async def _decoder(self) -> "_Decoder":
        return self._loaded or await infer(self._load)

    def _load(self) -> "_Decoder":
        self._loaded = self._loaded or _Decoder(self._settings, self._models)
        return self._loaded


class _Decoder:
    def __init__(self, settings: GenerationSettings, models: ModelSettings) -> None:
        self._gpu = settings.device == "cuda" or (settings.device == "auto" and has_gpu())
        int8 = settings.precision == "int8" and not self._gpu
        self._model = model = prepare(
            "generator", settings.model or DEFAULT_MODEL, models.cache_dir, int8=int8
        )
        manifest = model.manifest
        self._causal = not manifest["encoder_decoder"]
        self._template = ChatTemplate(manifest["chat_template"], manifest["bos_token"], manifest["eos_token"])
        self._tokenizer = load_tokenizer(model)
        # The template's control tokens must be encoded as such. Those in users' text are broken up instead.
        self._tokenizer.encode_special_tokens = False
        added = self._tokenizer.get_added_tokens_decoder()
        markers = {at: token.content for at, token in added.items() if token.content in MARKERS}
        self._escape = control_token_escaper(
            token.content for at, token in added.items() if token.special or at in markers
        )
        self._ends = manifest["end_ids"]
        self._unknown = self._tokenizer.token_to_id("<unk>")
        self._precision, self._threads = settings.precision, thread_count(models.threads)
        self.description = Description(
            model.identity,
            min(manifest["window"], settings.window or manifest["window"]),
            parallel=self._gpu,
            top_logprobs=_ALTERNATIVES,
            markers=markers if len(markers) == len(MARKERS) else {},
            encoder_decoder=not self._causal,
        )

    @cached_property
    def runner(self) -> Runner:
        if self._model.manifest["runtime"] == "onnx":
            return T5Runner(self._model, self._threads)
        return CTranslate2Runner(self._model, self._tokenizer, self._threads, self._precision, gpu=self._gpu)

    def encode(self, prompt: Prompt) -> tuple[list[int], list[int]]:
        """Return the model's input and, for an encoder-decoder, the start of its output."""
        if isinstance(prompt, Layout):
            return self._ids(prompt.render(self._escape), framed=True), []
        user, reply = self._escape(prompt.user), self._escape(prompt.reply)
        if self._causal:
            return self._ids(self._template.render(user, reply), framed=False), []
        return self._ids(user, framed=True), self._ids(reply, framed=False)

    def complete(self, prompt: Prompt, max_new_tokens: int, stop: Until) -> Completion:
        source, forced = self.encode(prompt)
        stream, tokens = DecodeStream(skip_special_tokens=True), list[Token]()
        for token_id in forced:
            stream.step(self._tokenizer, token_id)
        first: list[Token] = []
        ended = False

        def on_token(token: int, logprob: float, all_logprobs: Callable[[], Logprobs]) -> bool:
            nonlocal ended
            alternatives = (
                self._alternatives(all_logprobs()) if not tokens or isinstance(prompt, Layout) else ()
            )
            if not tokens:
                first.extend(alternatives)
            if ended := token in self._ends:
                return True
            text = UNKNOWN if token == self._unknown else stream.step(self._tokenizer, token)
            tokens.append(
                Token(self.description.markers.get(token, text or ""), logprob, token, alternatives)
            )
            return stop(tokens)

        self.runner.decode(Decoding(source, forced, self._ends, max_new_tokens), on_token)
        return Completion(tuple(tokens), tuple(first), ended, len(source) + len(forced))

    def score(self, user: str, replies: Sequence[str]) -> list[Score]:
        source, _ = self.encode(Chat(user))
        written = [[*self._ids(self._escape(reply), framed=False), self._ends[0]] for reply in replies]
        return list(map(Score, self.runner.score(source, written), map(len, written)))

    def _ids(self, text: str, *, framed: bool) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=framed).ids)

    def _alternatives(self, logprobs: Logprobs) -> tuple[Token, ...]:
        """The likeliest tokens, and every marker however unlikely."""
        best = np.argpartition(-logprobs, min(_ALTERNATIVES, len(logprobs) - 1))[:_ALTERNATIVES]
        ids = dict.fromkeys([*best.tolist(), *self.description.markers])
        return tuple(
            Token(self._tokenizer.decode([token_id]), float(logprobs[token_id]), token_id) for token_id in ids
        )
