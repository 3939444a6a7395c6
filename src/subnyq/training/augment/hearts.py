"""Made-up hearts, most of them in AF, that vary more than real ones do.

A model holds none of its recordings, so these remind it of what it knew.
"""

import numpy as np
from scipy.signal import fftconvolve

from subnyq.arrays import Doubles, Floats

AF_SHARE = 0.8
BEFORE_S, AFTER_S = 0.35, 0.65


def made_up_ecg(length: int, rate_hz: float, random: np.random.Generator) -> Floats:
    """Return so many samples of one heart, in mV."""
    is_af, mean_s = random.random() < AF_SHARE, np.exp(random.uniform(np.log(0.35), np.log(1.3)))
    count = int(2 * length / rate_hz / mean_s) + 4
    spread = random.uniform(0.08, 0.32) if is_af else random.uniform(0.01, 0.06)
    intervals_s = np.maximum(mean_s * random.lognormal(0, spread, count), 0.25)
    is_ectopic = random.random(count) < 0.4 * random.random() ** 4
    intervals_s[is_ectopic] *= random.uniform(0.6, 0.9)
    places = ((intervals_s.cumsum() - intervals_s[0]) * rate_hz).astype(int)
    signal = np.zeros(length)
    for kind in (False, True):
        own, pulses = places[(is_ectopic == kind) & (places < length)], np.zeros(length)
        pulses[own] = random.normal(1, 0.12 * random.random(), len(own))
        is_wide = random.random() < (0.8 if kind else 0.2)
        shape = _beat(rate_hz, mean_s, random, is_wide=is_wide, has_p=not (is_af or kind))
        signal += fftconvolve(pulses, shape)[int(BEFORE_S * rate_hz) :][:length]

    turns = 2 * np.pi * np.fft.rfftfreq(length, 1 / rate_hz)

    def noise(smooth_s: float) -> Doubles:
        smooth: Doubles = np.fft.irfft(
            np.fft.rfft(random.normal(size=length)) * np.exp(-0.5 * (smooth_s * turns) ** 2), length
        )
        return smooth / smooth.std()

    if is_af:  # fibrillatory waves
        phase = 2 * np.pi * np.cumsum(random.uniform(4, 9) + noise(0.1)) / rate_hz
        signal += 0.1 * random.random() ** 2 * (1 + 0.4 * noise(0.2)) * np.sin(phase)
    for smooth_s, size in ((0.003, 0.04), (0.02, 0.04), (0.3, 0.3)):
        signal += size * random.random() ** 2 * noise(smooth_s)
    return signal.astype(np.float32)


def _beat(
    rate_hz: float, interval_s: float, random: np.random.Generator, *, is_wide: bool, has_p: bool
) -> Doubles:
    time_s = np.arange(-BEFORE_S, AFTER_S, 1 / rate_hz)

    def wave(at_s: float, width_s: float, height: float) -> Doubles:
        bell: Doubles = height * np.exp(-0.5 * ((time_s - at_s) / width_s) ** 2)
        return bell

    width_s = random.uniform(0.016, 0.032) if is_wide else random.uniform(0.007, 0.015)
    beat = wave(0, width_s, 1)
    for place, most in ((-2, 0.4), (2, 1.2), (3.5, 0.3)):  # Q, S and a second R
        height = most * random.random() ** 2 * (-1 if place < 3 else 1)
        beat += wave(place * width_s * random.uniform(0.8, 1.3), width_s * 1.1, height)
    t_s = random.uniform(0.22, 0.36) * np.sqrt(interval_s)
    beat += wave(0.5 * t_s, 0.25 * t_s, random.normal(0, 0.08))
    beat += wave(t_s, random.uniform(0.03, 0.07), random.normal(0.05, 0.22 + 0.15 * is_wide))
    beat += wave(-random.uniform(0.12, 0.22), 0.025, has_p * random.normal(0.1, 0.05))
    shape: Doubles = beat * random.choice((-1, 1)) * random.uniform(0.5, 1.5)
    return shape
