"""The embedded index, which is left alone when its disk is nearly full."""

from collections.abc import Sequence
from pathlib import Path

from selfrag.retrieval.index import Point, Selector, Sparse
from selfrag.retrieval.index.edge import EdgeStore
from selfrag.runtime.disk import Disk, Use


class DiskCheckedStore(EdgeStore):
    """Reads are checked too, since loading a shard writes to it. Dropping an index only frees space."""

    def __init__(self, folder: Path, disk: Disk) -> None:
        super().__init__(folder)
        self._disk = disk

    def create(self, name: str, width: int) -> None:
        self._disk.require(Use.DOCUMENTS)
        super().create(name, width)

    def add(self, name: str, points: Sequence[Point]) -> None:
        self._disk.require(Use.DOCUMENTS)
        super().add(name, points)

    def remove(self, name: str, keys: Sequence[str]) -> None:
        self._disk.require(Use.INDEX)
        super().remove(name, keys)

    def count(self, name: str) -> int:
        self._disk.require(Use.INDEX)
        return super().count(name)

    def nearest(
        self, name: str, vector: list[float] | Sparse, selector: Selector, limit: int
    ) -> list[tuple[str, float]]:
        self._disk.require(Use.INDEX)
        return super().nearest(name, vector, selector, limit)
