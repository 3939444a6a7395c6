"""Parsed numbers, kept in a scratch file so that text is parsed once and memory stays constant."""

import weakref
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

import numpy as np
from numpy.typing import ArrayLike, NDArray

from subnyq.errors import SubnyqError

_IN_MEMORY_BYTES = 1 << 22
_BLOCK_ROWS = 1 << 16


class Spool[Number: (np.float32, np.float64)]:
    """A growing array of rows of `shape`. Its file goes with the last reference to it."""

    def __init__(self, dtype: type[Number], *shape: int) -> None:
        self._dtype: type[Number] = dtype
        self._shape = shape
        self._row_bytes = np.empty(shape, dtype).nbytes
        self._length = 0
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._length

    def append(self, rows: ArrayLike) -> None:
        self.write(self._length, rows)

    def write(self, first: int, rows: ArrayLike) -> None:
        block = np.ascontiguousarray(rows, self._dtype)
        try:
            self._file.seek(first * self._row_bytes)
            self._file.write(block.data)
        except OSError as error:
            raise SubnyqError(
                f"its scratch file can't be written ({error.strerror}). "
                "Set TMPDIR to a folder with room."
            ) from error
        self._length = max(self._length, first + len(block))

    def truncate(self, length: int) -> None:
        self._length = length

    def read(self, first: int, stop: int) -> NDArray[Number]:
        """The rows from `first` to `stop`, as far as there are any. They are read-only."""
        self._file.seek(first * self._row_bytes)
        data = self._file.read(max(0, min(stop, self._length) - first) * self._row_bytes)
        return np.frombuffer(data, self._dtype).reshape(-1, *self._shape)

    def copy(self) -> Spool[Number]:
        other = Spool(self._dtype, *self._shape)
        for block in self.blocks():
            other.append(block)
        return other

    def blocks(self) -> Iterator[NDArray[Number]]:
        for first in range(0, self._length, _BLOCK_ROWS):
            yield self.read(first, first + _BLOCK_ROWS)
