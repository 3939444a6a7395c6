"""Made-up heart rhythms: when each beat comes, and of what kind it is."""

from dataclasses import dataclass

import numpy as np

from subnyq.arrays import Doubles, Flags
from subnyq.columns import Columns

SHORTEST_INTERVAL_S = 0.29
CHANGE_SHARE = 0.35


@dataclass
class Beats(Columns):
    intervals_s: Doubles  # from the beat before
    p_gains: Doubles
    ventricular: Flags
    in_af: Flags


def draw_beats(duration_s: float, random: np.random.Generator) -> Beats:
    """Return one rhythm, or AF and another in turns. The beats last 4 s more than asked."""
    count = int((duration_s + 4) / SHORTEST_INTERVAL_S) + 2
    af = random.random() < 0.5
    rhythms = {af: (_fibrillating if af else _organised)(count, random)}
    if random.random() > CHANGE_SHARE:
        return rhythms[af]
    rhythms[not af] = (_organised if af else _fibrillating)(count, random)
    parts, left_s, length_s = [], duration_s + 4, random.uniform(1, duration_s)
    while left_s > 0:
        beats = rhythms[af][np.roll(np.arange(count), random.integers(count))]
        parts.append(beats[: np.searchsorted(np.cumsum(beats.intervals_s), length_s) + 1])
        left_s -= parts[-1].intervals_s.sum()
        af, length_s = not af, random.uniform(6, 40)
    return Beats.join(parts)


def _fibrillating(count: int, random: np.random.Generator) -> Beats:
    mean, spread = np.exp(random.uniform(np.log(0.4), np.log(1.5))), random.uniform(0.08, 0.33)
    shape = random.uniform(1.5, 20)
    scatter = (random.gamma(shape, size=count) - shape) / np.sqrt(shape)
    intervals = mean * (1 + spread * scatter)
    ventricular = random.random(count) < random.uniform(0.02, 0.25) * (random.random() < 0.45)
    intervals[ventricular] = min(0.85 * mean, random.uniform(0.4, 0.6))
    intervals[np.roll(ventricular, 1) & ~ventricular] *= random.uniform(1.1, 1.5)
    intervals = np.maximum(intervals, SHORTEST_INTERVAL_S)
    return Beats(intervals, np.zeros(count), ventricular, np.ones(count, bool))


def _organised(count: int, random: np.random.Generator) -> Beats:
    """Sinus rhythm, most often with the early beats and pauses that get mistaken for AF."""
    mean = np.exp(random.uniform(np.log(0.5), np.log(1.5)))
    breathing = np.sin(np.arange(count) * mean * random.uniform(0.6, 2) + random.uniform(0, 7))
    depth = 0.2 * random.random() ** 2
    intervals = mean * (1 + depth * breathing + (0.01 + depth / 6) * random.standard_normal(count))
    p_gains = np.full(count, random.uniform(0.7, 1.4))
    early = _early_beats(count, random) & (random.random() < 0.7)
    ventricular = early & (random.random() < 0.4)
    coupling = random.uniform(0.5, 0.8) + random.uniform(0, 0.04) * random.standard_normal(count)
    intervals[early] = min(mean, 1.1) * coupling[early]
    # The sinus node keeps its time through a ventricular beat, and is reset by an atrial one.
    pause = 2 - coupling.mean() if ventricular.any() else random.uniform(1, 1.35)
    intervals[np.roll(early, 1) & ~early] *= pause
    p_gains[early] = 0 if ventricular.any() else random.choice((-1, 1)) * random.uniform(0.5, 1.3)
    if random.random() < 0.2:
        pauses = random.random(count) < random.uniform(0.03, 0.25)
        intervals[pauses] = np.minimum(mean * random.uniform(1.6, 2.6, pauses.sum()), 3.5)
    intervals = np.maximum(intervals, SHORTEST_INTERVAL_S)
    return Beats(intervals, p_gains, ventricular, np.zeros(count, bool))


def _early_beats(count: int, random: np.random.Generator) -> Flags:
    pattern = random.random()
    if pattern < 0.55:  # scattered
        return random.random(count) < random.uniform(0.04, 0.25)
    if pattern < 0.85:  # bigeminy to quadrigeminy, with lapses
        return np.cumsum(random.random(count) < 0.93) % random.integers(2, 5) < 1
    return np.cumsum(random.random(count) < random.uniform(0.1, 0.3)) % 2 < 1  # runs
