"""Waveforms on ECG paper. Lengths are in tenths of a millimetre."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from subnyq.arrays import Floats
from subnyq.columns import runs
from subnyq.io.modalities import ECG, Modality, modality_of

ROW_SECONDS = 7
WIDTH = 1750  # a row at 25 mm/s
MILLIVOLT = 100
MARGIN = 100  # holds the calibration pulse
SQUARE = 50
LOWEST, HIGHEST = 200, 600

CONTEXT_ROWS, CONTEXT_HEIGHT = 5, 80


class Paper(NamedTuple):
    modality: Modality
    unit: str
    rate_hz: float
    row_s: float

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> Paper:
        """An ECG runs at 25 mm/s, and any other signal at 25 mm a window."""
        signal = summary["signal"]
        modality = modality_of(signal["name"], signal["unit"])
        row_s = ROW_SECONDS * (1 if modality is ECG else signal["window_s"])
        return cls(modality, signal["unit"], signal["rate_hz"], row_s)


class Strip(NamedTuple):
    start_s: float
    height: int
    paths: list[str]
    zero: int  # where the calibration pulse stands
    scale: str
    coarse: bool
    clipped: bool
    missing: list[tuple[int, int]]  # left edges and widths


def draw_strip(
    traces: Sequence[Floats], paper: Paper, start_s: float, *, coarse: bool = False
) -> Strip:
    """Draw an ECG at 10 mm/mV, and any other signal at a round gain that fits."""
    low, high = float(np.nanmin(traces)), float(np.nanmax(traces))
    per_centimetre = paper.modality.units_per_centimetre(high - low)
    gain, step = MILLIVOLT / per_centimetre, WIDTH / paper.row_s / paper.rate_hz
    wanted = SQUARE * int(np.ceil((high - low) * gain / SQUARE + 1))
    height, clipped = min(max(wanted, LOWEST), HIGHEST), (high - low) * gain > HIGHEST
    middle = float(np.nanmedian(traces)) if clipped else (high + low) / 2
    paths = [_path(height / 2 - (trace - middle) * gain, step) for trace in traces]
    scale = f"{WIDTH / 10 / paper.row_s:.4g} mm/s, {10 / per_centimetre:g} mm/{paper.unit}"
    missing = _missing(traces[-1], step)
    return Strip(start_s, height, paths, height - SQUARE, scale, coarse, clipped, missing)


def draw_context(samples: Floats) -> tuple[str, list[tuple[int, int]]]:
    """Shrink several rows to one low line. Return its path, and where it is missing."""
    envelope = extremes(samples, WIDTH // 2)
    low, high = np.nanmin(envelope), np.nanmax(envelope)
    heights = (0.95 - 0.9 * (envelope - low) / (high - low or 1)) * CONTEXT_HEIGHT
    return _path(heights, WIDTH / len(envelope)), _missing(envelope, WIDTH / len(envelope))


def extremes(samples: Floats, pieces: int) -> Floats:
    """Keep the lowest and the highest of each piece, so that no beat is lost."""
    if len(samples) <= 2 * pieces:
        return samples
    firsts = np.arange(pieces) * len(samples) // pieces
    both = [join.reduceat(samples, firsts) for join in (np.minimum, np.maximum)]
    return np.column_stack(both).ravel()


def _missing(samples: Floats, step: float) -> list[tuple[int, int]]:
    gaps = np.isnan(samples)
    return [
        (round(MARGIN + start * step), round((stop - start) * step))
        for start, stop in zip(*runs(gaps), strict=True)
        if gaps[start]
    ]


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
