"""Gives real heartbeats new rhythms.

Few training patients have AF, and fewer an irregular rhythm that is not AF. Replaying the beats
of the others at new times, with or without their P waves, lends both rhythms every patient's
beat shapes, and makes onsets at which nothing but the rhythm changes.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import find_peaks

from subnyq.arrays import Doubles, Flags, Floats, Indices
from subnyq.errors import SubnyqError
from subnyq.jit import compiled
from subnyq.training.job import Job
from subnyq.training.warp import warp

PIECE_S = 30
QRS_S = 0.07  # from the beat's centre to either end of its QRS complex
P_WAVE_S = 0.26  # from the start of the P wave to the beat's centre
FEWEST_BEATS = 10


class Donor(NamedTuple):
    """A clean piece of a recording without AF."""

    samples: Floats  # with no baseline, and a height of 1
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
        """Fill a strip with one rhythm, or with an onset or an end of AF. Return its labels."""
        random, rate_hz = self._random, self._signal.rate_hz
        donor = self.donors[random.integers(len(self.donors))]
        duration_s = len(strip) / rate_hz
        change_s = random.uniform(0, duration_s) if random.random() < 0.3 else np.inf
        af_first = random.random() < 0.45
        count = int(duration_s / 0.25) + 4
        first, second = (_rhythm(af, count, random) for af in (af_first, not af_first))
        before = np.cumsum(first[0]) < change_s
        intervals, p_gains = np.where(before, first, second)
        beats_s = np.cumsum(intervals) - intervals[0] - random.uniform(0.3, 1)
        used = np.searchsorted(beats_s, duration_s) + 1
        start = int(random.integers(len(donor.beats_s)))
        _replay(donor.samples, donor.beats_s, start, beats_s[:used], p_gains, rate_hz, strip)
        times_s = np.arange(len(strip), dtype=np.float32) / np.float32(rate_hz)
        onset_s = beats_s[before.sum() - 1] if before.any() else -np.inf
        in_af = (times_s < onset_s) == af_first
        if in_af.any():
            strip += _fibrillation(times_s, random) * in_af
        window = self._signal.window
        return np.where(in_af[window // 2 :: window], self._af, 1 - self._af)


def _as_donor(samples: Floats, rate_hz: float) -> Donor | None:
    """Find the beats, and accept the piece only if there can be little doubt about them."""

    def smooth(values: Floats, seconds: float) -> Floats:
        smoothed: Floats = uniform_filter1d(values, max(1, round(seconds * rate_hz)))
        return smoothed

    if not np.isfinite(samples).all():
        return None
    energy = smooth(np.gradient(smooth(samples, 0.02)) ** 2, 0.1)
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
    level = samples - smooth(smooth(samples, 1.2), 1.2)
    reach = round(QRS_S * rate_hz)
    height = np.median(np.ptp(level[beats[:, None] + np.arange(-reach, reach)], axis=1))
    return Donor(level / height, beats / rate_hz)


def _rhythm(af: bool, count: int, random: np.random.Generator) -> Doubles:
    """Return (2, count): the interval before each beat, and the gain of its P wave."""
    if af:
        mean, spread = np.exp(random.uniform(np.log(0.42), np.log(1.35))), random.uniform(0.11, 0.3)
        shape = random.uniform(2, 20)
        scatter = (random.gamma(shape, size=count) - shape) / np.sqrt(shape)
        return np.array([np.maximum(mean * (1 + spread * scatter), 0.29), np.zeros(count)])
    mean = np.exp(random.uniform(np.log(0.5), np.log(1.5)))
    breathing = np.sin(np.arange(count) * mean * random.uniform(0.6, 2) + random.uniform(0, 7))
    depth = 0.2 * random.random() ** 2
    intervals = mean * (1 + depth * breathing + (0.01 + depth / 6) * random.standard_normal(count))
    p_gains = np.full(count, random.uniform(0.7, 1.4))
    pattern = random.random()
    if pattern < 0.7:
        early = _early_beats(pattern / 0.7, count, random)
        coupling = random.uniform(0.5, 0.8) + random.uniform(0, 0.05) * random.standard_normal(
            count
        )
        intervals[early] = min(mean, 1.1) * coupling[early]
        intervals[np.roll(early, 1) & ~early] *= random.uniform(1, 1.45)
        p_gains[early] = random.uniform(-1, 1.3)
    if 0.55 < pattern < 0.8:
        pauses = random.random(count) < random.uniform(0.03, 0.25)
        intervals[pauses] = np.minimum(mean * random.uniform(1.6, 2.6, pauses.sum()), 3.5)
    return np.array([np.maximum(intervals, 0.32), p_gains])


def _early_beats(pattern: float, count: int, random: np.random.Generator) -> Flags:
    if pattern < 0.45:  # scattered
        return random.random(count) < random.uniform(0.04, 0.3)
    if pattern < 0.7:  # bigeminy to quadrigeminy, with lapses
        return np.cumsum(random.random(count) < 0.93) % random.integers(2, 5) < 1
    # short runs
    return np.cumsum(random.random(count) < random.uniform(0.15, 0.45)) % 2 < 1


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
