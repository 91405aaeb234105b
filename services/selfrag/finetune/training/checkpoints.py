"""A training run's folders, and the manifest that ties a checkpoint to its parent and data."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from selfrag.errors import InvalidInputError
from selfrag.finetune.training.files import Row, describe_file, write_json
from selfrag.finetune.training.portable import make_portable
from selfrag.inference.store import weights_digest

MANIFEST = "selfrag-checkpoint.json"


@dataclass(frozen=True)
class Recipe:
    base: str
    """A folder, or a hub model as "org/name" or "org/name@revision"."""
    learning_rate: float
    epochs: float = 3
    batch_size: int = 8
    accumulate: int = 1
    max_tokens: int = 2048
    lora_rank: int = 0
    """0 trains every weight."""
    precision: Literal["float32", "bfloat16"] = "float32"
    gradient_checkpointing: bool = False
    share_prefixes: bool = False
    leading_space: bool = False
    seed: int = 0


class Run:
    """Works in a folder beside `out`, which appears whole or not at all."""

    def __init__(self, kind: str, recipe: Recipe, data: Sequence[Path], out: Path) -> None:
        self.recipe = recipe
        self.out = out.resolve()
        self.work = self.out.with_name(f"{self.out.name}.partial")
        self._plan = {"kind": kind, "recipe": asdict(recipe), "data": [describe_file(path) for path in data]}
        if (base := Path(recipe.base).expanduser()).is_dir():
            self._plan["recipe"] = asdict(recipe) | {"base": _identity(base)}

    def finished(self) -> Row | None:
        """Return the manifest if a run with the same plan has already finished."""
        if not self.out.exists() or (self.out.is_dir() and not any(self.out.iterdir())):
            return None
        manifest = _read(self.out / MANIFEST)
        if not manifest.items() >= self._plan.items():
            raise InvalidInputError(
                f"{self.out} holds something else, which is never replaced; choose another --out"
            )
        return manifest

    def begin(self) -> None:
        plan = self.work / "plan.json"
        if self.last_step() and _read(plan) != self._plan:
            raise InvalidInputError(
                f"{self.work} was begun with other data or options; remove it, or choose another --out"
            )
        write_json(plan, self._plan)

    def last_step(self) -> Path | None:
        """Return the newest complete checkpoint. The trainer writes its state file last."""
        whole = [path.parent for path in self.work.glob("checkpoint-*/trainer_state.json") if _read(path)]
        return max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)

    def finish(self, model: Any, tokenizer: Any, figures: Row) -> Row:
        parent = self._plan["recipe"]["base"]  # type: ignore[index]
        if parent == self.recipe.base:
            parent = f"{parent.partition('@')[0]}@{_commit(parent)}"
        staged = self.work / "merged" / self.out.name
        shutil.rmtree(staged, ignore_errors=True)
        model.save_pretrained(staged)
        tokenizer.save_pretrained(staged)
        if self._plan["kind"] == "generator":
            make_portable(staged)
        manifest = {"version": 1, "identity": _identity(staged), "parent": parent, **self._plan, **figures}
        manifest["created"] = datetime.now(UTC).isoformat(timespec="seconds")
        manifest["libraries"] = {name: version(name) for name in ("selfrag", "torch", "transformers", "peft")}
        write_json(staged / MANIFEST, manifest)
        staged.replace(self.out)
        shutil.rmtree(self.work)
        return manifest


def load(auto: Any, base: str, **options: Any) -> Any:
    """Load with one of transformers' auto classes, from a name as the model settings take it."""
    folder = Path(base).expanduser()
    name, _, revision = (str(folder), "", "") if folder.is_dir() else base.partition("@")
    try:
        return auto.from_pretrained(name, revision=revision or "main", **options)
    except (OSError, ValueError) as error:
        raise InvalidInputError(
            f"cannot load the model {base!r}: {str(error).splitlines()[0][:200]}"
        ) from None


def _identity(folder: Path) -> str:
    return f"{folder.resolve().name}@{weights_digest(folder)}"


def _commit(base: str) -> str:
    from huggingface_hub import try_to_load_from_cache

    name, _, revision = base.partition("@")
    cached = try_to_load_from_cache(name, "config.json", revision=revision or None)
    return Path(cached).parent.name if isinstance(cached, str) else revision or "unknown"


def _read(path: Path) -> Row:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}
