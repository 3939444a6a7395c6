"""Long gaps, which are counted and not stored, so that they cost next to no time or disk."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from subnyq.arrays import Floats
from subnyq.columns import runs

LONG_GAP_S = 600


def split_gaps(blocks: Iterable[Floats], rate_hz: float) -> Iterator[Floats | int]:
    """Pass (samples, channels) on, with its length in place of each long run of invalid rows."""
    shortest, waiting, width = math.ceil(LONG_GAP_S * rate_hz), 0, 1

    def gap() -> Floats | int:
        return waiting if waiting >= shortest else np.full((waiting, width), np.nan, np.float32)

    for block in blocks:
        width, done = block.shape[1], 0
        for start, stop in _candidates(block, shortest):
            if start > done:
                yield from [gap()] if waiting else []
                yield block[done:start]
                waiting = 0
            waiting, done = waiting + stop - start, stop
        if done < len(block):
            yield from [gap()] if waiting else []
            yield block[done:]
            waiting = 0
    yield from [gap()] if waiting else []


def _candidates(block: Floats, shortest: int) -> list[tuple[int, int]]:
    """Return the invalid runs that are long, or that may go on in a neighbouring block."""
    invalid = np.isnan(block[:, 0])
    if not invalid.any():
        return []
    for column in block.T[1:]:
        invalid &= np.isnan(column)
    starts, stops = runs(invalid)
    chosen = invalid[starts] & (
        (stops - starts >= shortest) | (starts == 0) | (stops == len(block))
    )
    return list(zip(starts[chosen].tolist(), stops[chosen].tolist(), strict=True))
