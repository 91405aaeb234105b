"""The embedded engine: an encoder-decoder or causal model, int8, on CTranslate2."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from tokenizers.decoders import DecodeStream

from selfrag.generation.chat_template import ChatTemplate
from selfrag.generation.engine import UNKNOWN, Completion, Description, Prompt, Token, defuser
from selfrag.runtime.models.encoder import load_tokenizer
from selfrag.runtime.models.store import Model, prepare
from selfrag.runtime.models.worker import infer, thread_count
from selfrag.runtime.settings import ModelSettings

_ALTERNATIVES = 50


class EmbeddedEngine:
    """Loads on first use."""

    def __init__(self, name: str, settings: ModelSettings) -> None:
        self._name = name
        self._settings = settings
        self._loaded: _Decoder | None = None

    async def describe(self) -> Description:
        model = (await self._decoder()).model
        return Description(model.identity, model.manifest["window"], parallel=False)

    async def count_tokens(self, prompt: Prompt) -> int:
        return sum(map(len, (await self._decoder()).encode(prompt)))

    async def complete(
        self, prompt: Prompt, max_new_tokens: int, until: Callable[[str], bool] | None = None
    ) -> Completion:
        abandoned = threading.Event()

        def stop(text: str) -> bool:
            return abandoned.is_set() or (until is not None and until(text))

        try:
            return await infer((await self._decoder()).complete, prompt, max_new_tokens, stop)
        finally:
            abandoned.set()

    async def _decoder(self) -> "_Decoder":
        return self._loaded or await infer(self._load)

    def _load(self) -> "_Decoder":
        if self._loaded is None:
            model = prepare("generator", self._name, self._settings.cache_dir)
            self._loaded = _Decoder(model, thread_count(self._settings.threads))
        return self._loaded


class _Decoder:
    def __init__(self, model: Model, threads: int) -> None:
        self.model = model
        self._threads = threads
        manifest = model.manifest
        self._causal = not manifest["encoder_decoder"]
        self._template = ChatTemplate(manifest["chat_template"], manifest["bos_token"], manifest["eos_token"])
        self._tokenizer = load_tokenizer(model)
        # The template's own control tokens must count as such. Users' are defused instead.
        self._tokenizer.encode_special_tokens = False
        added = self._tokenizer.get_added_tokens_decoder().values()
        self._defuse = defuser(token.content for token in added if token.special)
        self._end = self._tokenizer.token_to_id(manifest["eos_token"])
        self._unknown = self._tokenizer.token_to_id("<unk>")

    @cached_property
    def _runner(self) -> Any:
        import ctranslate2

        kind = ctranslate2.Generator if self._causal else ctranslate2.Translator
        return kind(str(self.model.folder), compute_type="int8", intra_threads=self._threads)

    def encode(self, prompt: Prompt) -> tuple[list[str], list[str]]:
        """Return the model's input and, for an encoder-decoder, the start of its output."""
        user, reply = self._defuse(prompt.user), self._defuse(prompt.reply)
        if self._causal:
            return self._pieces(self._template.render(user, reply), framed=False), []
        return self._pieces(user, framed=True), self._pieces(reply, framed=False)

    def complete(self, prompt: Prompt, max_new_tokens: int, stop: Callable[[str], bool]) -> Completion:
        source, forced = self.encode(prompt)
        stream, tokens = DecodeStream(skip_special_tokens=True), list[Token]()
        first: list[Token] = []
        ended = False

        def take(step: Any) -> bool:
            nonlocal ended
            if step.step < len(forced):
                stream.step(self._tokenizer, step.token_id)
                return False
            if not tokens:
                first.extend(self._alternatives(step.logits))
            if ended := step.token_id == self._end:
                return True
            text = UNKNOWN if step.token_id == self._unknown else stream.step(self._tokenizer, step.token_id)
            tokens.append(Token(text or "", step.log_prob))
            return stop("".join(token.text for token in tokens))

        options = {"beam_size": 1, "return_scores": True, "return_logits_vocab": True, "callback": take}
        end = self.model.manifest["eos_token"]
        if self._causal:
            self._runner.generate_batch(
                [source], max_length=max_new_tokens, include_prompt_in_result=False, end_token=end, **options
            )
        else:
            self._runner.translate_batch(
                [source],
                target_prefix=[forced] if forced else None,
                max_input_length=0,
                min_decoding_length=0,
                max_decoding_length=len(forced) + max_new_tokens,
                **options,
            )
        return Completion(tuple(tokens), tuple(first), ended, len(source) + len(forced))

    def _pieces(self, text: str, *, framed: bool) -> list[str]:
        ids = self._tokenizer.encode(text, add_special_tokens=framed).ids
        return [str(self._tokenizer.id_to_token(each)) for each in ids]

    def _alternatives(self, logits: Any) -> list[Token]:
        values = np.array(logits, np.float64).ravel()
        values -= values.max()
        values -= np.log(np.exp(values).sum())
        best = np.argpartition(-values, min(_ALTERNATIVES, len(values) - 1))[:_ALTERNATIVES]
        return [Token(self._tokenizer.decode([int(each)]), float(values[each])) for each in best]
