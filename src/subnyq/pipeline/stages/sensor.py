"""The sensor protocol."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from subnyq.arrays import Flags, Floats, Integers
from subnyq.errors import SubnyqError
from subnyq.link.coder import Coder, RowCoder
from subnyq.pipeline.device import Duty, full_duty
from subnyq.pipeline.measurements import DEAD, Measurements
from subnyq.pipeline.settings import Signal, Weights
from subnyq.pipeline.stages.stage import Stage, StageSettings


class Level(NamedTuple):
    """One setting of a sensor."""

    name: str
    rows: int  # measurements sent for a window
    reads: int  # channel values read for them


class RowGroups(NamedTuple):
    """Hints for the entropy coder, one entry a row."""

    groups: Integers  # rows of one group have similar sizes
    follows: Flags  # the row is close to the one before it


class Sensor(Stage, ABC):
    """Levels are ordered from the cheapest, and are passed around by position."""

    refinable = False

    def __init__(self, signal: Signal, levels: Sequence[Level]) -> None:
        self.signal = signal
        self.levels = tuple(levels)
        self.width = max(level.rows for level in levels)
        # The last entry serves MISSING, which indexes from the end.
        self.rows_by_level = np.array([*(level.rows for level in levels), 0], np.int32)
        self.nominal_rows = self.rows_by_level
        """What each level is worth in plain measurements."""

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
        """Measure (windows, samples, channels), each window alone. NaN is an invalid sample."""

    def row_groups(self, level: int) -> RowGroups:
        rows = self.levels[level].rows
        return RowGroups(np.zeros(rows, np.int32), np.zeros(rows, bool))

    @cached_property
    def coder(self) -> Coder:
        levels = enumerate(self.levels)
        return RowCoder([(level.rows, *self.row_groups(at)) for at, level in levels], DEAD)

    def count_measurements(self, measurements: Measurements) -> Integers:
        """Return how many were sent of each window."""
        counts: Integers = self.rows_by_level[measurements.levels]
        return counts

    def definition(self) -> list[NDArray[Any]] | None:
        """Return the numbers that decide what is measured. They key the sensor's frames.

        With None, all its settings and weights do.
        """
        return None


class RefinableSensor(Sensor):
    """Each level adds to the one below, with what `measure` fills in at any level."""

    capability = "can send more of a window later"
    refinable = True


class SensorSettings(StageSettings):
    @abstractmethod
    def build(self, signal: Signal, weights: Weights) -> Sensor: ...

    def level_names(self) -> list[str] | None:
        """Name the levels, if they are known before training."""
        return None
