"""Choosing a table's time column, and finding its unit and the clock time."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from subnyq.arrays import Doubles
from subnyq.io.clocks import CLOCK, EPOCH, read_moment
from subnyq.io.headings import is_time, split_unit
from subnyq.io.sniffing import NUMBER, Layout
from subnyq.io.units import time_unit

_UNITS = ("s", "ms", "µs", "ns")
_FASTEST_UNSTATED_HZ = 2000
_UNIX_TIMES_S = (1e9, 4e9)  # 2001 to 2096


@dataclass(frozen=True)
class TimeColumn:
    """`unit_s` is None for stamps written as text. `note` says what was assumed."""

    column: int
    unit_s: float | None
    start: datetime | None
    note: str = ""


def find_times(layout: Layout, headings: list[str], rate_hz: float | None) -> list[TimeColumn]:
    """The columns that can time the rows, the best first."""
    counted, written = [], []
    for column in layout.filled:
        if is_clock(layout, column):
            stamps = [row[column] for row in layout.rows if CLOCK.fullmatch(row[column])]
            written.append(TimeColumn(column, None, read_moment(stamps[0])))
        elif is_time(headings[column]):
            numbers = _numbers(layout, column)
            if found := _counted(column, headings[column], numbers, rate_hz):
                counted.append((np.mean(np.diff(numbers) == 0) > 0.1, column, found))
    # A sensor's own count is finer than a phone's clock, and one that repeats is too coarse.
    return [found for *_, found in sorted(counted)] + written


def is_clock(layout: Layout, column: int) -> bool:
    return any(CLOCK.fullmatch(row[column]) for row in layout.rows[:5])


def rises(layout: Layout, column: int) -> bool:
    """Whether a column without a heading runs as only time does."""
    steps = np.diff(_numbers(layout, column))
    return len(steps) > 8 and bool(np.all(steps > 0))


def _numbers(layout: Layout, column: int) -> Doubles:
    numbers = np.array([float(row[column]) for row in layout.rows if NUMBER.fullmatch(row[column])])
    return np.extract(np.isfinite(numbers), numbers)


def _counted(
    column: int, heading: str, numbers: Doubles, rate_hz: float | None
) -> TimeColumn | None:
    steps = np.diff(numbers)
    if not steps.any():
        return None
    name, unit = split_unit(heading)
    unit_s = time_unit(unit) or next(filter(None, map(time_unit, name.split("_"))), None)
    note = ""
    if not unit_s:
        step = float(np.median(np.abs(steps)) or np.abs(steps).mean())
        if step == 1 and not _unix_time(numbers[0] / 1000):
            return None  # It may only count the rows.
        # The units lie a thousand times apart, so only one gives a rate that a wearable has.
        fastest_hz = 30 * rate_hz if rate_hz else _FASTEST_UNSTATED_HZ
        fitting = [each for each in _UNITS if step * time_unit(each) * fastest_hz >= 1]
        unit = fitting[-1] if fitting else "s"
        unit_s = time_unit(unit)
        note = f"the time column has no unit, and was read in {unit}"
    start = _unix_time(numbers[0] * unit_s)
    return TimeColumn(column, unit_s, start, "" if start else note)


def _unix_time(seconds: float) -> datetime | None:
    earliest, latest = _UNIX_TIMES_S
    return EPOCH + timedelta(seconds=seconds) if earliest <= seconds < latest else None
