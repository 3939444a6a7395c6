"""Choosing a table's time column, and finding its unit and the clock time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from subnyq.arrays import Doubles
from subnyq.errors import SubnyqError
from subnyq.io.conventions.clocks import CLOCK, EPOCH, clock_moduli_s, place_moment
from subnyq.io.conventions.headings import is_counter, is_time, split_unit
from subnyq.io.conventions.titles import Title
from subnyq.io.text.courses import keeps_rising
from subnyq.io.text.sniffing import NUMBER, Dialect
from subnyq.io.text.spool import Spool
from subnyq.io.units import time_unit

_UNITS = ("s", "ms", "µs", "ns")
_FASTEST_UNSTATED_HZ = 2000
# A watch crystal's ticks, taken for ms or µs, give a rate outside these.
_PLAIN_RATES_HZ = (20, 1100)
_UNIX_TIMES_S = (1e9, 4e9)  # 2001 to 2096
_COUNTER_BITS = (8, 10, 12, 13, 14, 15, 16, 20, 24, 31, 32)
_PACKED_DATE = re.compile(r"20\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d([0-5]\d){2}(\.\d+|\d{3}|\d{6})?")


@dataclass(frozen=True)
class TimeColumn:
    """`cells` are its first stamps. `unit_s` is 0 if the heading states none."""

    column: int
    cells: list[str]
    unit_s: float
    is_clock: bool = False  # written as a date or a time of day
    is_named: bool = True  # as time, where others only keep rising
    course: Doubles = field(default_factory=lambda: np.empty(0))  # its first numbers

    @property
    def is_dated(self) -> bool:
        """Whether the stamps are known to be times, and so can align one file with another."""
        return self.is_named or bool(self.unit_s or _unix_unit(_numbers(self.cells)[0], 0))

    def is_counter(self, rate_hz: float) -> bool:
        """Whether it numbers rows or packets, and is no clock that happens to tick as often."""
        if self.is_dated:
            return False
        changes = np.flatnonzero(steps := np.diff(self.course))
        if np.median(steps[changes]) != 1:
            return False
        runs = np.diff(changes) if len(changes) > 1 else changes + 1
        if np.median(runs) == 1:
            # Milliseconds at 800 Hz skip every fifth number.
            return rate_hz > 990 or abs(float(steps.mean()) * rate_hz / 1000 - 1) > 0.002
        fewest, most = 0.98 * runs.mean(), 1.02 * np.quantile(runs, 0.9)
        is_uneven = runs.min() < runs.max()
        return not (is_uneven and any(fewest <= rate_hz / 10**n <= most for n in range(4)))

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

    def stated_unit(self, step: float, rate_hz: float | None) -> float:
        """The seconds in a unit of stamps that advance by `step` a row. 0 if it takes a guess."""
        if unit_s := self.unit_s or _unix_unit(_numbers(self.cells)[0], step):
            return unit_s
        if self.is_named and _counts_rows(self.cells):
            if not rate_hz:
                raise SubnyqError(
                    "its time column has no unit and steps by 1, so it may only count the rows. "
                    "Pass --rate with its samples a second."
                )
            return 1 / rate_hz
        return 0.0

    def check_guess(self, unit: str, rate_hz: float) -> None:
        """Refuse a guessed unit that gives an odd rate, as a count of other ticks would."""
        slowest, fastest = _PLAIN_RATES_HZ
        is_round = abs(float(f"{rate_hz:.2g}") / rate_hz - 1) < 0.001
        may_be_ticks = unit in ("ms", "µs") and self.last_digit == 1
        if may_be_ticks and not is_round and not slowest <= rate_hz <= fastest:
            raise unknown_unit()


def guess_unit(step: float, rate_hz: float | None) -> str:
    """The units lie a thousand times apart, so only one gives a rate that a wearable has."""
    fastest_hz = 30 * rate_hz if rate_hz else _FASTEST_UNSTATED_HZ
    fitting = [each for each in _UNITS if step * time_unit(each) * fastest_hz >= 1]
    if step and not fitting and not rate_hz:
        raise unknown_unit()
    return fitting[-1] if fitting else "s"


def unknown_unit() -> SubnyqError:
    return SubnyqError(
        "its time column has no unit, and none of s, ms, µs and ns gives a usual rate. "
        "Pass --rate with its samples a second."
    )


def unpack_times_of_day(stamps: Spool[np.float64]) -> float:
    """Make `HHMMSS.fff` or `HHMMSSfff` a plain count, and return its unit. 0 for other stamps.

    They show only where a minute ends: second 59 runs on into the next hundred.
    """
    for per_second in (1, 1000):
        last, runs_on = np.empty(0), False
        for block in stamps.blocks():
            packed = np.r_[last, block[np.isfinite(block)] / per_second]
            if np.any((packed % 100 >= 60) | (packed % 1e4 >= 6000) | (packed >= 24e4)):
                break
            ends = np.diff(packed // 100) != 0
            runs_on |= bool(np.any(np.diff(_unpacked(packed, 1))[ends] % 86_400 <= 1))
            last = packed[-1:]
        else:
            if runs_on:
                first = 0
                for block in stamps.blocks():
                    stamps.write(first, _unpacked(block, per_second))
                    first += len(block)
                return 1 / per_second
    return 0.0


def _unpacked(packed: Doubles, per_second: int) -> Doubles:
    minutes, hours = packed // (100 * per_second), packed // (10_000 * per_second)
    return np.asarray(packed - per_second * (40 * minutes + 2400 * hours))


def find_times(dialect: Dialect, headings: list[str], bare: Sequence[int]) -> list[TimeColumn]:
    """The columns that can time the rows, the best first. `bare` ones are no known signals."""
    found = []
    has_time = any(is_clock(dialect, each) or is_time(headings[each]) for each in dialect.filled)
    for column in dialect.filled:
        cells = [row[column] for row in dialect.rows]
        numbers = list(filter(NUMBER.fullmatch, cells))
        name, unit = split_unit(headings[column])
        unit_s = time_unit(unit) or next(filter(None, map(time_unit, name.split("_"))), 0.0)
        if is_clock(dialect, column):
            found.append(TimeColumn(column, list(filter(CLOCK.fullmatch, cells)), 1.0, True))
        elif not len(first := _numbers(cells)):
            continue
        elif is_time(headings[column]):
            course = first if np.ptp(first) else _course(dialect, column)
            found.append(TimeColumn(column, numbers, unit_s, course=course))
        # Beside a clock, a temperature may rise as it likes.
        elif column in bare and not (has_time and unit and not unit_s):
            is_likely = bool(unit_s or _unix_unit(first[0], 0)) or is_counter(headings[column])
            if keeps_rising(dialect, column, is_likely=is_likely):
                course = _course(dialect, column)
                found.append(TimeColumn(column, numbers, unit_s, is_named=False, course=course))
    found.sort(key=_rank)
    if not found or not found[0].is_dated:
        _check_none_is_lost(dialect, headings)
    if found and _is_packed_date(found[0]):
        raise _unreadable(dialect, found[0].column)
    return found


def is_clock(dialect: Dialect, column: int) -> bool:
    return any(CLOCK.fullmatch(row[column]) for row in dialect.rows)


def rises(dialect: Dialect, column: int) -> bool:
    """Whether a column without a heading runs as only time does."""
    numbers = _numbers([row[column] for row in dialect.rows])
    steps = np.diff(numbers)
    if len(steps) <= 8 or np.any(steps < 0):
        return False
    return bool(np.count_nonzero(steps) > 8 or _unix_unit(numbers[0], 0))


def _course(dialect: Dialect, column: int) -> Doubles:
    numbers = dialect.numbers(column)
    return np.extract(np.isfinite(numbers), numbers)


def _rank(time: TimeColumn) -> tuple[bool, ...]:
    """A sensor's own count is finer than a phone's clock, and one that repeats is coarser."""
    if not time.is_dated:
        # Numbers that were given on export, or within a packet, skip nothing.
        steps = np.diff(time.course)
        is_plain = bool(np.all(steps == 1)), not np.any(steps == 0), time.course[0] in (0, 1)
        return True, True, not np.any(steps > 1), *is_plain
    if len(time.course) and not np.ptp(time.course):
        return (True,) * 7  # It stands still, and tells least.
    distinct = len(set(time.cells))
    counts_rows = not time.unit_s and _counts_rows(time.cells)
    repeats = distinct == 1, distinct < 0.9 * len(time.cells)
    return counts_rows, False, _is_packed_date(time), not time.is_named, *repeats, time.is_clock


def _is_packed_date(time: TimeColumn) -> bool:
    """`20240501100000123` is no count, and has more digits than a float."""
    return not time.unit_s and all(map(_PACKED_DATE.fullmatch, time.cells))


def _check_none_is_lost(dialect: Dialect, headings: list[str]) -> None:
    for column in set(range(len(dialect.rows[0]))) - set(dialect.filled):
        parts = [tuple(map(int, re.findall(r"\d{1,20}", row[column]))) for row in dialect.rows]
        rises = min(map(len, parts)) > 1 and len(set(parts)) > 8 and parts == sorted(parts)
        if rises or (any(parts) and column < len(headings) and is_time(headings[column])):
            raise _unreadable(dialect, column)


def _unreadable(dialect: Dialect, column: int) -> SubnyqError:
    return SubnyqError(
        f"{dialect.path}: the times in column {column + 1} can't be read. Write them as "
        "seconds or as 2024-05-01 10:00:00.000, or remove the column and pass --rate."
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
