"""Waveforms on ECG paper. Lengths are in tenths of a millimetre."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Floats
from subnyq.columns import runs
from subnyq.io import Channel
from subnyq.pipeline.settings import Signal

ROW_WINDOWS = 7
WINDOW_WIDTH = 250  # one second at 25 mm/s
MILLIVOLT = 100
MARGIN = 100  # holds the calibration pulse
SQUARE = 50
LOWEST, HIGHEST = 200, 1500


class Strip(NamedTuple):
    start_s: float
    height: int
    paths: list[str]
    zero: int  # where the calibration pulse stands
    scale: str
    coarse: bool
    clipped: bool


def draw_strip(
    traces: Sequence[Floats],
    channel: Channel,
    signal: Signal,
    start_s: float,
    *,
    coarse: bool = False,
) -> Strip:
    """Draw an ECG at 25 mm/s and 10 mm/mV, and any other signal at a round gain that fits."""
    window = signal.window
    low, high = float(np.nanmin(traces)), float(np.nanmax(traces))
    per_centimetre = signal.modalities[0].units_per_centimetre(high - low)
    gain = MILLIVOLT / per_centimetre
    wanted = SQUARE * int(np.ceil((high - low) * gain / SQUARE + 0.5))
    height = min(max(wanted, LOWEST), HIGHEST)
    middle = (high + low) / 2 if wanted <= HIGHEST else float(np.nanmedian(traces))
    paths = [_path(height / 2 - (trace - middle) * gain, WINDOW_WIDTH / window) for trace in traces]
    speed = WINDOW_WIDTH / 10 * channel.rate_hz / window
    scale = f"{speed:.4g} mm/s, {10 / per_centimetre:g} mm/{channel.unit}"
    return Strip(start_s, height, paths, height - SQUARE, scale, coarse, wanted > HIGHEST)


def _path(heights: np.ndarray, step: float) -> str:
    """Lift the pen where the signal is missing: a flat line would read as a stopped heart."""
    valid = np.isfinite(heights)
    points = np.column_stack([MARGIN + step * np.arange(len(heights)), np.nan_to_num(heights)])
    points = np.rint(points).astype(int)
    pieces = []
    for start, stop in zip(*runs(valid), strict=True):
        if valid[start] and stop - start > 1:
            moves = " ".join(map(str, np.diff(points[start:stop], axis=0).ravel().tolist()))
            pieces.append(f"M{points[start, 0]} {points[start, 1]}l{moves}")
    return "".join(pieces)
