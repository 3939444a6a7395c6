"""Finds the real beats that are replayed: runs of normal ones, and single ventricular ones."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import find_peaks

from subnyq.arrays import Doubles, Floats
from subnyq.training.beats import NORMAL, VENTRICULAR
from subnyq.training.tracks import Track

PIECE_S, SHORTEST_PIECE_S = 30, 9
QRS_S = 0.07  # from the beat's centre to either end of its QRS complex
FEWEST_BEATS = 7

SHAPE_S = -0.12, 0.5
"""What is taken of a ventricular beat, from its centre."""

MOST_SHAPES = 40


class Donor(NamedTuple):
    """A clean piece of a recording without AF."""

    samples: Floats  # a view of its track
    height: float
    beats_s: Doubles


def find_donors(track: Track, start: int, stop: int, rate_hz: float) -> list[Donor]:
    donors, piece = [], round(PIECE_S * rate_hz)
    for first in range(start, stop - round(SHORTEST_PIECE_S * rate_hz), piece):
        last = min(first + piece, stop)
        if (track.beats.between(first / rate_hz, last / rate_hz).kinds == NORMAL).all():
            donors.append(_as_donor(track.samples[first:last, 0], rate_hz))
    return [donor for donor in donors if donor]


def ventricular_shapes(track: Track, rate_hz: float) -> Floats:
    """Return (beats, samples) of height 1, from those that no other beat crowds."""
    times_s, offsets = track.beats.times_s, np.arange(*np.rint(np.multiply(SHAPE_S, rate_hz)))
    intervals = np.diff(times_s)
    apart = (
        (track.beats.kinds[1:-1] == VENTRICULAR) & (intervals[:-1] > 0.42) & (intervals[1:] > 0.7)
    )
    centres = np.rint(times_s[1:-1][apart] * rate_hz)
    places = (centres[:: len(centres) // MOST_SHAPES + 1, None] + offsets).astype(int)
    shapes = track.samples[places[places[:, -1] < len(track.samples)], 0]
    shapes -= np.linspace(shapes[:, 0], shapes[:, -1], len(offsets), axis=1)
    heights = np.ptp(shapes, axis=1)
    usable: Floats = shapes[heights > 0] / heights[heights > 0, None]
    return usable


def without_baseline(samples: Floats, rate_hz: float) -> Floats:
    return samples - _smooth(_smooth(samples, 1.2 * rate_hz), 1.2 * rate_hz)


def _smooth(values: Floats, length: float) -> Floats:
    smoothed: Floats = uniform_filter1d(values, max(1, round(length)))
    return smoothed


def _as_donor(samples: Floats, rate_hz: float) -> Donor | None:
    """Find the beats, and accept the piece only if there can be little doubt about them."""
    if not np.isfinite(samples).all():
        return None
    energy = _smooth(np.gradient(_smooth(samples, 0.02 * rate_hz)) ** 2, 0.1 * rate_hz)
    peaks, _ = find_peaks(energy, distance=0.28 * rate_hz)
    if len(peaks) < FEWEST_BEATS:
        return None
    typical = np.percentile(energy[peaks], 80)
    beats = peaks[energy[peaks] > 0.25 * typical]
    beats = beats[(beats > 0.4 * rate_hz) & (beats < len(samples) - 0.4 * rate_hz)]
    intervals = np.diff(beats) / rate_hz
    if len(beats) < FEWEST_BEATS or np.median(energy) > 0.04 * typical:
        return None
    usual = np.median(intervals)
    if not 0.55 < usual < 1.4 or intervals.max() > 1.25 * usual or intervals.min() < 0.8 * usual:
        return None
    level, reach = without_baseline(samples, rate_hz), round(QRS_S * rate_hz)
    complexes = level[beats[:, None] + np.arange(-reach, reach)]
    # Annotators mark the largest wave, and the energy's peak may lie beside it.
    shape = np.median(complexes, axis=0)
    shift = np.abs(shape - np.median(shape))[reach // 2 : -reach // 2].argmax() + reach // 2 - reach
    return Donor(samples, float(np.median(np.ptp(complexes, axis=1))), (beats + shift) / rate_hz)
