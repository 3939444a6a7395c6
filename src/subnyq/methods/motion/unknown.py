"""When to say `unknown`: for movement unlike any label, and for a device that isn't worn.

The network's last logit is its guess at the first. The second is a rule, since the drift that
tells a still body from a table is finer than the network's inputs. The arithmetic is the C's.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from subnyq.arrays import Floats, Indices
from subnyq.io.modalities import ACCELERATION
from subnyq.jit import compiled
from subnyq.methods.motion.features import NODE
from subnyq.pipeline.stages import Signal, Weights

FINE = 2**NODE.mean
"""Logits and mean counts are kept in these parts of one."""

SEEN, EVIDENCE, WORN, QUIET, POSTURE, STATE = 0, 1, 2, 3, 4, 7
"""Places in the state, and its size. Zeros are the state at the start."""

SPAN = 8  # windows over which the evidence for `unknown`, and the posture, are averaged
MOST_AGAINST, MOST_FOR = 3, 6  # logits that one window can add to it
STEEPNESS = 4  # of the last logit against that evidence

# The evidence that a device is worn is a CUSUM of its mean's squared drift, less USUAL_DRIFT. In
# these units noise alone drifts by about 4, so a device that is put down takes about 12 windows.
DRIFT_UNIT, USUAL_DRIFT, MOST_DRIFT = 4, 12, 60
LEAST_WORN, FIRST_WORN, MOST_WORN = -12, 4, 92
LARGEST_MEAN = 1 << 23  # the state is 32-bit floats


class Rejector(NamedTuple):
    """Replaces the last logit of each window, and updates its state, in place."""

    per_unit: int  # the logits' fine parts in one
    margin: int  # by which the last logit must lead
    first_axis: int  # of the accelerometer, or −1 if no device is taken to be at rest
    noise: int  # over three axes
    lowest: int
    highest: int
    is_whole: bool  # whether the logits are

    @classmethod
    def of(
        cls, signal: Signal, weights: Weights, lowest: int, highest: int, per_unit: float = 0
    ) -> Self | None:
        """`per_unit` is given for int8 logits. A model without `unknown` has no rejector."""
        if "unknown" not in weights:
            return None
        margin, noise_g = weights["unknown"].tolist()
        unit, noise = round(FINE * (per_unit or FINE)), noise_limit(signal, noise_g)
        first = signal.triple(ACCELERATION) if noise else -1
        return cls(unit, round(margin * unit), first, noise, lowest, highest, bool(per_unit))

    def __call__(self, counts: Indices, logits: Floats, states: Floats) -> None:
        _reject(counts, logits, states, *self)


def noise_limit(signal: Signal, noise_g: float) -> int:
    return min(round(3 * FINE * noise_g / signal.resolution), LARGEST_MEAN // 8)


@compiled
def _reject(
    counts: Indices,
    logits: Floats,
    states: Floats,
    unit: int,
    margin: int,
    first: int,
    noise: int,
    lowest: int,
    highest: int,
    is_whole: bool,
) -> None:
    fine = FINE if is_whole else unit
    for window, own in enumerate(logits):
        best, state = own[:-1].max(), states[window]
        excess = weigh(round((own[-1] - best) * fine) - margin, unit, state)
        own[-1] = best + STEEPNESS * excess / fine
        if is_whole:
            own[-1] = min(max(math.floor(own[-1]), lowest), highest)
        if first >= 0 and is_at_rest(counts[window, first : first + 3], noise, state):
            own[:-1], own[-1] = lowest, highest


@compiled
def weigh(excess: int, unit: int, state: Floats) -> int:
    """Return the lesser of this window's lead and the recent mean, so doubt comes first."""
    excess = min(max(excess, -MOST_AGAINST * unit), MOST_FOR * unit)
    seen, evidence = min(int(state[SEEN]) + 1, SPAN), int(state[EVIDENCE])
    evidence += int((excess - evidence) / seen)
    state[SEEN], state[EVIDENCE] = seen, evidence
    return min(excess, evidence)


@compiled
def is_at_rest(axes: Indices, limit: int, state: Floats) -> bool:
    """A worn device moves, or its mean drifts by more than its noise explains."""
    length = axes.shape[1]
    means = np.empty(3, np.int64)
    noise = shift = 0
    for axis in range(3):
        mean = int(axes[axis].sum() * FINE / length)
        for count in axes[axis]:
            noise += abs(count * FINE - mean)
        means[axis] = min(max(mean, -LARGEST_MEAN), LARGEST_MEAN)
        shift += abs(means[axis] - int(state[POSTURE + axis]))
    noise //= length - 1
    quiet = int(state[QUIET])  # windows in the mean posture
    if noise > limit or (quiet and shift > 3 * limit):
        worn, quiet = MOST_WORN, 0
    elif quiet:
        drift = DRIFT_UNIT * shift**2 * length * quiet // (max(noise, 3 * FINE) ** 2 * (quiet + 1))
        worn = int(state[WORN]) + min(drift, MOST_DRIFT) - USUAL_DRIFT
    else:
        worn = FIRST_WORN
    state[WORN], state[QUIET] = min(max(worn, LEAST_WORN), MOST_WORN), min(quiet + 1, SPAN)
    for axis in range(3):
        state[POSTURE + axis] += int((means[axis] - int(state[POSTURE + axis])) / int(state[QUIET]))
    return bool(state[WORN] <= 0)
