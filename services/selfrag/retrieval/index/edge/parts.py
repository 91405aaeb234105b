"""The parts that make up one index, and which of them to build next.

An index starts as one plain part in its own folder. Once it has more, `parts.json` lists their folders,
and replacing that file is the one step that changes them.
"""

import json
import shutil
import uuid
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

from selfrag.errors import PreconditionError
from selfrag.retrieval.index import Selector, Sparse
from selfrag.retrieval.index.edge.part import Part, commit, sync
from selfrag.retrieval.index.edge.postings import bm25

_FORMAT = 1
MANIFEST, _PARTS = "parts.json", "parts"
SHARD_FILES = ("segments", "edge_config.json")
# Merging stops here, which bounds a build's time, memory and disk space.
MAX_PART_POINTS = 350_000
# A part that has lost more of its points than this is built again.
_MAX_REMOVED_SHARE = 0.2


class Parts:
    """The last part is the head, which takes the new points. The caller provides the locking."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.parts: list[Part] = []
        try:
            # The head opens first, because its log is what keeps a second process out.
            for name in reversed(self._listed()):
                self.parts.insert(0, Part(folder / name))
        except BaseException:
            self.close()
            raise
        for path in self._unused():
            delete(path)

    @property
    def head(self) -> Part:
        return self.parts[-1]

    def nearest(
        self, vector: list[float] | Sparse, selector: Selector, limit: int, exact: bool
    ) -> list[tuple[str, float]]:
        if isinstance(vector, Sparse):
            hits = bm25([part.postings for part in self.parts], vector, selector, limit)
        else:
            hits = [hit for part in self.parts for hit in part.nearest(vector, selector, limit, exact)]
        return sorted(hits, key=itemgetter(1), reverse=True)[:limit]

    def due(self, head_points: int) -> list[Part]:
        """Return the parts to build into one, if any.

        Parts no larger than the result join it. Sizes therefore double, so there are few parts to
        search, and a point is built into a graph only a few times.
        """
        older = sorted(self.parts[:-1], key=len)
        chosen = [part for part in older if not part.built]
        chosen += [self.head] if len(self.head) >= head_points else []
        chosen = (
            chosen
            or [part for part in older if len(part) < (1 - _MAX_REMOVED_SHARE) * len(part.postings.ids)][:1]
        )
        total = sum(map(len, chosen))
        for part in older:
            # The margin lets two parts of about the same size merge, whichever of them is the newer.
            if chosen and part not in chosen and len(part) <= min(1.5 * total, MAX_PART_POINTS - total):
                chosen.append(part)
                total += len(part)
        return chosen

    def start_head(self) -> None:
        folder = self._new_folder()
        Part.create(folder, self.head.width())
        self._list([*self.parts, Part(folder)])

    def replace(self, sources: Sequence[Path], built: Path | None, removed: Sequence[str]) -> list[Path]:
        """Put a built part in the place of its sources, and return the paths that can now be deleted.

        `removed` holds the keys that were removed during the build.
        """
        old = [part for part in self.parts if part.folder in sources]
        new = [Part(built.rename(self._new_folder()))] if built else []
        try:
            for part in new:
                part.remove(removed)
            if (held := sum(part.count() for part in new)) != (wanted := sum(map(len, old))):
                raise PreconditionError(f"the new part holds {held} points instead of {wanted}")
        except BaseException:
            for part in new:
                part.shard.close()
                delete(part.folder)
            raise
        self._list([*new, *(part for part in self.parts if part not in old)])
        for part in old:
            part.shard.close()
        return self._unused()

    def close(self) -> None:
        for part in self.parts:
            part.shard.close()

    def _new_folder(self) -> Path:
        (self.folder / _PARTS).mkdir(exist_ok=True)
        return self.folder / _PARTS / uuid.uuid4().hex

    def _listed(self) -> list[str]:
        if not (self.folder / MANIFEST).exists():
            return ["."]
        manifest = json.loads((self.folder / MANIFEST).read_text())
        if manifest["format"] != _FORMAT:
            raise ValueError("it is in the format of another version of selfrag")
        return list(manifest["parts"])

    def _list(self, parts: list[Part]) -> None:
        names = [part.folder.relative_to(self.folder).as_posix() for part in parts]
        draft = self.folder / f"{MANIFEST}.draft"
        draft.write_text(json.dumps({"format": _FORMAT, "parts": names}))
        sync(self.folder / _PARTS)
        commit(draft, self.folder / MANIFEST)
        self.parts = parts

    def _unused(self) -> list[Path]:
        used = {part.folder for part in self.parts}
        first = [] if self.folder in used else [*SHARD_FILES, "wal"]
        return [*(set(self.folder.glob(f"{_PARTS}/*")) - used), *(self.folder / name for name in first)]


def delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
