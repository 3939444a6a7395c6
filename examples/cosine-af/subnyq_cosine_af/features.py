"""Beat intervals from the measurements alone, and how irregular they are."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import find_peaks

from subnyq.pipeline.stages import LinearSensor, Measurements


def find_intervals(
    sensor: LinearSensor, measurements: Measurements, context: int
) -> list[np.ndarray]:
    """Return the intervals in seconds around each window that has `context` on both sides."""
    rows, _ = sensor.centre(measurements)
    slope, window = np.abs(rows @ _to_slope(sensor)).ravel(), sensor.signal.window
    stretches = sliding_window_view(slope, (2 * context + 1) * window)[::window]
    return [_intervals(stretch, sensor.signal.rate_hz) for stretch in stretches]


def irregularity(intervals: list[np.ndarray]) -> np.ndarray:
    """Return five features a window, on a log scale. Too few beats count as regular."""
    features = np.zeros((len(intervals), 5))
    for row, own in zip(features, intervals, strict=True):
        if len(own) >= 5:
            typical = np.median(own)
            # Ectopic beats also vary the intervals, but in patterns that soon repeat.
            changes = [np.median(np.abs(own[lag:] - own[:-lag])) for lag in (1, 2, 3)]
            row[:] = np.array([*changes, min(changes), np.median(np.abs(own - typical))]) / typical
    return np.log(features + 0.02)


@lru_cache(maxsize=1)
def _to_slope(sensor: LinearSensor) -> np.ndarray:
    """Measurements times this are the slope of the least-norm signal that would give them."""
    return np.gradient(np.linalg.pinv(sensor.matrix.astype(float)).T, axis=1)


def _intervals(slope: np.ndarray, rate_hz: float) -> np.ndarray:
    peaks, _ = find_peaks(slope, distance=0.3 * rate_hz)
    if len(peaks):  # a QRS complex is steeper than a T wave
        peaks = peaks[slope[peaks] > 0.4 * np.sort(slope[peaks])[3 * len(peaks) // 4]]
    intervals = np.diff(peaks) / rate_hz
    return intervals[intervals < 2.5]  # longer ones span a gap
