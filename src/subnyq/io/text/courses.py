"""What the course of a column's values shows, whatever its heading."""

import numpy as np

from subnyq.arrays import Doubles, Indices
from subnyq.io.text.sniffing import MISSING, NUMBER, Dialect

_FEWEST_RISES = 8
_MANY_RISES = 100
_FEWEST_TURNS = 16
_MOST_KEYS = 16


def keeps_rising(dialect: Dialect, column: int, *, is_likely: bool) -> bool:
    """Whether a column runs as only a clock or a counter does. Its heading may make that likely."""
    first = np.array([float(row[column]) for row in dialect.rows if NUMBER.fullmatch(row[column])])
    if not is_likely and _wavers(first[np.isfinite(first)]):
        return False  # Most signals show at once, and need no longer look.
    numbers = dialect.numbers(column)
    numbers = numbers[np.isfinite(numbers)]
    if _wavers(numbers):
        return is_likely and _keeps_falling(numbers)
    steps = np.diff(numbers)
    rises, falls = np.flatnonzero(steps > 0), int(np.count_nonzero(steps < 0))
    # A flag that goes on and off would pass for a counter of one bit.
    if len(rises) >= _MANY_RISES:
        return len(rises) >= (2 if is_likely else 4) * falls
    if len(rises) < (1 if is_likely else _FEWEST_RISES) or 8 * falls > len(rises):
        return False
    # A heart rate may climb for a while too, but not in step with the rows.
    runs = np.diff(rises)
    return is_likely or bool(np.quantile(runs, 0.9) <= 2.1 * np.quantile(runs, 0.25))


def _wavers(numbers: Doubles) -> bool:
    """Whether the numbers fall more than jitter and running over explain."""
    if len(numbers) < 2:
        return False
    steps = np.diff(numbers)
    falls = steps[(steps < 0) & (steps >= -np.ptp(numbers) / 2)]
    return bool(-falls.sum() > steps[steps > 0].sum() / 3)


def _keeps_falling(numbers: Doubles) -> bool:
    """So does a clock whose newest row comes first."""
    steps = np.diff(numbers)
    return bool(np.count_nonzero(steps < 0) >= _FEWEST_RISES and not np.any(steps > 0))


def names_turns(dialect: Dialect, column: int, signals: list[int]) -> bool:
    """Whether a column tells which of several signals each row belongs to.

    Then a row continues the last row with the same key, and not the row above it.
    """
    first = {row[column] for row in dialect.rows} - set(MISSING)
    is_number = column in dialect.filled
    if not 0 < len(first) <= _MOST_KEYS or (is_number and not all(map(str.isdecimal, first))):
        return False
    cells = dialect.cells(column)
    codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    if not 1 < len(codes) <= _MOST_KEYS:
        return False
    keys = np.array([codes[cell] for cell in cells])
    order = np.argsort(keys, kind="stable")
    earlier, rows, later = order[:-2], order[1:-1], order[2:]
    resumes = (keys[earlier] == keys[later]) & (rows - earlier > 1)
    earlier, rows, later = earlier[resumes], rows[resumes], later[resumes]
    is_frequent = 3 * len(rows) > len(keys)
    # A flag comes and goes with a leap in the signal too, but keeps no pace.
    if is_number and not is_frequent and not _keeps_pace(np.sort(rows)):
        return False
    for signal in (each for each in signals if each != column):
        values = dialect.numbers(signal)
        leaps = np.abs(values[rows] - values[rows - 1])
        # A mark on each beat's peak also stands between leaps, but the slope goes on after it.
        steps = (np.abs(values[rows] - values[earlier]) + np.abs(values[later] - values[rows])) / 2
        known = np.isfinite(leaps + steps)
        # Another flag may well change in step with this one.
        if np.count_nonzero(known) < _FEWEST_TURNS or len(np.unique(values)) <= _MOST_KEYS:
            continue
        if not is_number and len(rows) > 0.9 * len(keys):
            return True
        if leaps[known].sum() > (1.2 if is_frequent else 3) * steps[known].sum():
            return True
    return False


def _keeps_pace(rows: Indices) -> bool:
    rounds = rows[2:] - rows[:-2]
    return len(rows) >= _FEWEST_TURNS and np.quantile(rounds, 0.75) == np.quantile(rounds, 0.25)
