"""The sensor protocol, and what the sensors that multiply by a matrix share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Flags, Floats, Integers
from subnyq.errors import SubnyqError
from subnyq.stages.device import Duty, full_duty
from subnyq.stages.measurements import (
    DEAD,
    MISSING,
    STEPS,
    Measurements,
    digitise,
    moving,
    quantise,
)
from subnyq.stages.settings import Signal


class Level(NamedTuple):
    """One setting of a sensor."""

    name: str
    rows: int  # measurements sent for a window
    reads: int  # channel values read for them


class Layout(NamedTuple):
    """Hints for the entropy coder, one entry a row."""

    groups: Integers  # rows of one group have similar sizes
    follows: Flags  # the row is close to the one before it


class Sensor(ABC):
    """Levels are ordered from the cheapest, and are passed around by position."""

    nested = False
    """Whether each level is the one below plus more rows, so that it can be refined later."""

    def __init__(self, signal: Signal, levels: Sequence[Level]) -> None:
        self.signal = signal
        self.levels = tuple(levels)
        self.width = max(level.rows for level in levels)
        # The last entry serves MISSING, which indexes from the end.
        self.rows_by_level = np.array([*(level.rows for level in levels), 0], np.int32)

    def find_level(self, name: str | int) -> int:
        names = [level.name for level in self.levels]
        if str(name) not in names:
            raise SubnyqError(f"the model has no level {name}; choose from {', '.join(names)}")
        return names.index(str(name))

    def usable(self, channels: int) -> Flags:
        """Say which levels can do with only the channels whose bits are set."""
        return np.array([not self.channels_read(at) & ~channels for at in range(len(self.levels))])

    def channels_read(self, level: int) -> int:
        """Return a bit for each channel that `level` reads."""
        return (1 << len(self.signal.channels)) - 1

    def duty(self, level: int | None) -> Duty | None:
        """Return a motion sensor's task at `level`, or always on for None. Others have none.

        A sensor saves nothing on samples that it takes but nobody reads.
        """
        return full_duty(self.signal)

    @abstractmethod
    def measure(self, windows: Floats, level: int) -> Measurements:
        """Measure (windows, samples, channels). A nested sensor fills in its finer rows too."""

    @abstractmethod
    def layout(self, level: int) -> Layout: ...


class LinearSensor(Sensor):
    """Rows of +1, −1 and 0 over one channel. A level is a number of leading rows."""

    nested = True

    def __init__(self, signal: Signal, sizes: Sequence[int], matrix: Floats, fineness: int) -> None:
        super().__init__(signal, [Level(str(size), size, signal.window) for size in sizes])
        self.matrix = matrix
        self.fineness = fineness
        self.offsets = np.rint(np.log2(np.abs(matrix).sum(axis=1))).astype(np.int32)
        ladder = np.minimum(np.arange(DEAD + 1)[:, None] + self.offsets, DEAD)
        self.steps: Floats = (STEPS[ladder] * signal.resolution).astype(np.float32)
        """(exponents, rows): the quantiser's step in physical units."""

    def dequantise(self, measurements: Measurements) -> Floats:
        """Return (windows, width) in physical units, with zeros past each window's level."""
        held = np.arange(self.width) < self.rows_by_level[measurements.levels, None]
        steps = self.steps[measurements.exponents]
        rows: Floats = measurements.values.astype(np.float32) * steps * held
        return rows

    def centre(self, measurements: Measurements) -> tuple[Floats, Floats]:
        """Return the rows that each window would have given without its mean, and that mean."""
        rows = self.dequantise(measurements)
        means = rows[:, : self._summing_rows].sum(axis=1) / self.signal.window
        rows -= means[:, None] * self._row_sums
        return rows, means

    @cached_property
    def _row_sums(self) -> Floats:
        sums: Floats = self.matrix.sum(axis=1)
        return sums

    @cached_property
    def _summing_rows(self) -> int:
        """Count the leading rows that together add up every sample once."""
        return int(np.argmax((self.matrix.cumsum(axis=0) == 1).all(axis=1))) + 1

    def measure(self, windows: Floats, level: int) -> Measurements:
        counts, valid = digitise(np.ascontiguousarray(windows), self.signal.resolution)
        alive = valid & moving(counts, self.signal.least_swing)
        samples = counts.reshape(counts.shape[:2])
        rows = self._project(samples)
        exponents = quantise(rows, samples, self.offsets, self.fineness)
        exponents[~alive] = DEAD
        return Measurements(rows, exponents, np.where(alive, np.int32(level), np.int32(MISSING)))

    @abstractmethod
    def _project(self, samples: Integers) -> Integers:
        """Multiply (windows, samples) by the matrix, exactly."""
