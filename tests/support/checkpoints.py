"""Models for the generation tests, built once and kept beside the product's model cache.

The table model is a real Llama whose next token depends on the last one alone, with the
probabilities in TABLE. Every runtime must report exactly those, so scores can be worked by hand.
"""

import hashlib
import math
import shutil
from functools import cache
from pathlib import Path

from filelock import FileLock

from selfrag.algorithm.tokens import MARKERS
from selfrag.finetune.training.portable import make_portable
from selfrag.runtime.settings import Settings

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
END = "<|im_end|>"
TABLE = {
    "\n": {"[Retrieval]": 0.6, "[No Retrieval]": 0.2, "[Continue to Use Evidence]": 0.1, "The": 0.1},
    "</paragraph>": {"[Relevant]": 0.72, "[Irrelevant]": 0.08, "The": 0.2},
    "[Relevant]": {"Five": 0.9, "Six": 0.1},
    "Five": {" days": 0.8, " weeks": 0.2},
    " days": {".": 1},
    ".": {"[Fully supported]": 0.56, "[Partially supported]": 0.16, "[No support / Contradictory]": 0.08}
    | {" The": 0.2},
    "[Fully supported]": {f"[Utility:{n}]": p for n, p in enumerate((0.04, 0.08, 0.12, 0.16, 0.4), 1)}
    | {" The": 0.2},
    "[No Retrieval]": {"Hello": 1},
    "Hello": {"[Utility:4]": 1},
    # The chat template ends in a colon.
    ":": {"Yes": 0.6, "No": 0.3, "Maybe": 0.1},
    "Yes": {"!": 0.5, "?": 0.3, ",": 0.2},
    "!": {" One": 1},
    " One": {" two": 1},
    " two": {" three": 1},
    " three": {" four": 1},
}
_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m['role'] }}\n{{ m['content'] }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant:{% endif %}"
)
_WIDTH = 64
_NEVER = -40.0


def table_model(*, native: bool = True) -> Path:
    return _cached(f"table-{'native' if native else 'chat'}", lambda out: _write_table(out, native))


def smol_with_markers() -> Path:
    return _cached("smol-with-markers", _write_smol)


def gguf(folder: Path) -> Path:
    def write(out):
        from scripts.to_gguf import write_gguf

        write_gguf(str(folder), out)

    return _cached(f"{folder.name}.gguf", write)


@cache
def load(folder: Path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    return model, AutoTokenizer.from_pretrained(folder)


def _cached(name, write):
    recipes = (Path(__file__), Path(__file__).parents[2] / "scripts" / "to_gguf.py")
    version = hashlib.sha256(b"".join(path.read_bytes() for path in recipes)).hexdigest()[:12]
    root = Settings().models.cache_dir / f"tests-{version}"
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / f"{name}.lock"):
        if not (root / name).exists():
            shutil.rmtree(partial := root / f"partial-{name}", ignore_errors=True)
            write(partial)
            partial.rename(root / name)
    return root / name


def _tokenizer(native):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    tokenizer.add_tokens(list(MARKERS) if native else [], special_tokens=True)
    return tokenizer


def _write_table(out, native):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    tokenizer = _tokenizer(native)
    tokenizer.chat_template = _TEMPLATE
    sizes = {"hidden_size": _WIDTH, "intermediate_size": _WIDTH, "max_position_embeddings": 2048}
    counts = {"num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": len(tokenizer)}
    model = LlamaForCausalLM(LlamaConfig(**sizes, **counts, rms_norm_eps=1e-9)).requires_grad_(False)
    for weights in model.parameters():
        weights.zero_()
    # With the layer silent, a one-hot embedding picks one column of the output matrix.
    model.model.norm.weight.fill_(_WIDTH**-0.5)
    states, logits = model.model.embed_tokens.weight, model.lm_head.weight.fill_(_NEVER)
    # TGI sends every token that ties with the last of its top tokens, so no two may be equal.
    logits -= torch.arange(len(tokenizer))[:, None] / 1000
    states[:, 0], logits[tokenizer.convert_tokens_to_ids(END), 0] = 1, 0
    for state, (last, row) in enumerate(TABLE.items(), 1):
        if native or not {last, *row} & set(MARKERS):
            [at] = tokenizer.encode(last)
            states[at] = torch.eye(_WIDTH)[state]
            for token, probability in row.items():
                [at] = tokenizer.encode(token)
                logits[at, state] = math.log(probability)
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
    make_portable(out)


def _write_smol(out):
    import torch
    from transformers import AutoModelForCausalLM

    tokenizer, model = _tokenizer(native=True), AutoModelForCausalLM.from_pretrained(SMOL)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    # Untrained markers would never be among the likeliest tokens, so each borrows from a common word.
    common = tokenizer.encode(" The A It I In You We This Yes No There He She They For")
    with torch.no_grad():
        rows = model.get_input_embeddings().weight
        rows[-len(MARKERS) :] = 0.97 * rows[common]
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
    make_portable(out)


if __name__ == "__main__":
    print(table_model())
