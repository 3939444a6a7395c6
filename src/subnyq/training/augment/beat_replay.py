"""Gives real heartbeats new rhythms.

Few training patients have AF, and fewer an irregular rhythm that is not AF. Replaying the beats
of the others at new times, with or without their P waves, lends both rhythms every patient's
beat shapes, and makes onsets at which nothing but the rhythm changes.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import find_peaks

from subnyq.arrays import Doubles, Floats, Indices
from subnyq.errors import SubnyqError
from subnyq.jit import compiled
from subnyq.training.augment.beat_times import draw_beats
from subnyq.training.augment.time_warp import warp
from subnyq.training.job import Job

PIECE_S = 30
QRS_S = 0.07  # from the beat's centre to either end of its QRS complex
P_WAVE_S = 0.26  # from the start of the P wave to the beat's centre
FEWEST_BEATS = 10


class Donor(NamedTuple):
    """A clean piece of a recording without AF."""

    samples: Floats  # a view of its track
    height: float
    beats_s: Doubles


class Retimer:
    def __init__(self, job: Job) -> None:
        pipeline = job.pipeline
        if pipeline.flagged.sum() != 1 or len(pipeline.classes) != 3:
            raise SubnyqError(
                "classifier.retime makes AF from ECG, and needs one flagged label and one other; "
                "set it to 0 for other tasks"
            )
        self._af = int(pipeline.flagged.argmax())
        self._random, self._signal = job.random, job.recipe.signal
        piece = round(PIECE_S * self._signal.rate_hz)
        candidates = (
            _as_donor(track.samples[first : min(first + piece, stop), 0], self._signal.rate_hz)
            for track, start, stop, label in job.segments()
            if label == 1 - self._af
            for first in range(start, stop - piece // 2, piece)
        )
        self.donors = [donor for donor in candidates if donor]

    def fill(self, strip: Floats) -> Indices:
        """Fill a strip with one rhythm, or with AF that comes and goes. Return its labels."""
        random, rate_hz = self._random, self._signal.rate_hz
        donor = self.donors[random.integers(len(self.donors))]
        beats = draw_beats(len(strip) / rate_hz, random)
        beats_s = np.cumsum(beats.intervals_s) - beats.intervals_s[0] - random.uniform(0.3, 1)
        beats_s = beats_s[: np.searchsorted(beats_s, len(strip) / rate_hz) + 1]
        start = int(random.integers(len(donor.beats_s)))
        samples = _without_baseline(donor.samples, rate_hz) / np.float32(donor.height)
        _replay(samples, donor.beats_s, start, beats_s, beats.p_gains, rate_hz, strip)
        _make_ventricular(strip, beats_s[beats.ventricular[: len(beats_s)]], rate_hz, random)
        ends = np.clip(beats_s * rate_hz, 0, len(strip)).astype(int)
        ends[-1] = len(strip)
        in_af = np.repeat(beats.in_af[: len(ends)], np.diff(ends, prepend=0))
        if in_af.any():
            times_s = np.arange(len(strip), dtype=np.float32) / np.float32(rate_hz)
            strip += _fibrillation(times_s, random) * in_af
        window = self._signal.window
        return np.where(in_af[window // 2 :: window], self._af, 1 - self._af)


def _smooth(values: Floats, length: float) -> Floats:
    smoothed: Floats = uniform_filter1d(values, max(1, round(length)))
    return smoothed


def _without_baseline(samples: Floats, rate_hz: float) -> Floats:
    return samples - _smooth(_smooth(samples, 1.2 * rate_hz), 1.2 * rate_hz)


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
    beats = beats[(beats > rate_hz) & (beats < len(samples) - rate_hz)]
    intervals = np.diff(beats) / rate_hz
    if len(beats) < FEWEST_BEATS or np.median(energy) > 0.03 * typical:
        return None
    usual = np.median(intervals)
    if not 0.6 < usual < 1.4 or intervals.max() > 1.6 * usual or intervals.min() < 0.4:
        return None
    level = _without_baseline(samples, rate_hz)
    reach = round(QRS_S * rate_hz)
    height = np.median(np.ptp(level[beats[:, None] + np.arange(-reach, reach)], axis=1))
    return Donor(samples, float(height), beats / rate_hz)


def _make_ventricular(
    strip: Floats, beats_s: Doubles, rate_hz: float, random: np.random.Generator
) -> None:
    """Swap these beats for one wide shape, with a T wave that opposes it."""
    if not len(beats_s):
        return
    offsets = np.arange(round(-0.15 * rate_hz), round(0.5 * rate_hz))

    def bump(centre_s: float, width_s: float) -> Doubles:
        shape: Doubles = np.exp(-0.5 * ((offsets / rate_hz - centre_s) / width_s) ** 2)
        return shape

    width_s, rebound, t_wave = random.uniform((0.02, 0, 0.15), (0.04, 0.7, 0.5))
    wide = bump(0, width_s) - rebound * bump(2 * width_s, width_s) - t_wave * bump(0.27, 0.07)
    wide *= random.choice((-1, 1)) * random.uniform(0.5, 1.8)
    places = np.rint(beats_s * rate_hz).astype(int)[:, None] + offsets
    places = places[(places[:, 0] >= 0) & (places[:, -1] < len(strip))]
    strip[places] = strip[places] * (1 - np.minimum(1, 1.5 * bump(0.01, 0.06))) + wide


def _fibrillation(times_s: Floats, random: np.random.Generator) -> Floats:
    """Return atrial waves of 4 to 9 Hz that wander in rate and size."""
    rate_hz, slow, slower, offset = random.uniform((4, 1, 0.3, 0), (9, 4, 1.5, 7)).astype(
        np.float32
    )
    drift, sway = np.sin(slow * times_s + offset), np.sin(slower * times_s)
    phase = np.float32(2 * np.pi) * rate_hz * times_s + 1.5 * drift + 4 * sway
    size = 0.05 * random.random() ** 2
    waves: Floats = size * (1 + 0.5 * drift * sway) * (np.sin(phase) + 0.3 * np.sin(2 * phase))
    return waves


@compiled
def _replay(
    samples: Floats,
    sources_s: Doubles,
    start: int,
    beats_s: Doubles,
    p_gains: Doubles,
    rate_hz: float,
    out: Floats,
) -> None:
    """Lay donor beats at new times. Rest and T wave give way; P wave and QRS keep their shape."""
    times = np.empty((len(beats_s) - 1, 5))
    places = np.empty_like(times)
    p_starts = np.empty(len(times))
    for beat in range(len(times)):
        source = (start + beat) % (len(sources_s) - 1)
        old, new = sources_s[source + 1] - sources_s[source], beats_s[beat + 1] - beats_s[beat]
        old_p, new_p = min(P_WAVE_S, 0.4 * old), min(P_WAVE_S, 0.4 * new)
        old_t = min(0.42 * np.sqrt(old), old - old_p - 0.01)
        new_t = min(old_t * (new / old) ** 0.25, new - new_p - 0.01)
        for knot, time in enumerate((-QRS_S, QRS_S, new_t, new - new_p, new - QRS_S)):
            times[beat, knot] = (beats_s[beat] + time) * rate_hz
        for knot, place in enumerate((-QRS_S, QRS_S, old_t, old - old_p, old - QRS_S)):
            places[beat, knot] = (sources_s[source] + place) * rate_hz
        times[beat, 4] -= 1e-3  # the donor may jump back to its first beat here
        p_starts[beat] = times[beat, 3]
    warp(samples, times.ravel(), places.ravel(), out)
    for beat in range(len(times)):
        left, right = int(p_starts[beat]), int(times[beat, 4]) + 1
        if left >= 0 and right < len(out):
            for index in range(left + 1, right):
                line = out[left] + (out[right] - out[left]) * (index - left) / (right - left)
                out[index] = line + p_gains[beat + 1] * (out[index] - line)
