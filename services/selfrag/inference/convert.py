"""Converts one model: to ONNX, or to CTranslate2 for a generator other than T5 in int8.

Runs as a child process of `store.prepare`. On failure the cause is the last line of standard output.
"""

import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from selfrag.inference.graphs import Quantize, by_tensor, by_token, export
from selfrag.inference.shortcuts import shorten
from selfrag.inference.store import FLOAT_PREFIX, MANIFEST, weights_digest
from selfrag.inference.t5 import export_t5

_ENCODER_WINDOW = 512
# For a generator with relative positions, such as T5, which has no hard limit.
_RELATIVE_WINDOW = 2048
# The width of T5-base. A larger decoder would come close to the 2 GB limit of one ONNX file.
_ONNX_T5_WIDTH = 768

Inputs = dict[str, torch.Tensor]


def convert(kind: str, name: str, out: Path) -> None:
    folder = Path(name).expanduser()
    if folder.is_dir():
        source, revision = str(folder), None
        name, digest = folder.resolve().name, weights_digest(folder)
    else:
        source, _, pinned = name.partition("@")
        name, revision = source, _commit(source, pinned or None)
        digest = revision
    out.mkdir(parents=True)
    converter, quantize = _CONVERTERS[kind.removeprefix(FLOAT_PREFIX)]
    quantize = None if kind.startswith(FLOAT_PREFIX) else quantize
    manifest = {"name": name, "revision": digest} | converter(source, revision, out, quantize)
    (out / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def _commit(repository: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "config.json", revision=revision)).parent.name
    except Exception as error:
        raise LookupError(
            f"it is not a folder, and the Hugging Face hub did not serve it ({type(error).__name__})"
        ) from error


def _generator(source: str, revision: str | None, out: Path, quantize: Quantize | None) -> dict[str, Any]:
    config = transformers.AutoConfig.from_pretrained(source, revision=revision)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, revision=revision)
    if quantize and config.model_type == "t5" and config.d_model <= _ONNX_T5_WIDTH:
        export_t5(_load(transformers.AutoModelForSeq2SeqLM, source, revision)[0], out, quantize)
        runtime = {"runtime": "onnx", "start_token": config.decoder_start_token_id}
    else:
        from ctranslate2.converters import TransformersConverter

        converter = TransformersConverter(source, revision=revision)
        converter.convert(str(out), quantization="int8" if quantize else None, force=True)
        runtime = {"runtime": "ctranslate2"}
    tokenizer.backend_tokenizer.save(str(out / "tokenizer.json"))
    positions = getattr(config, "max_position_embeddings", None) or _RELATIVE_WINDOW
    return runtime | {
        "encoder_decoder": bool(config.is_encoder_decoder),
        "window": positions,
        "chat_template": tokenizer.chat_template,
        "bos_token": tokenizer.bos_token,
        "eos_token": tokenizer.eos_token,
        "end_ids": [tokenizer.eos_token_id, *_end_ids(source, revision)],
    }


def _end_ids(source: str, revision: str | None) -> list[int]:
    """A chat model may end its turn with another token than the tokenizer's end of text."""
    try:
        ids = transformers.GenerationConfig.from_pretrained(source, revision=revision or "main").eos_token_id
    except OSError:
        return []
    return [ids] if isinstance(ids, int) else list(ids or ())


def _embedder(source: str, revision: str | None, out: Path, quantize: Quantize | None) -> dict[str, Any]:
    from sentence_transformers import SentenceTransformer

    options = {"attn_implementation": "eager", "dtype": torch.float32}
    model = SentenceTransformer(source, revision=revision, device="cpu", model_kwargs=options)

    def embed(inputs: Inputs) -> Any:
        return model(inputs | {"attention_mask": torch.ones_like(inputs["input_ids"])})["sentence_embedding"]

    width = _export(model, model.tokenizer, embed, out, quantize)
    prompts = model.prompts
    return {
        "window": model.max_seq_length or _ENCODER_WINDOW,
        "width": width,
        "query_prompt": prompts.get("query") or "",
        "document_prompt": prompts.get("document") or prompts.get("passage") or "",
    }


def _classifier(source: str, revision: str | None, out: Path, quantize: Quantize | None) -> dict[str, Any]:
    model, tokenizer = _load(transformers.AutoModelForSequenceClassification, source, revision)
    shorten(model, lambda: model(**_samples(tokenizer)).logits)
    width = _export(model, tokenizer, lambda inputs: model(**inputs).logits, out, quantize)
    labels = [str(model.config.id2label[index]) for index in range(width)]
    return {"window": min(tokenizer.model_max_length, _ENCODER_WINDOW), "labels": labels}


def _reader(source: str, revision: str | None, out: Path, quantize: Quantize | None) -> dict[str, Any]:
    model, tokenizer = _load(transformers.AutoModelForQuestionAnswering, source, revision)
    _export(model, tokenizer, lambda inputs: torch.stack(model(**inputs)[:2], dim=1), out, quantize)
    return {"window": min(tokenizer.model_max_length, _ENCODER_WINDOW)}


def _load(auto: Any, source: str, revision: str | None) -> tuple[Any, Any]:
    model, report = auto.from_pretrained(
        source, revision=revision, attn_implementation="eager", dtype=torch.float32, output_loading_info=True
    )
    if report["missing_keys"]:
        # transformers would fill the gap with random weights, and the judgments would be noise.
        raise ValueError(f"it was not trained for this job: it has no {sorted(report['missing_keys'])[0]}")
    return model, transformers.AutoTokenizer.from_pretrained(source, revision=revision)


def _samples(tokenizer: Any) -> Inputs:
    """An input has no padding, so it needs no mask."""
    sample = tokenizer(["a short question"], ["a somewhat longer passage"], return_tensors="pt")
    return {name: sample[name] for name in ("input_ids", "token_type_ids") if name in sample}


def _export(model: Any, tokenizer: Any, forward: Any, out: Path, quantize: Quantize | None) -> int:
    """Write the model for one unpadded input of any length, and return its output's last dimension."""
    samples = _samples(tokenizer)

    def run(*inputs: torch.Tensor) -> Any:
        return forward(dict(zip(samples, inputs, strict=True)))

    export(model, run, samples, dict.fromkeys(samples, (1,)), out / "model.onnx", quantize)
    tokenizer.backend_tokenizer.save(str(out / "tokenizer.json"))
    return int(run(*samples.values()).shape[-1])


_CONVERTERS: dict[str, tuple[Callable[..., dict[str, Any]], Quantize | None]] = {
    "generator": (_generator, by_token),
    "embedder": (_embedder, by_tensor),
    "reranker": (_classifier, by_tensor),
    "entailment": (_classifier, by_token),
    "reader": (_reader, by_tensor),
}


def _end_with(parent: int) -> None:
    """Exit when the parent does. Otherwise this would keep writing where a new conversion has begun."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    if os.name == "posix":
        threading.Thread(target=_end_with, args=[int(sys.argv[4])], daemon=True).start()
    try:
        convert(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
    except Exception as failure:
        traceback.print_exc()
        print(" ".join(str(failure).split())[:300] or type(failure).__name__)
        sys.exit(1)
