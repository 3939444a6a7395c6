"""Making a time column's numbers into seconds that run forward."""

from collections.abc import Iterator

import numpy as np

from subnyq.arrays import Doubles, Flags, Indices
from subnyq.errors import SubnyqError
from subnyq.io.text.spool import Spool

_WINDOW_ROWS = 1 << 17
_OVERLAP_ROWS = 1 << 13
_LATEST_S = 0.5  # A stamp that is further behind comes from a clock that was reset.
_LATEST_STEPS = 5
_SURE_WRAP = 1 / 64  # of the modulus may be missing where a clock runs over
_LIKELY_WRAP = 1 / 4  # and this much with a note
_SORTED_ROUGHNESS = 0.3  # of that before sorting
_REPEAT_EVIDENCE = 4  # nats


def unwrap(stamps: Spool[np.float64], moduli: list[float]) -> list[str]:
    """Carry on where the clock ran over at one of `moduli` and began again. Returns any notes."""
    modulus, is_sure = _find_modulus(stamps, moduli)
    if not modulus:
        return []
    carried = 0.0
    for first, block, rows, ticks in _ticks(stamps):
        carries = np.zeros(len(block))
        carries[rows] = modulus * (np.diff(ticks) < -modulus / 2)
        stamps.write(first, block + carried + np.cumsum(carries))
        carried += carries.sum()
    return [] if is_sure else [f"its clock was taken to run over at {modulus:,.10g} during a gap"]


def _ticks(stamps: Spool[np.float64]) -> Iterator[tuple[int, Doubles, Indices, Doubles]]:
    """Each block's first row, the block, its stamped rows, and their stamps after the last one."""
    last = np.empty(0)
    for first in range(0, len(stamps), _WINDOW_ROWS):
        block = stamps.read(first, first + _WINDOW_ROWS)
        rows = np.flatnonzero(np.isfinite(block))
        if len(rows):
            ticks = block if len(rows) == len(block) else block[rows]
            ticks = np.concatenate([last if len(last) else ticks[:1], ticks])
            last = ticks[-1:]
            yield first, block, rows, ticks


def _find_modulus(stamps: Spool[np.float64], moduli: list[float]) -> tuple[float, bool]:
    """The least that holds all stamps, or 0, and whether a wrap runs from its end to its start."""
    low, high, fall, landing, usual = np.inf, -np.inf, 0.0, 0.0, 0.0
    for *_, ticks in _ticks(stamps):
        if np.any(ticks[1:] < ticks[:-1]) and (steps := np.diff(ticks)).min() < -fall:
            fall, landing = -steps.min(), ticks[steps.argmin() + 1]
            usual = np.median(steps[steps > 0]) if np.any(steps > 0) else 0.0
        low, high = min(low, ticks.min()), max(high, ticks.max())
    for each in sorted(moduli):
        is_close = each - fall <= max(_LATEST_STEPS * usual, _SURE_WRAP * each)
        if each >= high - low and fall > each / 2 and is_close:
            return each, True
    size = high - min(low, 0)
    modulus = min((each for each in moduli if each >= size), default=np.inf)
    is_reset = abs(landing) <= _LATEST_STEPS * usual
    return (0.0 if is_reset or fall < (1 - _LIKELY_WRAP) * modulus else modulus), False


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


def put_in_order(stamps: Spool[np.float64], values: Spool[np.float32]) -> list[str]:
    """Move rows that came late, drop those that came twice, and refuse a clock that was set back.

    Returns any notes.
    """
    for first in range(0, len(stamps), _WINDOW_ROWS):
        _sort(stamps, values, max(0, first - _OVERLAP_ROWS), first + _WINDOW_ROWS)
    repeats = _drop_repeats(stamps, values)
    return [f"{repeats:,} rows repeat earlier ones, stamp and all: left out"] if repeats else []


def _sort(stamps: Spool[np.float64], values: Spool[np.float32], first: int, stop: int) -> None:
    block = stamps.read(first, stop)
    if np.all(block[1:] >= block[:-1]):
        return
    rows = np.flatnonzero(np.isfinite(block))
    times = block[rows]
    if np.all(times[1:] >= times[:-1]):
        return
    _check_forward(times, first + rows)
    # A row without a stamp goes with the one before it.
    filled = np.repeat(times, np.diff(np.r_[0, rows[1:], len(block)]))
    order = np.argsort(filled, kind="stable")
    moved = order != np.arange(len(order))
    changed = moved[1:] | moved[:-1]
    # If only the stamps jitter, sorting evens out little, and would shuffle the samples.
    if _roughness(filled[order], changed) < _SORTED_ROUGHNESS * _roughness(filled, changed):
        stamps.write(first, block[order])
        values.write(first, values.read(first, stop)[order])


def _check_forward(times: Doubles, rows: Indices) -> None:
    steps = np.diff(times)
    if not np.any(steps > 0):
        raise SubnyqError("its newest row comes first. Reverse the order of the rows.")
    # A late packet fills a hole, where a clock that was set back gives the same stamps again.
    if len(np.unique(times)) > np.count_nonzero(steps):
        steps = steps[steps != 0]
    behind = np.maximum.accumulate(times) - times
    reset = behind > max(_LATEST_S, _LATEST_STEPS * np.median(np.abs(steps)))
    if reset.any():
        raise SubnyqError(
            f"time runs backwards at sample {rows[reset.argmax()] + 1:,}. Correct that stamp, or "
            "split the file there if the clock was set back."
        )


def _roughness(times: Doubles, chosen: Flags) -> float:
    """How far the chosen steps are from whole periods forward. Rows may share a stamp."""
    steps = np.diff(times)
    periods = steps[chosen & (steps != 0)] / np.median(np.abs(steps[steps != 0]))
    return float(np.abs(periods - np.maximum(1, periods.round())).sum())


def _drop_repeats(stamps: Spool[np.float64], values: Spool[np.float32]) -> int:
    first, kept, count = 0, 0, len(stamps)
    while first < count:
        times = stamps.read(first, first + _WINDOW_ROWS)
        starts = np.flatnonzero(np.r_[True, times[1:] != times[:-1]])
        if first + len(times) < count and len(starts) > 1:
            times, starts = times[: starts[-1]], starts[:-1]
        repeats = _find_repeats(starts, values, first, first + len(times))
        if len(repeats) or kept < first:
            stamps.write(kept, np.delete(times, repeats))
            values.write(kept, np.delete(values.read(first, first + len(times)), repeats, axis=0))
        first, kept = first + len(times), kept + len(times) - len(repeats)
    stamps.truncate(kept)
    values.truncate(kept)
    return count - kept


def _find_repeats(starts: Indices, values: Spool[np.float32], first: int, stop: int) -> Indices:
    """The rows of packets that equal the one before. A new stamp begins at each of `starts`."""
    none = np.empty(0, np.int64)
    if len(starts) == stop - first:
        return none
    lengths = np.diff(starts, append=stop - first)
    size = int(np.bincount(lengths).argmax())
    counts = lengths // size
    if counts.max() < 2 or np.count_nonzero(counts) < 2:
        return none
    places = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    rows = (np.repeat(starts, counts) + size * places)[:, None] + np.arange(size)
    packets = values.read(first, stop).view(np.int32)[rows].reshape(len(rows), -1)
    equal, shared = (packets[1:] == packets[:-1]).all(axis=1), places[1:] > 0
    # A flat or coarse signal repeats itself under new stamps just as often.
    chance = (np.count_nonzero(equal & ~shared) + 1 / size) / np.count_nonzero(~shared)
    odds = equal[shared].mean() / chance
    is_resent = odds > 2 and np.count_nonzero(equal & shared) * np.log(odds) > _REPEAT_EVIDENCE
    return rows[1:][equal & shared].ravel() if is_resent else none
