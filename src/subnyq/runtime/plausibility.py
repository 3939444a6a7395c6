"""Refuses a recording whose size shows that its unit is wrong."""

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.runtime.feed import Feed
from subnyq.stages.settings import Signal

GRAVITY_G = (0.5, 3.0)
FASTEST_TURN = 40
"""In rad/s, past the 2,000 degrees a second that wearable gyroscopes can measure."""

MOST_A_BLOCK = 64
OPENING_WINDOWS = 16


class Plausibility:
    """Judges by the median over the whole recording, so a bad stretch is no cause to refuse."""

    def __init__(self, signal: Signal) -> None:
        self._signal = signal
        self._weighs = signal.gravity and signal.triple("acc") >= 0
        self._sizes: list[Floats] = []
        self._turns: list[Floats] = []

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
        if any(signal.gyroscopes):
            self._turns.append(np.abs(pieces[..., signal.gyroscopes]).max(axis=(1, 2)))
        self._sizes.append(sizes[(alive > 0) & (sizes > 0)])

    def check(self) -> None:
        sizes = np.concatenate([*self._sizes, np.empty(0, np.float32)])
        if not len(sizes):
            return
        size = float(np.median(sizes))
        if self._weighs:
            _check_gravity(size)
            if self._turns and np.mean(np.concatenate(self._turns) > FASTEST_TURN) > 0.05:
                raise SubnyqError(
                    f"the gyroscope often passes {FASTEST_TURN} rad/s.\n"
                    "Its values are likely in deg/s: pass --unit with deg/s as its second unit"
                )
        elif self._signal.swing:
            _check_swing(size, *self._signal.swing, next(iter(self._signal.channels.values())))


def _check_gravity(size: float) -> None:
    if size > GRAVITY_G[1] and not (7 < size < 15 or 700 < size < 1500):
        cause = "the values are likely raw counts; convert them to g"
    elif size > GRAVITY_G[1]:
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


class OpeningCheck:
    """Judges a live signal once, by its first windows. A caller who catches the error can go on."""

    def __init__(self, signal: Signal, feed: Feed) -> None:
        self._signal, self._feed = signal, feed
        self._wanted = max(round(OPENING_WINDOWS * signal.window_s * feed.rate_hz), signal.window)
        self._blocks: list[Floats] = []

    def __call__(self, samples: ArrayLike) -> None:
        if self._wanted > 0:
            self._blocks.append(self._feed.widen(self._feed.check(samples)))
            self._wanted -= len(self._blocks[-1])
            if self._wanted <= 0:
                plausibility = Plausibility(self._signal)
                plausibility.watch(np.concatenate(self._blocks))
                self._blocks.clear()
                plausibility.check()
