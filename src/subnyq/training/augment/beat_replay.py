"""Gives real heartbeats new rhythms.

Few training patients have AF, and fewer an irregular rhythm that is not AF. Replaying the beats
of the others at new times, with or without their P waves, lends both rhythms every patient's
beat shapes, and makes onsets at which nothing but the rhythm changes.
"""

import numpy as np

from subnyq.arrays import Doubles, Floats, Indices
from subnyq.errors import SubnyqError
from subnyq.jit import compiled
from subnyq.training.augment.beat_times import Rhythms
from subnyq.training.augment.donors import (
    QRS_S,
    SHAPE_S,
    find_donors,
    ventricular_shapes,
    without_baseline,
)
from subnyq.training.augment.time_warp import warp
from subnyq.training.beats import BLOCKED, VENTRICULAR, Beats
from subnyq.training.job import Job

P_WAVE_S = 0.26  # from the start of the P wave to the beat's centre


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
        self._rhythms, rate_hz = Rhythms(job.beat_times, self._af, job.random), self._signal.rate_hz
        self.donors = [
            donor
            for track, start, stop, label in job.segments()
            if label == 1 - self._af and (len(track.beats) or not len(track.ventricular_s))
            for donor in find_donors(track, start, stop, rate_hz)
        ]
        shapes = (ventricular_shapes(track, rate_hz) for track in job.tracks if len(track.beats))
        self._shapes = [own for own in shapes if len(own)]

    def fill(self, strip: Floats) -> tuple[Indices, Beats]:
        """Fill a strip with one rhythm, or with AF that comes and goes. Return labels and beats."""
        random, rate_hz = self._random, self._signal.rate_hz
        donor = self.donors[random.integers(len(self.donors))]
        rhythm = self._rhythms.draw(len(strip) / rate_hz)
        beats_s = np.cumsum(rhythm.intervals_s) - rhythm.intervals_s[0] - random.uniform(0.3, 1)
        count = np.searchsorted(beats_s, len(strip) / rate_hz) + 1
        beats = Beats(beats_s, rhythm.kinds)[:count]
        start = int(random.integers(len(donor.beats_s)))
        samples = without_baseline(donor.samples, rate_hz) / np.float32(donor.height)
        _replay(samples, donor.beats_s, start, beats.times_s, rhythm.p_gains, rate_hz, strip)
        _erase(strip, beats.times_s, beats.kinds, rate_hz)
        if VENTRICULAR in beats.kinds:
            _add_ventricular(strip, beats.times_s, beats.kinds, self._draw_shapes(), rate_hz)
        ends = np.clip(beats.times_s * rate_hz, 0, len(strip)).astype(int)
        ends[-1] = len(strip)
        in_af = np.repeat(rhythm.in_af[:count], np.diff(ends, prepend=0))
        if in_af.any():
            times_s = np.arange(len(strip), dtype=np.float32) / np.float32(rate_hz)
            strip += _fibrillation(times_s, random) * in_af
        # What was stretched or erased would be smoother than any recording.
        strip += random.standard_normal(len(strip), np.float32) * 10 ** random.uniform(-2.8, -1.9)
        window = self._signal.window
        labels = np.where(in_af[window // 2 :: window], self._af, 1 - self._af)
        return labels, beats[beats.kinds != BLOCKED]

    def _draw_shapes(self) -> Floats:
        """Return one or two of a person's ventricular beats, or a made-up one."""
        random = self._random
        if self._shapes and random.random() < 0.8:
            own = self._shapes[random.integers(len(self._shapes))]
            shapes = own[random.integers(len(own), size=1 + (random.random() < 0.3))]
        else:
            times_s = np.arange(*SHAPE_S, 1 / self._signal.rate_hz)
            width_s, rebound, t_wave = random.uniform((0.022, 0, 0.15), (0.045, 0.7, 0.5))
            waves = (times_s - np.c_[[0, 2 * width_s, 0.27]]) / np.c_[[width_s, width_s, 0.07]]
            shapes = np.array([[1, -rebound, -t_wave]]) @ np.exp(-0.5 * waves**2)
        gain = random.choice((-1, 1)) * 2 ** random.uniform(-0.9, 1.2)
        return np.asarray(shapes * gain, np.float32)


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
            _draw_line(out, left, right, p_gains[beat + 1])


@compiled
def _draw_line(strip: Floats, left: int, right: int, kept: float) -> None:
    """Join two samples, and keep a share of what stood off the line."""
    for index in range(left + 1, right):
        line = strip[left] + (strip[right] - strip[left]) * (index - left) / (right - left)
        strip[index] = line + kept * (strip[index] - line)


@compiled
def _erase(strip: Floats, beats_s: Doubles, kinds: Indices, rate_hz: float) -> None:
    """Draw a straight line over the QRS complex and T wave of blocked and ventricular beats."""
    for beat in range(len(beats_s) - 1):
        if kinds[beat] == BLOCKED or kinds[beat] == VENTRICULAR:
            interval = beats_s[beat + 1] - beats_s[beat]
            left = max(0, int((beats_s[beat] - QRS_S) * rate_hz))
            right = int((beats_s[beat + 1] - min(P_WAVE_S, 0.4 * interval)) * rate_hz)
            _draw_line(strip, left, min(right, len(strip) - 1), 0.0)


@compiled
def _add_ventricular(
    strip: Floats, beats_s: Doubles, kinds: Indices, shapes: Floats, rate_hz: float
) -> None:
    """Add the shapes in turns. In a fast run their T waves shorten."""
    start_s, end_s = SHAPE_S
    for beat in range(len(beats_s)):
        if kinds[beat] == VENTRICULAR:
            interval = beats_s[beat + 1] - beats_s[beat] if beat + 1 < len(beats_s) else end_s
            haste = (end_s - QRS_S) / (min(end_s, 1.05 * interval) - QRS_S)
            shape = shapes[beat % len(shapes)]
            for index in range(max(0, int((beats_s[beat] + start_s) * rate_hz) + 1), len(strip)):
                time = index / rate_hz - beats_s[beat]
                place = (time + max(0, time - QRS_S) * (haste - 1) - start_s) * rate_hz
                at = int(place)
                if at >= len(shape) - 1:
                    break
                strip[index] += shape[at] + (place - at) * (shape[at + 1] - shape[at])
