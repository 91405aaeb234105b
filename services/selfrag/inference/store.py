"""The cache of converted models.

Conversion runs in a child process, so a server never pays for importing torch, in time or in
memory. A model that is in the cache loads with no network.
"""

import hashlib
import json
import logging
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from selfrag.errors import PreconditionError

Kind = Literal["generator", "embedder", "reranker", "entailment", "reader"]

# Part of every folder's name: raise it when conversion changes, and old folders go unused.
FORMAT_VERSION = 4
MANIFEST = "selfrag.json"
FLOAT_PREFIX = "float-"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    folder: Path
    manifest: dict[str, Any]

    @property
    def identity(self) -> str:
        """The string "name@revision", where a local folder's revision is the digest of its weights."""
        return f"{self.manifest['name']}@{self.manifest['revision']}"


def prepare(kind: Kind, name: str, cache_dir: Path, *, int8: bool = True) -> Model:
    """Return the converted form of a hub model ("org/name", "org/name@revision") or a folder."""
    form = kind if int8 else FLOAT_PREFIX + kind
    folder = cache_dir / _folder_name(form, name)
    if not (folder / MANIFEST).exists():
        try:
            cache_dir.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not (folder / MANIFEST).exists():
                    _convert(form, name, folder)
        except OSError as error:
            raise PreconditionError(
                f"cannot write the model cache {cache_dir}: {error.strerror}; set SELFRAG_MODELS__CACHE_DIR"
            ) from None
    return Model(folder, json.loads((folder / MANIFEST).read_text(encoding="utf-8")))


def weights_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.suffix in (".safetensors", ".bin"):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{digest.hexdigest()[:40]}"


def _folder_name(kind: str, name: str) -> str:
    source, key = Path(name).expanduser(), name
    if source.is_dir():
        files = sorted(path for path in source.rglob("*") if path.is_file())
        key = repr([(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files])
    label = re.sub(r"[^\w.-]", "-", source.name)[:60]
    return f"{label}-{kind}-{hashlib.sha256(key.encode()).hexdigest()[:12]}-v{FORMAT_VERSION}"


def _convert(kind: str, name: str, folder: Path) -> None:
    logger.info("Fetching %s and converting it. This happens once.", name)
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    # -P keeps the working folder off the child's import path.
    command = [sys.executable, "-P", "-m", "selfrag.inference.convert", kind, name, str(partial)]
    command.append(str(os.getpid()))
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if result.returncode:
        shutil.rmtree(partial, ignore_errors=True)
        logger.debug("%s", result.stderr)
        lines = result.stdout.strip().splitlines() or [f"conversion ended with status {result.returncode}"]
        raise PreconditionError(f"cannot load the {kind} model {name!r}: {lines[-1]}")
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)
