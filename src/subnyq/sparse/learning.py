"""What the learners share: mini-batches, fresh atoms and the optimiser."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from subnyq.arrays import Floats, Indices
from subnyq.kernels.matrices import Reals
from subnyq.sparse.checks import as_count

Progress = Callable[[int, int], object]


def batches(
    signals: Floats,
    n_batches: int,
    batch_size: int,
    max_shift: int,
    random: np.random.RandomState,
    progress: Progress | None,
) -> Iterator[tuple[Indices, Floats]]:
    """Yield random row numbers and those rows, each shifted by up to `max_shift` either way."""
    n_batches = as_count(n_batches, "n_batches")
    batch_size = min(as_count(batch_size, "batch_size"), len(signals))
    take = shifter(signals, max_shift, random)
    for done in range(1, n_batches + 1):
        rows = random.randint(len(signals), size=batch_size)
        yield rows, take(rows)
        if progress:
            progress(done, n_batches)


def shifter(
    signals: Floats, max_shift: int, random: np.random.RandomState
) -> Callable[[Indices], Floats]:
    """Return what takes rows by their numbers, and shifts each at random.

    A shift holds the edge value, since rolling would teach the atoms that a row's ends meet.
    The row keeps its mean and norm, so one that was centred and scaled stays so.
    """
    max_shift = min(as_count(max_shift, "max_shift", least=0), signals.shape[1] // 2)
    if not max_shift:
        return signals.__getitem__
    extended = np.pad(signals, [(0, 0), (max_shift, max_shift)], "edge")
    shifted = sliding_window_view(extended, signals.shape[1], axis=1)
    means = signals.mean(axis=1, keepdims=True)
    spreads = row_norms(signals - means)

    def take(rows: Indices) -> Floats:
        batch = shifted[rows, random.randint(2 * max_shift + 1, size=len(rows))]
        batch -= batch.mean(axis=1, keepdims=True)
        moved: Floats = unit_rows(batch) * spreads[rows] + means[rows]
        return moved

    return take


def row_norms(matrix: Reals) -> Any:
    """The norm of each row, as a column."""
    return np.sqrt(np.vecdot(matrix, matrix))[..., None]


def unit_rows(matrix: Floats) -> Floats:
    """Scale each row to norm 1. Rows of zeros stay so."""
    norms = row_norms(matrix)
    scaled: Floats = matrix / (norms + (norms == 0))
    return scaled


def draw_atoms(signals: Floats, count: int, random: np.random.RandomState) -> Floats:
    """Draw `count` unit atoms from the rows of `signals`."""
    chosen = signals[random.choice(len(signals), count, replace=count > len(signals))]
    # A little noise parts copies of one signal and gives a flat one a direction.
    noise = unit_rows(random.standard_normal(chosen.shape).astype(np.float32))
    return unit_rows(unit_rows(chosen) + np.float32(1e-3) * noise)


class Adam:
    """Adam on one array, in place, at a rate that falls linearly to zero over `n_steps`.

    It keeps one scale a row, not one an entry: a step is then a blend of signals, and atoms stay
    as smooth as those. A row moves by up to about `rate` a step.
    """

    def __init__(self, values: Floats, rate: float, n_steps: int) -> None:
        self._values, self._rate, self._n_steps = values, rate, n_steps
        self._mean, self._power = np.zeros_like(values), np.zeros_like(row_norms(values))
        self._taken = 0

    def descend(self, gradient: Reals) -> None:
        rate = self._rate * (1 - self._taken / self._n_steps)
        self._taken += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._power += 0.01 * (row_norms(gradient) ** 2 - self._power)
        scale = np.sqrt(self._power / (1 - 0.99**self._taken)) * (1 - 0.9**self._taken)
        self._values -= rate / (scale + 1e-12) * self._mean
