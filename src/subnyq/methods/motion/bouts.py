"""Draws runs of motion windows for training, worn and paced as other people might."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from subnyq.arrays import Doubles, Floats, Indices
from subnyq.columns import runs
from subnyq.evaluation.cases import NO_LABEL
from subnyq.io.modalities import ACCELERATION, ROTATION
from subnyq.jit import compiled
from subnyq.methods.motion.sensor import Burst
from subnyq.methods.motion.settings import MotionSettings
from subnyq.pipeline.measurements import to_counts
from subnyq.training.job import Job
from subnyq.training.tracks import Track, find_segments

CHANGE_CHANCE = 0.25  # for each window of a spliced run
PACE = 1.12
VIGOUR = 0.1
SLIP = 0.2  # of the tilt, between one activity and the next


class Bouts(NamedTuple):
    """Where and how to read each window, (runs * windows, ...), and its label."""

    starts: Doubles
    speeds: Doubles
    mixes: Floats  # (..., channels, channels): rotations and changes of sign
    gains: Floats
    labels: Indices


class BoutDrawer:
    """Some runs follow a recording as it is, with its real changes of activity. The others are
    spliced from one subject's activities in random order, so that no order can be relied on.
    """

    def __init__(self, job: Job, settings: MotionSettings) -> None:
        self._settings, self._random, self._signal = settings, job.random, job.recipe.signal
        self.samples = job.samples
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

    def _weigh(self, subjects: Indices, labels: np.ndarray) -> None:
        """Give each subject, and each of a subject's labels, an equal chance."""
        _, group = np.unique(np.column_stack([subjects, labels]), axis=0, return_inverse=True)
        self._chances = np.cumsum(self._room / np.bincount(group, self._room)[group])
        self._subject_edges = np.r_[0, self._chances[runs(subjects)[1] - 1]]

    def draw(self, count: int, length: int) -> Bouts:
        random, window, step = self._random, self._signal.window, np.arange(length)
        spliced = random.random((count, 1)) < self._settings.splice
        changes = spliced & (random.random((count, length)) < CHANGE_CHANCE)
        began = np.maximum.accumulate(changes * step, axis=1)

        def held(values: np.ndarray) -> np.ndarray:
            """Keep each draw until the next change."""
            kept: np.ndarray = values[np.arange(count)[:, None], began]
            return kept

        subject = random.integers(len(self._subject_edges) - 1, size=(count, 1))
        low, high = self._subject_edges[subject], self._subject_edges[subject + 1]
        stretch = np.searchsorted(self._chances, held(random.uniform(low, high, began.shape)))
        speeds = held(PACE ** random.uniform(-1, 1, began.shape))
        speeds = np.minimum(speeds, self._lengths[stretch] / window)
        room = self._room[stretch]
        offsets = held(random.random(began.shape)) * room + (step - began) * window * speeds
        starts = self._starts[stretch] + np.where(spliced, offsets % room, offsets)
        starts = (starts % (len(self.samples) - self._span)).ravel()
        first, last = starts.astype(int), (starts + speeds.ravel() * (window - 1)).astype(int)
        own, other = np.searchsorted(self._edges, [first, last], side="right") - 1
        tilt = self._settings.tilt
        turns = random.normal(0, tilt, (count, 1, 3)) + held(
            random.normal(0, SLIP * tilt, (count, length, 3))
        )
        gains = held(np.exp(random.normal(0, VIGOUR, began.shape))).astype(np.float32)
        labels = np.where(own == other, self._labels[own], NO_LABEL).astype(np.int64)
        return Bouts(starts, speeds.ravel(), self._mixes(turns), gains.ravel(), labels)

    def _mixes(self, turns: Doubles) -> Floats:
        count, length, _ = turns.shape
        rotations = Rotation.from_rotvec(turns.reshape(-1, 3)).as_matrix()
        signs = np.ones((count * length, 3, 1))
        if self._settings.any_way_up:
            signs = self._random.choice((-1, 1), (count, 3, 1)).repeat(length, axis=0)
        mixes = np.tile(np.eye(self.samples.shape[1], dtype=np.float32), (count * length, 1, 1))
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
            kept = _read(self.samples, times, rows, *bouts[:4])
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
) -> Floats:
    channels = samples.shape[1]
    kept = np.zeros((len(rows), channels, len(times)), np.float32)
    for index, row in enumerate(rows):
        for step, time in enumerate(times):
            sample = samples[int(starts[row] + speeds[row] * time)]
            for channel in range(channels if np.isfinite(sample.sum()) else 0):
                for source in range(channels):
                    kept[index, channel, step] += mixes[row, channel, source] * sample[source]
        for channel in range(channels):
            mean = kept[index, channel].mean()
            for step in range(len(times)):
                kept[index, channel, step] = mean + gains[row] * (kept[index, channel, step] - mean)
    return kept
