"""Any stretch of a long record, at the cost of that stretch."""

from bisect import bisect
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import numpy as np

from subnyq.arrays import Floats
from subnyq.io.wfdb.header import NULL, header_lines
from subnyq.io.wfdb.reader import WfdbSource

_PIECE = 1 << 20


class Excerpts:
    """For a record of one signal. A segment's header is read only when its samples are."""

    def __init__(self, path: Path) -> None:
        record, *lines = header_lines(path)
        parts = [line[:2] for line in lines] if "/" in record[0] else [[path.stem, record[3]]]
        self._names = [name for name, _ in parts]
        self._edges = [0, *accumulate(int(length) for _, length in parts)]
        self._open = lru_cache(8)(lambda name: WfdbSource(path.with_name(f"{name}.hea")))

    def read(self, first: int, stop: int) -> Floats:
        """Return NaN where the record has no sample."""
        samples, edges = np.full(stop - first, np.nan, np.float32), self._edges
        for part in range(max(0, bisect(edges, first) - 1), len(self._names)):
            if (offset := edges[part]) >= stop:
                break
            end = min(stop, edges[part + 1]) if self._names[part] != NULL else 0
            for start in range(max(first, offset), end, _PIECE):
                source = self._open(self._names[part])
                piece = source.frames(start - offset, min(start + _PIECE, end) - offset)
                samples[start - first :][: len(piece)] = piece
        return samples
