"""Saves a checkpoint so that servers on transformers 4, such as TGI 3.3, read it as transformers 5 does."""

import json
from pathlib import Path
from typing import Any


def make_portable(folder: Path) -> None:
    """Add the older spelling of each setting to a saved model. Its weights stay as they are."""
    for name, change in (("config.json", _model_config), ("tokenizer_config.json", _tokenizer_config)):
        config = json.loads((folder / name).read_bytes())
        before = dict(config)
        change(config, folder)
        if config != before:
            (folder / name).write_text(json.dumps(config, indent=2))


def _model_config(config: dict[str, Any], _folder: Path) -> None:
    # transformers 4 ignores `rope_parameters`, and would silently use its default rotary embedding.
    rope = dict(config.get("rope_parameters") or {})
    if "rope_theta" in rope:
        config["rope_theta"] = rope.pop("rope_theta")
        if rope.get("rope_type", "default") != "default":
            config["rope_scaling"] = rope
    if "dtype" in config:
        config["torch_dtype"] = config["dtype"]


def _tokenizer_config(config: dict[str, Any], folder: Path) -> None:
    # This class takes the whole tokenizer from tokenizer.json, in both versions.
    config["tokenizer_class"] = "PreTrainedTokenizerFast"
    config.pop("add_prefix_space", None)
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    # TGI's router reads the template from here alone.
    if (template := folder / "chat_template.jinja").exists():
        config["chat_template"] = template.read_text(encoding="utf-8")
