"""The embedded engine: an encoder-decoder or causal model on CTranslate2, on the CPU or a GPU."""

import asyncio
import threading
import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from tokenizers.decoders import DecodeStream

from selfrag.core.controls import defuser
from selfrag.core.errors import PreconditionError
from selfrag.core.layout import Layout
from selfrag.core.tokens import MARKERS
from selfrag.generation.chat_template import ChatTemplate
from selfrag.generation.engine import UNKNOWN, Completion, Description, Prompt, Token, Until
from selfrag.runtime.models.encoder import load_tokenizer
from selfrag.runtime.models.store import Kind, prepare
from selfrag.runtime.models.worker import infer, thread_count
from selfrag.runtime.settings import GenerationSettings, ModelSettings

DEFAULT_MODEL = "google/flan-t5-base"
_ALTERNATIVES = 50
# Decodings that run at once on a GPU. They share the weights, and each has a cache of its own.
_GPU_STREAMS = 4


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

    async def _decoder(self) -> "_Decoder":
        return self._loaded or await infer(self._load)

    def _load(self) -> "_Decoder":
        self._loaded = self._loaded or _Decoder(self._settings, self._models)
        return self._loaded


class _Decoder:
    def __init__(self, settings: GenerationSettings, models: ModelSettings) -> None:
        kind: Kind = "generator" if settings.precision == "int8" else "float-generator"
        model = prepare(kind, settings.model or DEFAULT_MODEL, models.cache_dir)
        manifest = model.manifest
        self._causal = not manifest["encoder_decoder"]
        self._template = ChatTemplate(manifest["chat_template"], manifest["bos_token"], manifest["eos_token"])
        self._tokenizer = load_tokenizer(model)
        # The template's own control tokens must count as such. Users' are defused instead.
        self._tokenizer.encode_special_tokens = False
        added = self._tokenizer.get_added_tokens_decoder()
        markers = {at: token.content for at, token in added.items() if token.content in MARKERS}
        self._defuse = defuser(token.content for at, token in added.items() if token.special or at in markers)
        self._ends = manifest.get("end_tokens") or [manifest["eos_token"]]
        self._unknown = self._tokenizer.token_to_id("<unk>")
        self._gpu = settings.device == "cuda" or (settings.device == "auto" and _has_gpu())
        self._folder, self._precision = model.folder, settings.precision
        self._threads = thread_count(models.threads)
        self.description = Description(
            model.identity,
            min(manifest["window"], settings.window or manifest["window"]),
            parallel=self._gpu,
            top_logprobs=_ALTERNATIVES,
            markers=markers if self._causal and len(markers) == len(MARKERS) else {},
        )

    @cached_property
    def runner(self) -> Any:
        import ctranslate2

        try:
            return (ctranslate2.Generator if self._causal else ctranslate2.Translator)(
                str(self._folder),
                device="cuda" if self._gpu else "cpu",
                compute_type=self._precision,
                inter_threads=_GPU_STREAMS if self._gpu else 1,
                intra_threads=self._threads,
            )
        except (RuntimeError, ValueError) as error:
            raise PreconditionError(
                f"cannot run the generator on the {'GPU' if self._gpu else 'CPU'}: "
                f"{str(error).splitlines()[0].rstrip('.')}; change SELFRAG_GENERATION__DEVICE or __PRECISION"
            ) from None

    def encode(self, prompt: Prompt) -> tuple[list[str], list[str]]:
        """Return the model's input and, for an encoder-decoder, the start of its output."""
        if isinstance(prompt, Layout):
            return self._pieces(prompt.render(self._defuse), framed=True), []
        user, reply = self._defuse(prompt.user), self._defuse(prompt.reply)
        if self._causal:
            return self._pieces(self._template.render(user, reply), framed=False), []
        return self._pieces(user, framed=True), self._pieces(reply, framed=False)

    def complete(self, prompt: Prompt, max_new_tokens: int, stop: Until) -> Completion:
        source, forced = self.encode(prompt)
        stream, tokens = DecodeStream(skip_special_tokens=True), list[Token]()
        first: list[Token] = []
        ended = False

        def take(step: Any) -> bool:
            nonlocal ended
            if step.step < len(forced):
                stream.step(self._tokenizer, step.token_id)
                return False
            alternatives = self._alternatives(step.logits) if not tokens or isinstance(prompt, Layout) else ()
            if not tokens:
                first.extend(alternatives)
            if ended := step.token in self._ends:
                return True
            text = UNKNOWN if step.token_id == self._unknown else stream.step(self._tokenizer, step.token_id)
            text = self.description.markers.get(step.token_id, text or "")
            tokens.append(Token(text, step.log_prob, step.token_id, alternatives))
            return stop(tokens)

        # The runner's thread lets go of the callback last. Were that to free the runner, it would abort.
        callback = weakref.proxy(take)
        options = {"beam_size": 1, "return_scores": True, "return_logits_vocab": True, "callback": callback}
        if self._causal:
            options |= {"include_prompt_in_result": False, "end_token": self._ends}
            self.runner.generate_batch([source], max_length=max_new_tokens, **options)
        else:
            self.runner.translate_batch(
                [source],
                target_prefix=[forced] if forced else None,
                max_input_length=0,
                # Asked for a date, FLAN-T5 may end its reply before the first word.
                min_decoding_length=0 if forced else 1,
                max_decoding_length=len(forced) + max_new_tokens,
                **options,
            )
        return Completion(tuple(tokens), tuple(first), ended, len(source) + len(forced))

    def _pieces(self, text: str, *, framed: bool) -> list[str]:
        ids = self._tokenizer.encode(text, add_special_tokens=framed).ids
        return [str(self._tokenizer.id_to_token(each)) for each in ids]

    def _alternatives(self, logits: Any) -> tuple[Token, ...]:
        """The likeliest tokens, and every marker however unlikely."""
        if self._gpu:
            import ctranslate2

            logits = logits.to(ctranslate2.DataType.float32).to_device(ctranslate2.Device.cpu)
        values = np.array(logits, np.float64).ravel()
        values -= values.max()
        values -= np.log(np.exp(values).sum())
        best = np.argpartition(-values, min(_ALTERNATIVES, len(values) - 1))[:_ALTERNATIVES]
        ids = dict.fromkeys([*best.tolist(), *self.description.markers])
        return tuple(Token(self._tokenizer.decode([each]), float(values[each]), each) for each in ids)


def _has_gpu() -> bool:
    import ctranslate2

    return bool(ctranslate2.get_cuda_device_count())
