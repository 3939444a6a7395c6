"""A whole recording on one line: labels, confidence and sensing level against time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Doubles, Flags
from subnyq.columns import runs
from subnyq.pipeline.stages import Sensor
from subnyq.pipeline.tables import Windows

WIDTH, HEIGHT = 1000, 100
TICKS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400)
MOST_TICKS = 5


class Timeline(NamedTuple):
    lanes: dict[str, str]
    confidence: str
    measurements: str
    most_measurements: int
    ticks: list[tuple[float, float]]  # percent of the width, and seconds


def draw_timeline(windows: Windows, labels: Sequence[str], sensor: Sensor) -> Timeline:
    """A bin shows a label if any of its windows has it, so that no short episode is lost."""
    duration_s = float(windows.end_s[-1])
    firsts = runs((windows.start_s / duration_s * WIDTH).astype(int))[0]
    edges = np.r_[windows.start_s[firsts], duration_s] / duration_s * WIDTH
    sensed = windows.measurements > 0
    counts = np.add.reduceat(sensed, firsts, dtype=int)

    def mean(values: np.ndarray) -> Doubles:
        means: Doubles = np.add.reduceat(values * sensed, firsts, dtype=float) / counts.clip(1)
        return means

    nominal = np.zeros(len(windows))
    for level, rows in zip(sensor.levels, sensor.nominal_rows, strict=False):
        nominal[windows.level == level.name] = rows
    most = max(1, int(nominal.max()))
    step_s = next((s for s in TICKS_S if duration_s / s < MOST_TICKS), None)
    step_s = step_s or TICKS_S[-1] * int(np.ceil(duration_s / TICKS_S[-1] / (MOST_TICKS - 1)))
    return Timeline(
        {
            label: _bars(edges, np.logical_or.reduceat(windows.label == label, firsts) * 1.0)
            for label in labels
        },
        _bars(edges, mean(windows.confidence)),
        _bars(edges, mean(nominal) / most),
        most,
        [(100 * s / duration_s, s) for s in range(0, int(0.92 * duration_s) + 1, step_s)],
    )


def _bars(edges: Doubles, shares: Doubles | Flags) -> str:
    heights = np.rint(shares * HEIGHT).astype(int)
    return "".join(
        f"M{edges[start]:.1f} {HEIGHT}v-{heights[start]}H{edges[stop]:.1f}V{HEIGHT}z"
        for start, stop in zip(*runs(heights), strict=True)
        if heights[start]
    )
