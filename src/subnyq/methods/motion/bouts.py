"""Draws runs of motion windows for training, worn and paced as other people might."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from subnyq.arrays import Doubles, Floats, Indices
from subnyq.columns import runs
from subnyq.evaluation.cases import NO_LABEL
from subnyq.io.modalities import ACCELERATION, ROTATION
from subnyq.io.spans import UNKNOWN
from subnyq.jit import compiled
from subnyq.methods.motion.outliers import DRAWS, Outliers
from subnyq.methods.motion.sensor import Burst
from subnyq.methods.motion.settings import MotionSettings
from subnyq.pipeline.measurements import to_counts
from subnyq.training.job import Job
from subnyq.training.tracks import Track, find_segments

PACE = 1.12
VIGOUR = 0.1
CROWN_TURNED = 0.15  # the share of watches that are worn the other way round


class Bouts(NamedTuple):
    """Where and how to read each window, (runs * windows, ...), and its label."""

    starts: Doubles
    speeds: Doubles
    mixes: Floats  # (..., channels, channels): rotations and changes of sign
    gains: Floats
    others: Doubles  # where another activity starts
    shares: Floats  # (..., 2): how much of the posture, and of the movement, is the other's
    labels: Indices


class BoutDrawer:
    """Some runs follow a recording as it is, with its real changes of activity. The others are
    spliced from one subject's activities in random order, so that no order can be relied on.
    """

    def __init__(self, job: Job, settings: MotionSettings) -> None:
        self._settings, self._random, self._signal = settings, job.random, job.recipe.signal
        self.samples, self._width = job.samples, job.samples.shape[1]
        self._span = int(self._signal.window * PACE) + 1
        stretches = np.concatenate([_stretches(track, job) for track in job.tracks])
        self._edges, _, self._labels = stretches.T
        subjects = np.unique([track.subject for track in job.tracks], return_inverse=True)[1]
        offsets = [track.offset for track in job.tracks]
        subjects = subjects[np.searchsorted(offsets, self._edges, side="right") - 1]
        lengths = np.diff(self._edges, append=len(self.samples))
        kept = np.flatnonzero((lengths >= self._signal.window) & (stretches[:, 1] > 0))
        kept = kept[np.argsort(subjects[kept], kind="stable")]
        self._starts, self._lengths = self._edges[kept], lengths[kept]
        self._room = np.maximum(self._lengths - self._span, 1)
        self._weigh(subjects[kept], self._labels[kept])
        self._outliers = None
        if settings.unknown:
            self._unknown = job.pipeline.classes.index(UNKNOWN)
            spans = zip(self._starts, self._lengths, strict=True)
            parts = [self.samples[start : start + length] for start, length in spans]
            self._outliers = Outliers(self._signal, parts, self._labels[kept])

    def _weigh(self, subjects: Indices, labels: np.ndarray) -> None:
        """Give a subject's label a chance that grows with the root of that label's usual time."""
        _, group = np.unique(np.column_stack([subjects, labels]), axis=0, return_inverse=True)
        commonness = np.sqrt(np.bincount(labels + 1, self._room))[labels + 1]
        self._chances = np.cumsum(commonness * self._room / np.bincount(group, self._room)[group])
        self._subject_edges = np.r_[0, self._chances[runs(subjects)[1] - 1]]

    def draw(self, count: int, length: int) -> Bouts:
        random, window, step = self._random, self._signal.window, np.arange(length)
        spliced = random.random((count, 1)) < self._settings.splice
        changes = spliced & (random.random((count, length)) < self._settings.change)
        began = np.maximum.accumulate(changes * step, axis=1)

        def held(values: np.ndarray) -> np.ndarray:
            """Keep each draw until the next change."""
            kept: np.ndarray = values[np.arange(count)[:, None], began]
            return kept

        subject = random.integers(len(self._subject_edges) - 1, size=(count, 1))
        low, high = self._subject_edges[subject], self._subject_edges[subject + 1]
        stretch, crossed = (
            np.searchsorted(self._chances, held(random.uniform(low, high, began.shape)))
            for _ in range(2)
        )
        speeds = held(PACE ** random.uniform(-1, 1, began.shape))
        speeds = np.minimum(speeds, self._lengths[stretch] / window)
        places, since = held(random.random(began.shape)), (step - began) * window * speeds

        def starts_in(stretch: Indices, wraps: np.ndarray | bool) -> Doubles:
            offsets = places * self._room[stretch] + since
            starts = self._starts[stretch] + np.where(wraps, offsets % self._room[stretch], offsets)
            flat: Doubles = (starts % (len(self.samples) - self._span)).ravel()
            return flat

        starts = starts_in(stretch, spliced)
        first, last = starts.astype(int), (starts + speeds.ravel() * (window - 1)).astype(int)
        own, other = np.searchsorted(self._edges, [first, last], side="right") - 1
        tilt = self._settings.tilt
        turns = random.normal(0, tilt, (count, 1, 3)) + held(
            random.normal(0, self._settings.slip * tilt, (count, length, 3))
        )
        gains = held(np.exp(random.normal(0, VIGOUR, began.shape))).ravel()
        labels = np.where(own == other, self._labels[own], NO_LABEL).astype(np.int64)
        shares, turns = np.zeros((len(labels), 2), np.float32), turns.reshape(-1, 3)
        if self._outliers:
            draws = held(random.random((count, length, DRAWS))).reshape(-1, DRAWS)
            # A run that follows a recording may have left its stretch, and is then left alone.
            draws[self._edges[own] != self._starts[stretch.ravel()], 0] = 1
            odd = self._outliers.make(stretch.ravel(), crossed.ravel(), draws, turns, gains, shares)
            labels[odd] = self._unknown
        mixes, others = self._mixes(turns, count), starts_in(crossed, True)
        return Bouts(
            starts, speeds.ravel(), mixes, gains.astype(np.float32), others, shares, labels
        )

    def _mixes(self, turns: Doubles, runs: int) -> Floats:
        rotations = Rotation.from_rotvec(turns).as_matrix()
        signs: Indices = np.ones((runs, 3, 1), np.int64)
        if self._settings.any_way_up:
            signs = self._random.choice((-1, 1), signs.shape)
        elif self._settings.either_wrist:
            # The other arm is a mirror image along x, which runs from the elbow to the hand.
            flipped = self._random.random(signs.shape) < np.c_[[0.5, CROWN_TURNED, 0]]
            signs = np.where(flipped, -1, 1)
        signs = signs.repeat(len(turns) // runs, axis=0)
        mixes = np.tile(np.eye(self._width, dtype=np.float32), (len(turns), 1, 1))
        # Half turns give four patterns of signs. Reversing gravity, as iOS does against Android,
        # gives the other four, and leaves the gyroscope as it was.
        for modality, sign in (
            (ACCELERATION, signs),
            (ROTATION, signs * signs.prod(axis=1, keepdims=True)),
        ):
            if (first := self._signal.triple(modality)) >= 0:
                mixes[:, first : first + 3, first : first + 3] = sign * rotations
        return mixes

    def read(
        self, bouts: Bouts, bursts: Sequence[Burst], levels: Indices
    ) -> Iterator[tuple[Indices, Indices, Burst]]:
        """Yield each level's windows, their counts (windows, channels, burst), and its burst."""
        window = self._signal.window
        for level in np.unique(levels):
            rows, burst = np.flatnonzero(levels == level), bursts[level]
            times = np.arange(window)[burst.times(window)]
            kept = _read(self.samples, times, rows, *bouts[:-1])
            yield rows, to_counts(kept, self._signal), burst


def _stretches(track: Track, job: Job) -> Indices:
    """Cut a track where its label or validity changes: rows of (start, valid, label)."""
    labels = np.full(len(track.samples), NO_LABEL, np.int16)
    signal = job.recipe.signal
    for _, start, stop, label in find_segments([track], signal.rate_hz, signal.window):
        labels[start:stop] = label
    valid = np.asarray(np.isfinite(track.samples).all(axis=1))
    labels[~valid] = NO_LABEL
    starts = runs(labels, valid)[0]
    return np.column_stack([track.offset + starts, valid[starts], labels[starts]]).astype(int)


@compiled
def _read(
    samples: Floats,
    times: Indices,
    rows: Indices,
    starts: Doubles,
    speeds: Doubles,
    mixes: Floats,
    gains: Floats,
    others: Doubles,
    shares: Floats,
) -> Floats:
    channels = samples.shape[1]
    kept = np.zeros((len(rows), channels, len(times)), np.float32)
    own, other = np.zeros((2, channels, len(times)), np.float32)
    for index, row in enumerate(rows):
        _gather(samples, starts[row], speeds[row], times, own)
        posture_share, movement_share = shares[row]
        if posture_share or movement_share:
            _gather(samples, others[row], speeds[row], times, other)
        for source in range(channels):
            mean, other_mean = own[source].mean(), other[source].mean()
            posture = mean + posture_share * (other_mean - mean)
            for step in range(len(times)):
                movement = own[source, step] - mean
                movement += movement_share * (other[source, step] - other_mean - movement)
                value = posture + gains[row] * movement
                for channel in range(channels):
                    kept[index, channel, step] += mixes[row, channel, source] * value
    return kept


@compiled
def _gather(samples: Floats, start: float, speed: float, times: Indices, burst: Floats) -> None:
    for step, time in enumerate(times):
        at = int(start + speed * time)
        for channel in range(len(burst)):
            value = samples[at, channel]
            burst[channel, step] = value if np.isfinite(value) else 0
