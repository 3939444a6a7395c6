"""Draws labelled strips of signal for the rhythm classifier, varied as real use varies them."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from subnyq.arrays import Doubles, Floats, Indices
from subnyq.errors import SubnyqError
from subnyq.jit import compiled
from subnyq.methods.rhythm import targets
from subnyq.methods.rhythm.beats import BEAT, NOISE, OUTPUTS, QUARTERS
from subnyq.methods.rhythm.settings import NetworkSettings
from subnyq.training.augment.beat_replay import Retimer
from subnyq.training.augment.time_warp import stretch
from subnyq.training.beats import NORMAL
from subnyq.training.job import Job
from subnyq.training.tracks import Segment, Track, find_segments

UNREADABLE_SHARE = 0.04
ECTOPIC_SHARE, VENTRICULAR_SHARE = 0.13, 0.07
"""Of the strips that are not replayed: those around an early beat, and in a ventricular rhythm."""

HUM_SHARE = 0.15
MAINS_HZ = (50, 60)

NOISE_SPEEDS = (0.7, 0.85, 1, 1.2, 1.45)

HARM = (0.005, 0.45)
"""The range of added noise: its quick part's RMS, over the signal's peak-to-peak height."""

ABSTAIN_CREDIT = ((0.03, 0.07, 0.15), (0, 0.9, 0.98))
"""Harm, against the credit that `unreadable` then earns."""

HOPELESS = 0.25
"""The harm from which `unreadable` is the only right answer."""


class Batch(NamedTuple):
    samples: Floats  # (strips, windows × samples)
    labels: Indices  # (strips, windows)
    credits: Floats  # for abstaining, likewise
    beats: Floats  # (strips, windows, quarters, outputs): the targets of the beat head


class Strips:
    def __init__(self, job: Job, settings: NetworkSettings) -> None:
        self._settings, self._random, self._signal = settings, job.random, job.recipe.signal
        self._segments, self._chances = _weigh(job)
        self._unreadable = len(job.pipeline.classes) - 1
        self._retimer = Retimer(job) if settings.retime else None
        self._noise = [
            _Noise(track.samples[start:stop, 0], self._signal.window, speed)
            for speed in NOISE_SPEEDS
            for track, start, stop, _ in find_segments(
                job.noise, self._signal.rate_hz, 8 * self._signal.window
            )
        ]
        white = job.random.standard_normal(600 * self._signal.window, np.float32)
        self._noise.append(_Noise(white, self._signal.window, 1))
        self._height = cache(self._measure_height)
        self._ectopic = _Places(
            [(each, each.beats.times_s[each.beats.kinds != NORMAL]) for each in job.tracks]
        )
        self._ventricular = _Places(
            [(each, _seconds_in(each.ventricular_s)) for each in job.tracks]
        )

    def draw(self, count: int, length: int) -> Batch:
        settings, random, window = self._settings, self._random, self._signal.window
        batch = Batch(
            np.empty((count, length * window), np.float32),
            np.empty((count, length), np.int64),
            np.zeros((count, length), np.float32),
            np.full((count, length, QUARTERS, OUTPUTS), np.nan, np.float32),
        )
        for strip, label, credit, beats in zip(*batch, strict=True):
            label[:] = self._fill(strip, beats)
            if random.random() < settings.splice:
                # Any label may follow any other, so that the joint itself tells nothing.
                cut = random.integers(2, length - 1)
                beats[cut:] = beats[cut - 1, -1] = np.nan
                label[cut:] = self._fill(strip[cut * window :], beats[cut:])
                strip[cut * window :] += np.nan_to_num(
                    strip[cut * window - 1] - strip[cut * window]
                )
            if random.random() < settings.noise:
                harm = self._add_noise(strip.reshape(length, window))
                credit[:] = np.interp(harm, *ABSTAIN_CREDIT)
                label[harm > HOPELESS], beats[harm > HOPELESS, :, NOISE] = self._unreadable, 1
            if random.random() < HUM_SHARE:
                strip += self._hum(len(strip), int(random.choice(MAINS_HZ))) * random.random() ** 2
            self._add_faults(strip.reshape(length, window), label, beats)
        batch.credits[batch.labels == self._unreadable] = 0
        return batch

    def _fill(self, strip: Floats, beats: Floats) -> Indices:
        """Fill a strip from one track, at a height near 1, with its targets. Return its labels."""
        settings, random, signal = self._settings, self._random, self._signal
        if self._retimer and self._retimer.donors and random.random() < settings.retime:
            labels, true = self._retimer.fill(strip)
            targets.mark_beats(beats, true, 0, signal.window_s)
            targets.mark_ventricular(beats, targets.ventricular_runs(true), 0, signal.window_s)
        else:
            track, anchor = self._choose()
            speed = settings.stretch ** random.uniform(-1, 1)
            span = speed * len(strip)
            first = max(1.0, min(anchor - span * random.random(), len(track.samples) - 3 - span))
            stretch(track.samples[:, 0], first, speed, strip)
            strip /= self._height(track)
            edges_s = (first + speed * np.arange(0, len(strip) + 1, signal.window)) / signal.rate_hz
            labels = track.truth.over(edges_s[:-1], edges_s[1:], 0.5)
            axis = edges_s[0], speed * signal.window_s
            if len(track.beats):
                targets.mark_beats(
                    beats, track.beats.between(edges_s[0] - 1, edges_s[-1] + 1), *axis
                )
            targets.mark_ventricular(beats, track.ventricular_s, *axis)
            beats[labels == self._unreadable, :, NOISE] = 0.8  # some of such a record is clean
        sign = -1 if settings.flip and random.random() < 0.5 else 1
        leak = 8 / signal.window * random.random() ** 3  # up to a high-pass of 1.3 cycles a window
        _colour(strip, sign * 2 ** random.uniform(-0.3, 0.3), leak, random.uniform(0, 0.7))
        return labels

    def _choose(self) -> tuple[Track, float]:
        """Return a track, and a sample of it that the strip is to hold."""
        random = self._random
        share = random.random()
        places = self._ventricular if share < VENTRICULAR_SHARE else self._ectopic
        if share < VENTRICULAR_SHARE + ECTOPIC_SHARE and places.tracks:
            track, time_s = places.draw(random)
            return track, time_s * self._signal.rate_hz
        pick = np.searchsorted(self._chances, random.random() * self._chances[-1])
        track, start, stop, _ = self._segments[pick]
        return track, random.uniform(start, stop)

    def _add_noise(self, windows: Floats) -> Floats:
        """Add noise to all of a strip or a burst of it, and return each window's harm."""
        random, count = self._random, len(windows)
        noise, sizes = self._noise[random.integers(len(self._noise))].draw(count, random)
        gains = np.full(count, np.exp(random.uniform(*np.log(HARM))), np.float32)
        if random.random() < 0.3:
            start = random.integers(count)
            gains[:start] = gains[start + random.integers(2, count) :] = 0
        windows += noise * gains[:, None] * (1 if random.random() < 0.5 else -1)
        return np.convolve(gains * sizes, np.full(5, 0.2, np.float32), "same")

    def _add_faults(self, windows: Floats, labels: Indices, beats: Floats) -> None:
        """Stand for lost frames, for a lead that comes off, and for asystole."""
        random, count, fault = self._random, len(windows), self._random.random()
        start = int(random.integers(count))
        if fault < 0.1:  # a gap
            windows[start : start + random.integers(1, count // 2)] = np.nan
        elif fault < 0.12:  # no signal at all
            windows[:], labels[:] = self._without_signal(count), self._unreadable
            targets.mark_no_beats(beats, noise=1)
        elif fault < 0.15:  # the signal dies away for longer than any pause that is not an alarm
            dead = slice(min(start, count - 5), start + random.integers(5, 16))
            left = self._without_signal(len(windows[dead]))
            left *= 10 ** random.uniform(-2.7, -1.6) / left.std()
            windows[dead], labels[dead] = windows[dead.start, 0] + left, self._unreadable
            beats[max(0, dead.start - 1), -1, BEAT] = np.nan
            targets.mark_no_beats(beats[dead], noise=np.nan)
        elif fault < 0.175:  # too little is left to judge by
            if random.random() < 0.5:
                windows[:] = self._without_signal(count)
                targets.mark_no_beats(beats, noise=1)
            kept = random.integers(1, max(2, self._settings.shortest * 2 // 3))
            windows[:start] = windows[start + kept :] = np.nan
            labels[:] = self._unreadable

    def _without_signal(self, count: int) -> Floats:
        """Return windows of noise, hum or drift alone."""
        random = self._random
        source = self._noise[-1 if random.random() < 0.3 else random.integers(len(self._noise))]
        windows: Floats = source.draw(count, random)[0] * 10 ** random.uniform(-2.3, 0)
        if random.random() < 0.4:
            rate_hz = random.choice((*MAINS_HZ, 10 ** random.uniform(-1.5, -0.3)))
            windows += self._hum(windows.size, rate_hz).reshape(windows.shape)
        return windows

    def _hum(self, length: int, rate_hz: float) -> Floats:
        step = 2 * np.pi * rate_hz * self._random.normal(1, 0.002) / self._signal.rate_hz
        hum: Floats = np.sin(np.arange(length, dtype=np.float32) * np.float32(step))
        return hum

    def _measure_height(self, track: Track) -> float:
        length = min(2 * self._signal.window, len(track.samples))
        pieces = track.samples[: len(track.samples) // length * length].reshape(-1, length)
        heights = np.ptp(pieces, axis=1)
        return float(np.median(heights[heights > 0])) if (heights > 0).any() else 1.0


class _Places:
    """Times in tracks. A person with many is drawn only a little more often."""

    def __init__(self, times_s: list[tuple[Track, Doubles]]) -> None:
        self.tracks = [(track, own) for track, own in times_s if len(own)]
        self._chances = np.cumsum(
            [len(own) ** 0.4 / (1 + each.spare / 2) for each, own in self.tracks]
        )

    def draw(self, random: np.random.Generator) -> tuple[Track, float]:
        pick = np.searchsorted(self._chances, random.random() * self._chances[-1])
        track, times_s = self.tracks[pick]
        return track, float(times_s[random.integers(len(times_s))])


def _seconds_in(spans_s: Doubles) -> Doubles:
    return np.concatenate([np.empty(0), *(np.arange(*span) for span in spans_s)])


class _Noise:
    """Noise in windows, scaled so that its quick part has an RMS of about 1."""

    def __init__(self, recorded: Floats, window: int, speed: float) -> None:
        samples = np.empty(int((len(recorded) - 4) / speed) // window * window, np.float32)
        stretch(recorded, 1, speed, samples)
        samples = np.nan_to_num(samples - np.nanmean(samples))
        sizes = (samples - uniform_filter1d(samples, window // 4)).reshape(-1, window).std(axis=1)
        # Baseline wander has almost no quick part, and would be blown up without bound.
        scale = max(sizes.mean(), samples.std() / 8, 1e-9)
        self._windows, self._sizes = samples.reshape(-1, window) / scale, sizes / scale

    def draw(self, count: int, random: np.random.Generator) -> tuple[Floats, Floats]:
        rows = (random.integers(len(self._sizes)) + np.arange(count)) % len(self._sizes)
        return self._windows[rows], self._sizes[rows]


def _weigh(job: Job) -> tuple[list[Segment], np.ndarray]:
    """Return all segments and their cumulative chances. Rare classes are drawn more often."""
    *classes, unreadable = job.segments_by_class()
    for label, segments in zip(job.pipeline.classes, classes, strict=False):
        if not segments:
            raise SubnyqError(f"the training subjects have no {label} window; add some")
    weights = [
        np.array([(each.stop - each.start) ** 0.9 / (1 + each.track.spare) for each in segments])
        for segments in (*classes, unreadable)
    ]
    shares = np.array([each.sum() for each in weights[:-1]]) ** 0.5
    shares = np.r_[shares / shares.sum(), UNREADABLE_SHARE]
    for each, segments in zip(weights, classes, strict=False):
        # A small data set brings other devices and people, and so counts for more than its time.
        _, data = np.unique([segment.track.data for segment in segments], return_inverse=True)
        each /= np.bincount(data, each)[data] ** 0.3
    chances = [share * each / each.sum() for share, each in zip(shares, weights, strict=True)]
    everything = [segment for segments in (*classes, unreadable) for segment in segments]
    return everything, np.cumsum(np.concatenate(chances))


@compiled
def _colour(strip: Floats, gain: float, leak: float, blur: float) -> None:
    """Pass a strip through another front end: one high-pass pole and one low-pass pole."""
    baseline = smooth = np.float32(np.nan)
    follow, settle = np.float32(leak), np.float32(1 - blur)
    for index in range(len(strip)):
        value = strip[index]
        if np.isnan(smooth):
            baseline = smooth = value
        baseline += follow * (value - baseline)
        smooth += settle * (value - smooth)
        strip[index] = np.float32(gain) * (smooth - baseline)
