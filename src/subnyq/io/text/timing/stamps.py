"""Making a time column's numbers into seconds that run forward."""

import numpy as np

from subnyq.arrays import Doubles, Indices
from subnyq.errors import SubnyqError
from subnyq.io.text.spool import Spool

_WINDOW_ROWS = 1 << 17
_LATEST_S = 0.5  # A stamp that is further behind comes from a clock that was reset.
_LATEST_ROWS = 5


def unwrap(stamps: Spool[np.float64], moduli: list[float]) -> None:
    """Carry on where the clock ran over at one of `moduli` and began again."""
    carried, last, known = 0.0, np.empty(0), 0.0
    for first in range(0, len(stamps), _WINDOW_ROWS):
        block = stamps.read(first, first + _WINDOW_ROWS)
        if not carried and np.all(block[1:] >= block[:-1]) and np.all(block[0] >= last):
            last = block[-1:]
            continue
        rows = np.flatnonzero(np.isfinite(block))
        ticks = np.r_[last if len(last) else block[rows[:1]], block[rows]]
        steps, last, carries = np.diff(ticks), ticks[-1:], np.zeros(len(block))
        usual = np.median(steps[steps > 0]) if np.any(steps > 0) else 0.0
        for at in np.flatnonzero(steps < -min(moduli, default=np.inf) / 2):
            # The first wrap must be beyond doubt: from the clock's very end to its very start.
            known = known or next(
                (
                    each
                    for each in moduli
                    if 0 <= steps[at] + each <= max(_LATEST_ROWS * usual, each / 64)
                    and steps[at] < -each / 2
                ),
                0.0,
            )
            carries[rows[at]] = known * (steps[at] < -known / 2)
        stamps.write(first, block + carried + np.cumsum(carries))
        carried += carries.sum()


def step_per_row(stamps: Spool[np.float64]) -> float:
    """Roughly how far the first stamps advance with each row. 0 if they never do."""
    block = stamps.read(0, _WINDOW_ROWS)
    rows = np.flatnonzero(np.isfinite(block))
    steps = np.abs(np.diff(block[rows]))
    if not steps.any():
        return 0.0
    # Long steps are pauses unless many are, as between bursts.
    moved = np.sort(steps[steps > 0])
    longest = 20 * moved[-1 - min(len(moved) // 2, max(3, len(moved) // 2000))]
    return float(steps[steps <= longest].sum() / (rows[-1] - rows[0]))


def rescale(stamps: Spool[np.float64], unit_s: float) -> None:
    if unit_s != 1:
        for first in range(0, len(stamps), _WINDOW_ROWS):
            stamps.write(first, stamps.read(first, first + _WINDOW_ROWS) * unit_s)


def put_in_order(stamps: Spool[np.float64], values: Spool[np.float32]) -> None:
    """Move rows that were delivered late, and refuse a clock that was set back."""
    for first in range(0, len(stamps), _WINDOW_ROWS):
        first = max(0, first - _WINDOW_ROWS // 16)
        block = stamps.read(first, first + _WINDOW_ROWS + _WINDOW_ROWS // 16)
        if np.all(block[1:] >= block[:-1]):
            continue
        rows = np.flatnonzero(np.isfinite(block))
        times = block[rows]
        if np.all(times[1:] >= times[:-1]):
            continue
        _check_forward(times, first + rows)
        order = np.argsort(times, kind="stable")
        # If only the stamps jitter, sorting evens out little, and would shuffle the samples.
        if _roughness(times[order]) < 0.3 * _roughness(times) and len(rows) == len(block):
            stamps.write(first, times[order])
            values.write(first, values.read(first, first + len(block))[order])


def _check_forward(times: Doubles, rows: Indices) -> None:
    steps = np.diff(times)
    behind = np.maximum.accumulate(times) - times
    reset = behind > max(_LATEST_S, _LATEST_ROWS * np.median(np.abs(steps)))
    if not np.any(steps > 0):
        raise SubnyqError("its newest row comes first. Reverse the order of the rows.")
    if reset.any():
        raise SubnyqError(
            f"time runs backwards at sample {rows[reset.argmax()] + 1:,}. Correct that stamp, or "
            "split the file there if the clock was set back."
        )


def _roughness(times: Doubles) -> float:
    """How far the steps are from whole periods forward."""
    steps = np.diff(times)
    periods = steps / (np.median(np.abs(steps[steps != 0])))
    return float(np.abs(periods - np.maximum(1, periods.round())).mean())
