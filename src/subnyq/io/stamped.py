"""Parsed rows, kept in a scratch file so that text is parsed once and memory stays constant."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from tempfile import SpooledTemporaryFile

import numpy as np

from subnyq.arrays import Doubles, Floats, Indices
from subnyq.errors import SubnyqError
from subnyq.io.limits import check_gap

_IN_MEMORY_BYTES = 1 << 24
# A step between stamps is a gap if it is longer than both of these.
_GAP_STEPS = 5
_GAP_S = 0.1
# From this many usual steps on, a step has skipped a row.
_SKIP_STEPS = 1.9


@dataclass(frozen=True)
class Piece:
    """Rows with no gap among them. If it is `joined`, its first row ended the piece before."""

    first_s: float
    last_s: float
    count: int
    even: bool  # its stamps lie on a line, but for their rounding, and are not kept
    joined: bool
    offset: int


class StampedRows:
    """Rows with their times, cut at gaps. Rows without times are spaced at `rate_hz`."""

    def __init__(
        self, blocks: Iterable[tuple[Doubles | None, Floats]], rate_hz: float | None
    ) -> None:
        self.pieces: list[Piece] = []
        self.gap_s = _GAP_S
        self._spool = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._step_s = self._rounding_s = self._timed_s = 0.0
        self._steps = self._rows = 0
        self._coarse = False
        self._last: tuple[Doubles, Floats] | None = None
        for times, values in blocks:
            self._width = values.shape[1]
            if times is None and rate_hz:
                first_s, last_s = self._rows / rate_hz, (self._rows + len(values) - 1) / rate_hz
                self._keep(first_s, last_s, values, None, joined=False)
            elif times is not None and len(times):
                self._add(times, values)
            self._rows += len(values)
        self.rate_hz = rate_hz or self._measured_rate()

    def load(self, piece: Piece) -> tuple[Doubles | None, Floats]:
        """The piece's times, unless it is even, and its values."""
        self._spool.seek(piece.offset)
        values = np.frombuffer(self._spool.read(4 * piece.count * self._width), np.float32)
        times = None if piece.even else np.frombuffer(self._spool.read(8 * piece.count))
        return times, values.reshape(piece.count, self._width)

    def _add(self, times: Doubles, values: Floats) -> None:
        joined = self._last is not None
        if self._last:
            times, values = np.append(self._last[0], times), np.vstack([self._last[1], values])
        else:
            self._learn(times)
        steps = np.diff(times)
        if steps.min(initial=0) < 0:
            # Phones deliver the odd sample late. Anything more is a clock that was reset.
            behind = np.maximum.accumulate(times) - times > self.gap_s
            if behind.any():
                raise SubnyqError(
                    f"time runs backwards at sample {self._rows + behind.argmax() + 1 - joined:,}. "
                    "Sort the rows by time, or split the file there."
                )
            order = np.argsort(times, kind="stable")
            times, values, steps = times[order], values[order], np.diff(times[order])
        check_gap(float(steps.max(initial=0)))
        self._last = times[-1:], values[-1:]
        edges = [0, *(np.flatnonzero(steps > self.gap_s) + 1), len(times)]
        for first, stop in pairwise(edges):
            rows = slice(first, stop)
            self._add_run(times[rows], steps[first : stop - 1], values[rows], joined and not first)

    def _learn(self, times: Doubles) -> None:
        """The usual step, and what the stamps were rounded to."""
        steps = np.abs(np.diff(times))
        if not steps.any():
            raise SubnyqError("its time stamps never advance. Remove them, and pass --rate.")
        self._step_s = float(np.median(steps[steps > 0]))
        self._coarse = bool(np.median(steps) == 0)
        self.gap_s = max(_GAP_S, _GAP_STEPS * self._step_s)
        units = (10.0**-digits for digits in range(7))
        ticks = ((unit, (times[:1000] - times[0]) / unit) for unit in units)
        self._rounding_s = next(
            (unit for unit, each in ticks if np.abs(each - each.round()).max() < 0.01), 0
        )

    def _add_run(self, times: Doubles, steps: Doubles, values: Floats, joined: bool) -> None:
        if self._coarse:
            times = self._spread(times, np.flatnonzero(steps) + 1, joined)
            steps = np.diff(times)
        usual = (steps < _SKIP_STEPS * self._step_s) & (times[-1] > times[0])
        self._steps += int(np.count_nonzero(usual))
        self._timed_s += times[-1] - times[0] - steps[~usual].sum()
        wander = np.linspace(times[0], times[-1], len(times))
        wander -= times
        allowed_s = self._rounding_s + 0.01 * self._step_s
        even = usual.all() and max(wander.max(), -wander.min()) <= allowed_s
        self._keep(times[0], times[-1], values, None if even else times, joined=joined)

    def _spread(self, times: Doubles, changes: Indices, joined: bool) -> Doubles:
        """Where rows share a stamp, a second's or a packet's, only a new one tells the time."""
        if len(changes) > 1:
            step_s, shift_s = np.polyfit(changes, times[changes] - times[0], 1)
        else:
            step_s = self._timed_s / self._steps if self._steps else 0
            shift_s = self.pieces[-1].last_s - times[0] if joined else 0
        return np.asarray(times[0] + shift_s + step_s * np.arange(len(times)))

    def _keep(
        self, first_s: float, last_s: float, values: Floats, times: Doubles | None, *, joined: bool
    ) -> None:
        offset = self._spool.tell()
        self.pieces.append(
            Piece(float(first_s), float(last_s), len(values), times is None, joined, offset)
        )
        self._spool.write(values.tobytes())
        if times is not None:
            self._spool.write(times.tobytes())

    def _measured_rate(self) -> float:
        """The roundest rate that drifts less than half a sample from the measured one."""
        if self._timed_s <= 0:
            raise SubnyqError("has too few time stamps to give a rate. Give a longer recording.")
        measured = float(self._steps / self._timed_s)
        rounded = (round(measured, digits) for digits in range(12))
        slack = min(0.5 / self._timed_s, 0.002 * measured)
        return next((each for each in rounded if abs(each - measured) <= slack), measured)
