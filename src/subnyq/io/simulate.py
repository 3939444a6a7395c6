"""A seeded single-lead ECG with episodes of atrial fibrillation, for the demo and for tests."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator

from subnyq.arrays import Doubles, Floats
from subnyq.errors import SubnyqError
from subnyq.io.limits import check_rate, check_size
from subnyq.io.recording import Recording
from subnyq.io.spans import AF, NON_AF, Span, merge_neighbours

_BEFORE_R_S, _AFTER_R_S = 0.3, 0.7
_CHUNK_SAMPLES = 1 << 18


@dataclass(frozen=True)
class _Heart:
    """One simulated person, as seen in lead II. Heights are in mV."""

    sinus_interval_s: float
    af_interval_s: float
    breathing_hz: float
    fibrillation_hz: float
    fibrillation_height: float
    pr_s: float
    qt_s: float
    qrs_width_s: float
    p: float
    q: float
    r: float
    s: float
    t: float

    @classmethod
    def draw(cls, random: Generator) -> _Heart:
        between = random.uniform
        r = between(0.8, 1.5)
        return cls(
            sinus_interval_s=60 / between(58, 84),
            af_interval_s=60 / between(88, 125),
            breathing_hz=between(0.2, 0.3),
            fibrillation_hz=between(5.5, 7.5),
            fibrillation_height=r * between(0.025, 0.045),
            pr_s=between(0.14, 0.18),
            qt_s=between(0.25, 0.29),
            qrs_width_s=between(0.009, 0.012),
            p=r * between(0.09, 0.14),
            q=-r * between(0.04, 0.14),
            r=r,
            s=-r * between(0.1, 0.3),
            t=r * between(0.16, 0.3),
        )

    def beat(self, time_s: Doubles, interval_s: float, *, sinus: bool) -> Floats:
        """A beat around its R peak at time 0, `interval_s` after the one before."""

        def wave(centre_s: float, rise_s: float, fall_s: float) -> Doubles:
            offset = time_s - centre_s
            return np.exp(-0.5 * (offset / np.where(offset < 0, rise_s, fall_s)) ** 2)

        width = self.qrs_width_s
        shortening = interval_s ** (1 / 3)  # Fridericia's rule for the QT interval.
        shape = (
            sinus * self.p * wave(-self.pr_s, 0.022, 0.018)
            + self.q * wave(-2.4 * width, 0.8 * width, 0.8 * width)
            + self.r * wave(0, width, 0.9 * width)
            + self.s * wave(2.4 * width, 0.8 * width, 1.2 * width)
            + self.t * wave(self.qt_s * shortening, 0.06 * shortening, 0.036 * shortening)
        )
        return shape.astype(np.float32)


def simulate_ecg(
    duration_s: float,
    *,
    af: Iterable[tuple[float, float]] = (),
    rate_hz: float = 360,
    seed: int = 0,
) -> Recording:
    """Sinus rhythm with AF in the `(start_s, end_s)` stretches. Each seed is another person."""
    check_rate(rate_hz, "simulated ECG")
    length = round(duration_s * rate_hz)
    check_size(1, length / rate_hz, "simulated ECG")
    random = np.random.default_rng(seed)
    heart = _Heart.draw(random)
    rhythms = _rhythms(af, length / rate_hz)

    time_s = np.arange(-round(_BEFORE_R_S * rate_hz), round(_AFTER_R_S * rate_hz) + 1) / rate_hz
    lead_in = round(_BEFORE_R_S * rate_hz)
    padded = np.zeros(length + len(time_s), np.float32)

    @cache
    def shape(interval_s: float, sinus: bool) -> Floats:
        return heart.beat(time_s, interval_s, sinus=sinus)

    beats = []
    for beat_s, interval_s, sinus in _beats(heart, rhythms, random):
        peak = int(beat_s * rate_hz)
        height = 1 + 0.04 * math.sin(math.tau * heart.breathing_hz * beat_s)
        padded[peak : peak + len(time_s)] += height * shape(round(interval_s, 2), sinus)
        beats.append(peak / rate_hz)
    signal = padded[lead_in : lead_in + length]
    _add_background(signal, rate_hz, heart, rhythms, random)
    return Recording.from_array(
        signal,
        rate_hz=rate_hz,
        unit="mV",
        channels=["II"],
        name="simulated",
        annotations=rhythms,
        beats=beats,
    )


def _rhythms(af: Iterable[tuple[float, float]], duration_s: float) -> tuple[Span, ...]:
    spans, time_s = [], 0.0
    for start_s, end_s in sorted(af):
        if not (time_s <= start_s < end_s and start_s < duration_s):
            raise SubnyqError(
                f"simulated ECG: cannot place AF from {start_s:g} to {end_s:g} s. "
                f"Give stretches that don't overlap, between 0 and {duration_s:g} s."
            )
        spans.append(Span(time_s, float(start_s), NON_AF))
        time_s = min(float(end_s), duration_s)
        spans.append(Span(float(start_s), time_s, AF))
    return merge_neighbours([*spans, Span(time_s, duration_s, NON_AF)])


def _beats(
    heart: _Heart, rhythms: Iterable[Span], random: Generator
) -> Iterator[tuple[float, float, bool]]:
    """Each beat's time, the interval before it, and whether the sinus node set it off."""
    time_s, interval_s, drift = random.uniform(0.2, 0.7), heart.sinus_interval_s, 0.0
    for rhythm in rhythms:
        sinus = rhythm.label != AF
        while time_s < rhythm.end_s:
            yield time_s, interval_s, sinus
            if sinus:
                drift = 0.97 * drift + random.normal(0, 0.007)
                breath = 0.02 * math.sin(math.tau * heart.breathing_hz * time_s)
                interval_s = heart.sinus_interval_s * (1 + drift + breath)
            else:
                # The AV node is refractory for a while, then conducts at a random moment.
                interval_s = heart.af_interval_s * (0.58 + min(random.gamma(3, 0.14), 1.5))
            time_s += interval_s


def _add_background(
    signal: Floats, rate_hz: float, heart: _Heart, rhythms: Iterable[Span], random: Generator
) -> None:
    """Add baseline wander and noise everywhere, and fibrillatory waves in AF."""
    seconds = np.arange(len(signal) / rate_hz + 2)
    drift, phase_noise, strength = random.normal(size=(3, len(seconds)))
    drift = np.convolve(drift, np.hanning(9) / 4)[: len(seconds)]
    cycles = np.cumsum(heart.fibrillation_hz + 0.6 * phase_noise)
    for rhythm in rhythms:
        stop = round(rhythm.end_s * rate_hz)
        for first in range(round(rhythm.start_s * rate_hz), stop, _CHUNK_SAMPLES):
            part = signal[first : min(first + _CHUNK_SAMPLES, stop)]
            time_s = (first + np.arange(len(part))) / rate_hz
            near = slice(int(time_s[0]), int(time_s[-1]) + 2)
            part += 0.1 * np.interp(time_s, seconds[near], drift[near])
            part += 0.03 * _sine(heart.breathing_hz * time_s)
            part += 0.006 * random.standard_normal(len(part), np.float32)
            if rhythm.label == AF:
                phase = np.interp(time_s, seconds[near], cycles[near])
                height = 1 + 0.3 * np.interp(time_s, seconds[near], strength[near])
                sawtooth = _sine(phase) + 0.35 * _sine(2 * phase) + 0.12 * _sine(3 * phase)
                part += heart.fibrillation_height * height * sawtooth


def _sine(cycles: Doubles) -> Floats:
    # Single precision is several times faster, and exact enough once whole cycles are dropped.
    return np.sin((math.tau * (cycles - np.floor(cycles))).astype(np.float32))
