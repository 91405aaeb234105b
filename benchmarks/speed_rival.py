"""What the rivals share: the generator on transformers, and their side of speed_answers.py.

transformers 5 has no pipeline for an encoder-decoder, so neither framework's own wrapper can run the
default generator. Each rival wraps this one instead, in the way that its framework provides.
"""

import json
import os
import sys
from collections.abc import Callable

from speed_shared import GENERATOR

# These match `ask --plain`, so that the systems differ only in their frameworks.
PASSAGES = 3
TASK = "Answer this question based on the text:"
_NEW_TOKENS = 100

# The libraries read these when they are first imported, so a rival imports this module before them.
os.environ |= {
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "LANGSMITH_TRACING_V2": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}


class Generator:
    """Greedy, in float32."""

    def __init__(self) -> None:
        from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

        self._causal = not AutoConfig.from_pretrained(GENERATOR).is_encoder_decoder
        self._model = (AutoModelForCausalLM if self._causal else AutoModelForSeq2SeqLM).from_pretrained(
            GENERATOR, dtype="float32"
        )
        self._tokenizer = AutoTokenizer.from_pretrained(GENERATOR)

    def __call__(self, prompt: str, max_new_tokens: int = _NEW_TOKENS) -> str:
        if self._tokenizer.chat_template:
            chat = [{"role": "user", "content": prompt}]
            inputs = self._tokenizer.apply_chat_template(
                chat, add_generation_prompt=True, return_tensors="pt"
            )
        else:
            inputs = self._tokenizer(prompt, return_tensors="pt")
        [output] = self._model.generate(**inputs, max_new_tokens=max_new_tokens, do_sample=False)
        written = output[inputs["input_ids"].shape[1] :] if self._causal else output
        return self._tokenizer.decode(written, skip_special_tokens=True).strip()


def serve_answers(build: Callable[[list[str]], Callable[[str], str]]) -> None:
    """Read the chunks and then each question as a line of JSON, and write a line for each question.

    `build` indexes the chunks, and returns what answers a question, or abstains with "".
    """
    results, sys.stdout = sys.stdout, sys.stderr  # A library may print.
    answer = build(json.loads(sys.stdin.readline()))
    for line in sys.stdin:
        text = answer(json.loads(line))
        outcome = "OUTCOME_UNVERIFIED" if text else "OUTCOME_ABSTAINED"
        print(json.dumps({"text": text, "outcome": outcome}), file=results, flush=True)
