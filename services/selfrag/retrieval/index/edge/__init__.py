"""Indexes as folders of Qdrant Edge shards, for a single process.

New points go to a plain shard, which a search scans. When that is full, another takes its place, and a
child process builds it into a part with an HNSW graph. The old shard serves until the new part is ready.
"""

import logging
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from selfrag.errors import PreconditionError, SelfRagError, UnavailableError
from selfrag.retrieval.index import MissingIndexError, Point, Selector, Sparse
from selfrag.retrieval.index.edge.part import Part
from selfrag.retrieval.index.edge.parts import MANIFEST, Parts, delete

# A scan of this many points takes about as long as a search of a large graph.
HEAD_POINTS = 10_000
BUILD_COMMAND = [sys.executable, "-P", "-m", f"{__name__}.build"]
_WORK = "building"
_RETRY_SECONDS = 600
# A build holds a point's vector twice and a quarter, and its terms, which the last figure allows for.
_BYTES_PER_DIMENSION, _BYTES_PER_POINT = 9, 3_000
# A build leaves this much of the disk to the stores that it shares it with.
_SPARE_BYTES = 2**30

logger = logging.getLogger(__name__)


@dataclass
class _Build:
    name: str
    work: Path
    sources: list[Path]
    process: "subprocess.Popen[str]"
    removed: list[str] = field(default_factory=list)


class EdgeStore:
    def __init__(self, folder: Path, max_open_shards: int = 16, head_points: int = HEAD_POINTS) -> None:
        self.head_points = head_points
        self.exact = False  # Makes dense searches scan every part, as a reference for recall.
        self._folder = folder
        self._max_open = max_open_shards
        self._open: dict[str, Parts] = {}  # Least recently used first.
        self._lock = threading.Lock()
        self._closed = False
        self._builder = ThreadPoolExecutor(1, "index-build")
        self._build: _Build | None = None
        self._queued: set[str] = set()
        self._retry_times: dict[str, float] = {}

    def create(self, name: str, width: int) -> None:
        with self._locked():
            Part.create(self._folder / name, width)
            self._index(name)

    def drop(self, name: str) -> None:
        with self._locked(), suppress(FileNotFoundError):
            if self._build and self._build.name == name:
                self._cancel()
            self._release(name)
            shutil.rmtree(self._folder / name)

    def add(self, name: str, points: Sequence[Point]) -> None:
        with self._using(name) as index:
            index.head.add(points)

    def remove(self, name: str, keys: Sequence[str]) -> None:
        with self._using(name) as index:
            if self._build and self._build.name == name:
                self._build.removed += keys
            for part in index.parts:
                part.remove(keys)

    def names(self) -> list[str]:
        marks = (*self._folder.glob("*/edge_config.json"), *self._folder.glob(f"*/{MANIFEST}"))
        return sorted({path.parent.name for path in marks})

    def vectors(self, name: str, ids: Sequence[str]) -> list[list[float]]:
        with self._using(name) as index:
            return [vector for part in index.parts for vector in part.vectors(ids)]

    def count(self, name: str) -> int:
        with self._using(name) as index:
            return sum(part.count() for part in index.parts)

    def nearest(
        self, name: str, vector: list[float] | Sparse, selector: Selector, limit: int
    ) -> list[tuple[str, float]]:
        with self._using(name) as index:
            return index.nearest(vector, selector, limit, self.exact)

    def wait_for_builds(self) -> None:
        while self._queued:
            self._builder.submit(lambda: None).result()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._cancel()
            for name in list(self._open):
                self._release(name)
        self._builder.shutdown()

    @contextmanager
    def _using(self, name: str) -> Iterator[Parts]:
        with self._locked():
            index = self._index(name)
            yield index
            self._queue(name, index)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise UnavailableError("the retrieval service is shutting down")
            try:
                yield
            except (SelfRagError, MissingIndexError):
                raise
            except Exception as error:  # Edge has no error types of its own.
                raise UnavailableError(f"the index in {self._folder} failed: {error}") from error

    def _index(self, name: str) -> Parts:
        if not (self._folder / name).is_dir():
            # An open shard would go on taking writes into files that no longer exist.
            self._release(name)
            raise MissingIndexError(name)
        index = self._open.pop(name, None) or self._load(name)
        self._open[name] = index
        if len(self._open) > self._max_open:
            self._release(next(iter(self._open)))
        return index

    def _load(self, name: str) -> Parts:
        try:
            return Parts(self._folder / name)
        except Exception as error:
            if "WouldBlock" in str(error):
                raise PreconditionError(f"another process has the index in {self._folder} open") from error
            logger.warning("The index in %s cannot be loaded: %s", self._folder / name, str(error))
            raise MissingIndexError(name) from error

    def _release(self, name: str) -> None:
        if index := self._open.pop(name, None):
            index.close()

    def _queue(self, name: str, index: Parts) -> None:
        waiting = name in self._queued or time.monotonic() < self._retry_times.get(name, 0)
        if not waiting and index.due(self.head_points):
            self._queued.add(name)
            self._builder.submit(self._build_all, name)

    def _build_all(self, name: str) -> None:
        try:
            while build := self._start(name):
                self._finish(build)
        except Exception as error:
            if not (self._closed or isinstance(error, MissingIndexError)):
                logger.warning(
                    "Searches in %s stay slower, since a build failed: %s", self._folder / name, error
                )
                self._retry_times[name] = time.monotonic() + _RETRY_SECONDS
            self._queued.discard(name)

    def _start(self, name: str) -> _Build | None:
        delete(self._folder / name / _WORK)  # A crash may have left one.
        with self._locked():
            index = self._index(name)
            if not (sources := index.due(self.head_points)):
                self._queued.discard(name)
                return None
            _check_space(index.folder, sources)
            if index.head in sources:
                index.start_head()
            (index.folder / _WORK).mkdir(exist_ok=True)
            work = Path(tempfile.mkdtemp(dir=index.folder / _WORK))
            folders = [part.folder for part in sources]
            process = subprocess.Popen(
                [*BUILD_COMMAND, work, *folders],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
                # Ctrl-C is for the service alone. A new session would also escape niceness on Linux.
                process_group=0,
            )
            self._build = _Build(name, work, folders, process)
            return self._build

    def _finish(self, build: _Build) -> None:
        unused = [self._folder / build.name / _WORK]
        try:
            _, complaints = build.process.communicate()
            with self._locked():
                index, built = self._index(build.name), build.work / "part"
                if status := build.process.returncode:
                    cause = complaints.strip().rpartition("\n")[2]
                    raise UnavailableError(f"its process ended with status {status}. {cause}")
                unused += index.replace(build.sources, built if built.exists() else None, build.removed)
        finally:
            with self._lock:
                self._build = None
            for path in unused:
                delete(path)

    def _cancel(self) -> None:
        if self._build:
            self._build.process.kill()
            self._build.process.wait()


def _check_space(folder: Path, sources: Sequence[Part]) -> None:
    needed = _SPARE_BYTES + sum(
        len(part.postings.ids) * (_BYTES_PER_DIMENSION * part.width() + _BYTES_PER_POINT)
        for part in sources
        if part.count()
    )
    if shutil.disk_usage(folder).free < needed:
        raise UnavailableError(f"it needs {needed // 2**20:,} MB of free disk space")
