"""Refuses a recording whose size shows that its unit is wrong."""

import numpy as np

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.stages.settings import Signal

GRAVITY_G = (0.5, 3.0)
MOST_A_BLOCK = 64


class Plausibility:
    """Judges by the median over the whole recording, so a bad stretch is no cause to refuse."""

    def __init__(self, signal: Signal) -> None:
        self._signal = signal
        self._weighs = signal.gravity and signal.triple("acc") >= 0
        self._sizes: list[Floats] = []

    def watch(self, block: Floats) -> None:
        signal = self._signal
        length = min(2 * signal.window, len(block))
        if not (signal.swing or self._weighs) or length < signal.window:
            return
        pieces = block[: len(block) // length * length].reshape(-1, length, block.shape[1])
        pieces = pieces[:: -(-len(pieces) // MOST_A_BLOCK)]
        alive = np.ptp(pieces, axis=1).max(axis=1)
        sizes = alive
        if self._weighs:
            first = signal.triple("acc")
            sizes = np.linalg.norm(pieces[..., first : first + 3].mean(axis=1), axis=1)
        self._sizes.append(sizes[alive > 0])

    def check(self) -> None:
        sizes = np.concatenate([*self._sizes, np.empty(0, np.float32)])
        if not len(sizes):
            return
        size = float(np.median(sizes))
        if self._weighs:
            _check_gravity(size)
        elif self._signal.swing:
            _check_swing(size, *self._signal.swing, next(iter(self._signal.channels.values())))


def _check_gravity(size: float) -> None:
    if size > GRAVITY_G[1]:
        unit = "m/s^2" if size < 30 else "mg"
        cause = f"the values are likely in {unit}; pass --unit {unit}, with the gyroscope's unit"
        cause += " after a comma if there is one"
    elif 0.09 < size < 0.115:
        cause = "the values are likely in g but were read as m/s^2; pass --unit g"
    elif size < GRAVITY_G[0]:
        cause = "gravity was likely removed; export the total acceleration, with gravity"
    else:
        return
    raise SubnyqError(f"the steady acceleration is {size:.3g} g, where gravity gives 1 g.\n{cause}")


def _check_swing(size: float, least: float, most: float, unit: str) -> None:
    if not least <= size <= most:
        likely = {True: "uV", False: "V"}[size > most]
        hint = f"The values are likely in {likely}: pass --unit {likely}" if unit == "mV" else ""
        raise SubnyqError(
            f"the signal swings by {size:.3g} {unit}, and the model takes {least:g} to {most:g}.\n"
            + (hint or "Give the right unit with --unit")
        )
