"""Reads a signal along a bent time axis."""

import numpy as np

from subnyq.arrays import Doubles, Floats
from subnyq.jit import compiled


@compiled
def warp(samples: Floats, times: Doubles, places: Doubles, out: Floats) -> None:
    """Fill `out`, reading `samples` at `places` at `times`, and along straight lines between.

    Both are in samples. Where there is nothing to read, `out` is NaN.
    """
    out[:] = np.nan
    for knot in range(len(times) - 1):
        speed = (places[knot + 1] - places[knot]) / (times[knot + 1] - times[knot])
        first, stop = int(np.ceil(times[knot])), int(np.ceil(times[knot + 1]))
        for index in range(max(first, 0), min(stop, len(out))):
            place = places[knot] + (index - times[knot]) * speed
            if 1 <= place < len(samples) - 2:
                at = np.uint64(place)
                t = np.float32(place - at)
                one = np.uint64(1)
                a, b, c, d = (
                    samples[at - one],
                    samples[at],
                    samples[at + one],
                    samples[at + one + one],
                )
                # Catmull-Rom: a straight line would blunt the peaks.
                cubic = np.float32(3) * (b - c) + d - a
                square = a - b + c - b - cubic
                out[index] = b + np.float32(0.5) * t * (c - a + t * (square + t * cubic))


def stretch(samples: Floats, start: float, speed: float, out: Floats) -> None:
    """Fill `out` from `start` on, played at `speed`."""
    times = np.array([0.0, len(out)])
    warp(samples, times, start + speed * times, out)
