"""Appends to the nodes' streams, so that one flush of the disk makes all of them safe.

Frames go to their stream and to a journal. Only the journal is flushed at once; the streams follow
in the background, and the journal then forgets.
"""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

FLUSH_EVERY_S = 60

UNUSABLE = FileNotFoundError, FileExistsError, NotADirectoryError, PermissionError
"""What befalls one stream, and says nothing of the disk."""


class Streams:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._unflushed = database, set[Path]()
        self._flusher = ThreadPoolExecutor(1)
        self._flushing: tuple[Future[None], int] | None = None
        self._flushed_at = 0.0

    def restore(self, paths: Mapping[int, Path]) -> None:
        """Write again what a power cut may have taken from these studies' streams."""
        tails: dict[int, list[tuple[int, bytes]]] = defaultdict(list)
        rows = self._database.execute("SELECT study, offset, frames FROM journal ORDER BY number")
        for study, offset, frames in rows:
            tails[study].append((offset, frames))
        for study in tails.keys() & paths.keys():
            path = paths[study]
            with suppress(*UNUSABLE):
                if not tails[study][0][0]:
                    create(path)
                self._unflushed.add(path)
                with path.open("r+b") as file:
                    for offset, frames in tails[study]:
                        file.seek(offset)
                        file.write(frames)

    def append(self, study: int, path: Path, offset: int, frames: bytes) -> None:
        """They are safe from the database's next commit on."""
        descriptor = os.open(path, os.O_WRONLY)  # a third of the time of a buffered file
        try:
            written = 0
            while written < len(frames):
                written += os.pwrite(descriptor, frames[written:], offset + written)
        finally:
            os.close(descriptor)
        self._unflushed.add(path)
        self._database.execute(
            "INSERT INTO journal (study, offset, frames) VALUES (?, ?, ?)", (study, offset, frames)
        )

    def tick(self, now: float) -> None:
        if self._flushing and self._flushing[0].done():
            (done, last), self._flushing = self._flushing, None
            done.result()
            self._database.execute("DELETE FROM journal WHERE number <= ?", (last,))
        if self._unflushed and not self._flushing and now - self._flushed_at >= FLUSH_EVERY_S:
            (last,) = self._database.execute("SELECT max(number) FROM journal").fetchone()
            paths, self._unflushed, self._flushed_at = self._unflushed, set(), now
            self._flushing = self._flusher.submit(flush, paths), last

    def close(self) -> None:
        self._flusher.shutdown()


def create(path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    path.open("ab").close()


def flush(paths: Iterable[Path]) -> None:
    """Take files or folders. One that has gone was flushed before it moved."""
    for path in paths:
        with suppress(*UNUSABLE):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
