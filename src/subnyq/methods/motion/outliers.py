"""Makes examples of `unknown` from the known activities (outlier exposure: Hendrycks et al., 2019).

Crosses of two activities of one subject teach the most, as they lie closest to the real ones.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from scipy.special import ndtri

from subnyq.arrays import Doubles, Flags, Floats, Indices
from subnyq.io.modalities import ACCELERATION
from subnyq.pipeline.stages import Signal

DRAWS = 5
"""Uniform random numbers for each bout: its kind, a size, and an axis."""

LEAST_TURN, MOST_TURN = 0.5, 2.2  # radians between an outlier's posture and its activity's
LEAST_APART = 0.15  # radians between two postures that can be told apart
LEAST_GAIN, MOST_GAIN = 1.2, 10
TINY = 1e-9


class Kind(IntEnum):
    POSTURE = 0  # the other activity's
    VIGOUR = 1  # the other's
    BLEND = 2  # both movements at once
    HALFWAY = 3  # turned about halfway to the other's posture
    TURNED = 4
    SCALED = 5
    NONE = 6


SHARES = np.array([0.09, 0.06, 0.03, 0.04, 0.03, 0.02])
"""Of all bouts, before those that stay too like their own activity are taken back."""


class Outliers:
    def __init__(self, signal: Signal, stretches: Sequence[Floats], labels: np.ndarray) -> None:
        self._first, self._labels = signal.triple(ACCELERATION), labels
        described = (self._describe(each, signal.window) for each in stretches)
        self._downs, self._vigours = map(np.array, zip(*described, strict=True))

    def _describe(self, samples: Floats, window: int) -> tuple[Doubles, float]:
        """Return a stretch's direction of gravity, if any, and its usual spread in a window."""
        windows = samples[: len(samples) // window * window].reshape(-1, window, samples.shape[1])
        some, down = windows[:: -(-len(windows) // 64)], np.ones(3)
        if self._first >= 0:
            some = some[..., self._first : self._first + 3]
            down = some.mean(axis=(0, 1), dtype=float)
        return _unit(down), float(some.std(axis=1).mean()) + TINY

    def make(
        self,
        own: Indices,
        other: Indices,
        draws: Doubles,
        turns: Doubles,
        gains: Doubles,
        shares: Floats,
    ) -> Flags:
        """Change some windows' turns, gains and shares in place, and say which.

        `own` and `other` are each window's stretch, and the one that it may be crossed with.
        """
        kinds, sizes = np.searchsorted(SHARES.cumsum(), draws[:, 0]), draws[:, 1]
        axes, downs, differs = (
            ndtri(draws[:, 2:].clip(TINY)),
            self._downs[own],
            self._labels[own] != self._labels[other],
        )
        ratios = (self._vigours[other] / self._vigours[own]).clip(1 / MOST_GAIN, MOST_GAIN)
        apart = np.arccos((downs * self._downs[other]).sum(axis=1).clip(-1, 1))
        is_distinct = {
            Kind.POSTURE: differs & (apart > LEAST_APART),
            Kind.VIGOUR: differs & (np.abs(np.log(ratios)) > np.log(LEAST_GAIN)),
            Kind.BLEND: differs & (np.abs(np.log(ratios)) < np.log(MOST_GAIN / 2)),
            Kind.HALFWAY: differs & (apart > 2 * LEAST_TURN),
            Kind.TURNED: self._first >= 0,
            # Scaling a body at rest gives only a noisier sensor.
            Kind.SCALED: self._vigours[own] > self._vigours.max() / MOST_GAIN,
        }
        for kind, distinct in is_distinct.items():
            kinds[(kinds == kind) & np.logical_not(distinct)] = Kind.NONE
        shares[kinds == Kind.POSTURE, 0] = 1
        shares[kinds == Kind.BLEND, 1] = 0.5
        gains *= np.select(
            [kinds == Kind.BLEND, kinds == Kind.VIGOUR, kinds == Kind.SCALED],
            [2**0.5, ratios, (2.5 + 3.5 * sizes) ** np.sign(axes[:, 0])],
            1,
        )
        # A turn about gravity would leave a posture as it is, so both axes are square to it.
        for kind, towards, angles in (
            (Kind.HALFWAY, self._downs[other], apart * (0.35 + 0.3 * sizes)),
            (Kind.TURNED, axes, LEAST_TURN + (MOST_TURN - LEAST_TURN) * sizes),
        ):
            turns[kinds == kind] += (_unit(np.cross(downs, towards)) * angles[:, None])[
                kinds == kind
            ]
        odd: Flags = kinds != Kind.NONE
        return odd


def _unit(vectors: Doubles) -> Doubles:
    scaled: Doubles = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + TINY)
    return scaled
