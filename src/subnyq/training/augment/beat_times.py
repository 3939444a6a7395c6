"""Heart rhythms to replay beats to, made up or recorded: when each beat comes, and its kind."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from subnyq.arrays import Doubles, Flags, Indices
from subnyq.columns import Columns
from subnyq.evaluation.cases import NO_LABEL
from subnyq.training.beats import ATRIAL, BLOCKED, NORMAL, VENTRICULAR, BeatTimes

SHORTEST_INTERVAL_S = 0.26
SPARE_S = 4
"""A rhythm lasts so much longer than was asked."""

CHANGE_SHARE = 0.35
RECORDED_SHARE = 0.6
EVENT_SHARE = 0.3

IRREGULAR = 0.07
"""The mean change from one interval to the next, over its length, that can pass for AF."""

ANCHOR_SHARES = 0.35, 0.5, 0.15
"""Of recorded AF, of its look-alikes, and of its onsets and ends."""


@dataclass
class Rhythm(Columns):
    intervals_s: Doubles  # from the beat before
    p_gains: Doubles
    kinds: Indices
    in_af: Flags


class Rhythms:
    def __init__(self, recorded: Sequence[BeatTimes], af: int, random: np.random.Generator) -> None:
        self._recorded, self._af, self._random = recorded, af, random
        anchors = [own for each in recorded for own in _anchors(each, af)]
        weights = np.sqrt(np.minimum([len(own) for own in anchors], 3000)).reshape(-1, 3)
        weights *= ANCHOR_SHARES / np.maximum(weights.sum(axis=0), 1)
        self._anchors, self._chances = anchors, np.cumsum(weights)

    def draw(self, duration_s: float) -> Rhythm:
        random, length_s = self._random, duration_s + SPARE_S
        is_recorded = self._chances.any() and random.random() < RECORDED_SHARE
        rhythm = (is_recorded and self._draw_recorded(length_s)) or _made_up(length_s, random)
        if random.random() < EVENT_SHARE:
            rhythm = _with_event(rhythm, duration_s, random)
        rhythm.intervals_s = np.maximum(rhythm.intervals_s, SHORTEST_INTERVAL_S)
        return rhythm

    def _draw_recorded(self, length_s: float) -> Rhythm | None:
        """Return None for a stretch that is cut short, or that is not all labelled."""
        random = self._random
        pick = int(np.searchsorted(self._chances, random.random() * self._chances[-1], "right"))
        (beats, labels), pace = self._recorded[pick // 3], 1.15 ** random.uniform(-1, 1)
        start_s = beats.times_s[random.choice(self._anchors[pick])]
        start_s -= length_s * random.uniform(0.15, 0.7)
        first = int(np.searchsorted(beats.times_s, start_s))
        stop = int(np.searchsorted(beats.times_s, beats.times_s[first] + (length_s + 4) / pace)) + 1
        own, intervals = slice(first + 1, stop), np.diff(beats.times_s[first:stop]) * pace
        if stop > len(beats) or (labels[own] == NO_LABEL).any() or intervals.max() > 4:
            return None
        in_af, kinds = labels[own] == self._af, beats.kinds[own].copy()
        kinds[(kinds != VENTRICULAR) & (in_af | (kinds != ATRIAL))] = NORMAL
        return Rhythm(intervals, _p_gains(kinds, random) * ~in_af, kinds, in_af)


def _anchors(recorded: BeatTimes, af: int) -> tuple[Indices, Indices, Indices]:
    """Return the beats in AF, those in its look-alikes, and those at its edges."""
    labels, intervals = recorded.labels[2:], np.diff(recorded.beats.times_s)
    changes = np.minimum(np.abs(np.diff(intervals)) / np.maximum(intervals[1:], 0.2), 0.5)
    is_irregular = uniform_filter1d(changes, 21) > IRREGULAR
    return (
        np.flatnonzero(labels == af),
        np.flatnonzero((labels == 1 - af) & is_irregular),
        np.flatnonzero((labels[:-1] + labels[1:] == 1) & (labels[1:] != NO_LABEL)),
    )


def _made_up(length_s: float, random: np.random.Generator) -> Rhythm:
    """Return one rhythm, or AF and another in turns."""
    count = int(length_s / SHORTEST_INTERVAL_S) + 2
    af = random.random() < 0.45
    rhythms = {af: (_fibrillating if af else _organised)(count, random)}
    if random.random() > CHANGE_SHARE:
        return rhythms[af]
    rhythms[not af] = (_organised if af else _fibrillating)(count, random)
    parts, left_s, part_s = [], length_s + SPARE_S, random.uniform(1, length_s - SPARE_S)
    while left_s > 0:
        beats = rhythms[af][np.roll(np.arange(count), random.integers(count))]
        parts.append(beats[: np.searchsorted(np.cumsum(beats.intervals_s), part_s) + 1])
        left_s -= parts[-1].intervals_s.sum()
        af, part_s = not af, random.uniform(6, 40)
    return Rhythm.join(parts)


def _fibrillating(count: int, random: np.random.Generator) -> Rhythm:
    mean, spread = np.exp(random.uniform(np.log(0.36), np.log(1.5))), random.uniform(0.08, 0.33)
    shape = random.uniform(1.5, 20)
    scatter = (random.gamma(shape, size=count) - shape) / np.sqrt(shape)
    intervals = mean * (1 + spread * scatter)
    ventricular = random.random(count) < random.uniform(0.02, 0.25) * (random.random() < 0.45)
    intervals[ventricular] = min(0.85 * mean, random.uniform(0.4, 0.6))
    intervals[np.roll(ventricular, 1) & ~ventricular] *= random.uniform(1.1, 1.5)
    return Rhythm(intervals, np.zeros(count), ventricular * VENTRICULAR, np.ones(count, bool))


def _organised(count: int, random: np.random.Generator) -> Rhythm:
    """Sinus rhythm, most often with the early beats and pauses that get mistaken for AF."""
    mean = np.exp(random.uniform(np.log(0.45), np.log(2)))
    breathing = np.sin(np.arange(count) * mean * random.uniform(0.6, 2) + random.uniform(0, 7))
    depth = 0.22 * random.random() ** 2
    wander = (0.01 + depth * random.uniform(0.1, 0.6)) * random.standard_normal(count)
    intervals = mean * (1 + depth * breathing + wander)
    early = _early_beats(count, random) & (random.random() < 0.7)
    kinds = early * (VENTRICULAR if random.random() < 0.35 else ATRIAL)
    coupling = random.uniform(0.5, 0.8) + random.uniform(0, 0.07) * random.standard_normal(count)
    intervals[early] = min(mean, 1.1) * coupling[early]
    # The sinus node keeps its time through a ventricular beat, and is reset by an atrial one.
    pause = 2 - coupling.mean() if VENTRICULAR in kinds else random.uniform(1, 1.35)
    intervals[np.roll(early, 1) & ~early] *= pause
    p_gains, dropped = _p_gains(kinds, random), random.random(count) < random.uniform(0.03, 0.25)
    if random.random() < 0.2:
        intervals[dropped] = np.minimum(mean * random.uniform(1.6, 2.6, dropped.sum()), 3.5)
    elif random.random() < 0.1:
        kinds[dropped & ~early] = BLOCKED
    return Rhythm(intervals, p_gains, kinds, np.zeros(count, bool))


def _early_beats(count: int, random: np.random.Generator) -> Flags:
    pattern = random.random()
    if pattern < 0.55:  # scattered
        return random.random(count) < random.uniform(0.04, 0.3)
    if pattern < 0.85:  # bigeminy to quadrigeminy, with lapses
        return np.cumsum(random.random(count) < 0.93) % random.integers(2, 5) < 1
    return np.cumsum(random.random(count) < random.uniform(0.1, 0.3)) % 2 < 1  # runs


def _p_gains(kinds: Indices, random: np.random.Generator) -> Doubles:
    """An early atrial beat has a P wave of its own, and a ventricular one none."""
    early = random.choice((-1, 1)) * random.uniform(0.4, 1.3)
    gains = np.where(kinds == ATRIAL, early, random.uniform(0.7, 1.4))
    return np.where(kinds == VENTRICULAR, 0.0, gains)


def _with_event(rhythm: Rhythm, duration_s: float, random: np.random.Generator) -> Rhythm:
    """Break in with a ventricular run, a regular run of the usual shape, or a standstill."""
    at = int(np.searchsorted(np.cumsum(rhythm.intervals_s), duration_s * 0.9 * random.random()))
    event, is_af = random.random(), bool(rhythm.in_af[at])
    count = int(np.exp(random.uniform(np.log(3), np.log(50))))
    if event < 0.42:
        kind, interval_s, p_gain, is_af = VENTRICULAR, random.uniform(0.26, 0.62), 0.0, False
    elif event < 0.65:  # supraventricular tachycardia, or an escape from the junction
        interval_s = random.uniform(0.28, 0.5) if random.random() < 0.8 else random.uniform(1, 2)
        kind, p_gain, is_af, count = NORMAL, random.uniform(-0.7, 1), False, count + 4
    else:  # with or without P waves
        kind, interval_s, count = BLOCKED, random.uniform(0.6, 1.1), 2 + count // 2
        p_gain = random.uniform(0.7, 1.5) * (not is_af and random.random() < 0.75)
    intervals = interval_s * (1 + random.uniform(0, 0.035) * random.standard_normal(count))
    run = Rhythm(intervals, np.full(count, p_gain), np.full(count, kind), np.full(count, is_af))
    after = rhythm[at:]
    after.intervals_s = np.r_[after.intervals_s[0] + 0.4 * random.random(), after.intervals_s[1:]]
    return Rhythm.join([rhythm[:at], run, after])
