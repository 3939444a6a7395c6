"""Choosing a table's time column, and finding its unit and the clock time."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from subnyq.arrays import Doubles
from subnyq.errors import SubnyqError
from subnyq.io.conventions.clocks import CLOCK, EPOCH, clock_moduli_s, place_moment
from subnyq.io.conventions.headings import is_time, split_unit
from subnyq.io.conventions.titles import Title
from subnyq.io.text.sniffing import NUMBER, Dialect
from subnyq.io.units import time_unit

_UNITS = ("s", "ms", "µs", "ns")
_FASTEST_UNSTATED_HZ = 2000
_UNIX_TIMES_S = (1e9, 4e9)  # 2001 to 2096
_COUNTER_BITS = (8, 10, 12, 13, 14, 15, 16, 20, 24, 31, 32)


@dataclass(frozen=True)
class TimeColumn:
    """`cells` are its first stamps. `unit_s` is 0 if the heading states none."""

    column: int
    cells: list[str]
    unit_s: float
    is_clock: bool = False  # written as a date or a time of day

    @property
    def last_digit(self) -> float:
        """What the stamps were rounded to at most, in their own unit."""
        if any("e" in cell.lower() for cell in self.cells if not self.is_clock):
            return 0.0
        fractions = (re.search(r"(?:\.|:\d\d:\d\d:)(\d+)[^.]*$", cell) for cell in self.cells)
        digits = max((len(each[1]) for each in fractions if each), default=0)
        return 10.0**-digits if digits or not self.is_clock else 60.0

    @property
    def moduli(self) -> list[float]:
        """Where such a clock may run over: a counter at its bits, or with a second up to a day."""
        if self.is_clock:
            return clock_moduli_s(self.cells[0])
        units_s = [self.unit_s] if self.unit_s else [1, 1e-3]
        spans = [span_s / unit_s for span_s in (1, 60, 3600, 86_400) for unit_s in units_s]
        if self.last_digit == 1:
            return [*(2.0**bits for bits in _COUNTER_BITS), *spans]
        # A 32-bit count of microseconds, or a 16-bit one of milliseconds, written in seconds.
        return [*spans, 2**16 / 1e3, 2**32 / 1e6, 2**32 / 1e3]

    def start(self, title: Title) -> datetime | None:
        """The clock time of the first row, if the stamps tell it."""
        if self.is_clock:
            return place_moment(self.cells[0], title.start, title.day_first)
        numbers = _numbers(self.cells)
        step = float(np.abs(np.diff(numbers)).mean()) if len(numbers) > 1 else 0
        unit_s = self.unit_s or _unix_unit(numbers[0], step)
        return _unix_time(numbers[0] * unit_s) if unit_s else None

    def find_unit(self, step: float, rate_hz: float | None) -> tuple[float, str]:
        """The seconds in a unit of stamps that advance by `step` a row, and what was assumed."""
        if unit_s := self.unit_s or _unix_unit(_numbers(self.cells)[0], step):
            return unit_s, ""
        if _counts_rows(self.cells):
            if not rate_hz:
                raise SubnyqError(
                    "its time column has no unit and steps by 1, so it may only count the rows. "
                    "Pass --rate with its samples a second."
                )
            return 1 / rate_hz, ""
        # The units lie a thousand times apart, so only one gives a rate that a wearable has.
        fastest_hz = 30 * rate_hz if rate_hz else _FASTEST_UNSTATED_HZ
        fitting = [each for each in _UNITS if step * time_unit(each) * fastest_hz >= 1]
        unit = fitting[-1] if fitting else "s"
        return time_unit(unit), f"the time column has no unit, and was read in {unit}"


def find_times(dialect: Dialect, headings: list[str]) -> list[TimeColumn]:
    """The columns that can time the rows, the best first."""
    found = []
    for column in dialect.filled:
        cells = [row[column] for row in dialect.rows]
        if is_clock(dialect, column):
            found.append(TimeColumn(column, list(filter(CLOCK.fullmatch, cells)), 1.0, True))
        elif is_time(headings[column]) and len(_numbers(cells)):
            name, unit = split_unit(headings[column])
            unit_s = time_unit(unit) or next(filter(None, map(time_unit, name.split("_"))), 0.0)
            found.append(TimeColumn(column, list(filter(NUMBER.fullmatch, cells)), unit_s))
    if not found:
        _check_none_is_lost(dialect, headings)
    return sorted(found, key=_rank)


def is_clock(dialect: Dialect, column: int) -> bool:
    return any(CLOCK.fullmatch(row[column]) for row in dialect.rows)


def rises(dialect: Dialect, column: int) -> bool:
    """Whether a column without a heading runs as only time does."""
    numbers = _numbers([row[column] for row in dialect.rows])
    steps = np.diff(numbers)
    if len(steps) <= 8 or np.any(steps < 0):
        return False
    return bool(np.count_nonzero(steps) > 8 or _unix_unit(numbers[0], 0))


def _rank(time: TimeColumn) -> tuple[bool, bool, bool, bool]:
    """A sensor's own count is finer than a phone's clock, and one that repeats is coarser."""
    distinct = len(set(time.cells))
    counts_rows = not time.unit_s and _counts_rows(time.cells)
    return counts_rows, distinct == 1, distinct < 0.9 * len(time.cells), time.is_clock


def _check_none_is_lost(dialect: Dialect, headings: list[str]) -> None:
    for column, heading in enumerate(headings[: len(dialect.rows[0])]):
        if is_time(heading) and any(re.search(r"\d", row[column]) for row in dialect.rows):
            raise SubnyqError(
                f"{dialect.path}: the times in column {column + 1} can't be read. Write them as "
                "numbers or as 2024-05-01 10:00:00.000, or remove the column and pass --rate."
            )


def _counts_rows(cells: list[str]) -> bool:
    numbers = _numbers(cells)
    steps = np.diff(numbers)
    return bool(len(steps) and np.median(steps) == 1 and not _unix_unit(numbers[0], 1))


def _numbers(cells: list[str]) -> Doubles:
    numbers = np.array([float(cell) for cell in cells if NUMBER.fullmatch(cell)])
    return np.extract(np.isfinite(numbers), numbers)


def _unix_unit(first: float, step: float) -> float:
    """The unit in which `first` is a Unix time, and `step` no longer than a sensor's. Else 0."""
    units = map(time_unit, _UNITS)
    return next((each for each in units if _unix_time(first * each) and step * each <= 1), 0.0)


def _unix_time(seconds: float) -> datetime | None:
    earliest, latest = _UNIX_TIMES_S
    return EPOCH + timedelta(seconds=seconds) if earliest <= seconds < latest else None
