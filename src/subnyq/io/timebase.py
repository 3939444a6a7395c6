"""Where a sensor's rows lie in time. It samples evenly, and stamps only locate its samples."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from subnyq.arrays import Doubles, Indices
from subnyq.errors import SubnyqError
from subnyq.io.limits import check_gap
from subnyq.io.losses import SPAN
from subnyq.io.packets import find_packets
from subnyq.io.sampling import Sampling
from subnyq.io.sampling_search import CRYSTAL_TOLERANCE, GAP_S, fit_sampling
from subnyq.io.spool import Spool

_WINDOW_ROWS = 1 << 17


@dataclass(frozen=True)
class Timebase:
    """Stretch k begins at row `rows[k]` and lies unbroken from slot `slots[k]` on.

    Slot n is at `first_s + n / rate_hz`, unless there are `knots`: pairs of a slot and its time,
    for a sensor that kept no rate. The last entries of `rows` and `slots` mark the end.
    """

    rate_hz: float
    first_s: float
    rows: Indices
    slots: Indices
    knots: Spool[np.float64] | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def unstamped(cls, count: int, rate_hz: float) -> "Timebase":
        return cls(rate_hz, 0.0, np.array([0, count]), np.array([0, count]))

    @property
    def length(self) -> int:
        """The samples at `rate_hz` from the first row to the last."""
        if not self.knots:
            return int(self.slots[-1])
        return round((self._knot_s(len(self.knots) - 1) - self.first_s) * self.rate_hz) + 1

    def slots_at(self, times: Doubles) -> Doubles:
        """The fractional slots at rising `times`, by the knots."""
        assert self.knots
        low, high = (
            bisect_left(range(len(self.knots)), t, key=self._knot_s) for t in times[[0, -1]]
        )
        slots, knot_times = self.knots.read(max(0, low - 1), high + 1).T
        return np.asarray(np.interp(times, knot_times, slots))

    def _knot_s(self, index: int) -> float:
        assert self.knots
        return float(self.knots.read(index, index + 1)[0, 1])


def fit_timebase(stamps: Spool[np.float64], printed_s: float, stated_hz: float | None) -> Timebase:
    """`stamps` are in seconds. `stated_hz` decides only what they leave open."""
    knots = Spool(np.float64, 2)
    gap_rows, gap_seconds, gap_slots, spans = [], [], [], []
    is_even, jitter_s = True, 0.0
    notes: tuple[str, ...] = ()
    for offset, first, stop, fit in _windows(stamps, printed_s, stated_hz):
        packets, gaps = fit.packets, fit.gaps
        rows = offset + packets.starts[gaps.packets]
        owned = (first <= rows) & (rows < stop)
        gap_rows.append(rows[owned])
        gap_seconds.append(gaps.seconds[owned])
        gap_slots.append(np.where(gaps.counted, gaps.seconds / fit.period_s, np.nan)[owned].round())
        period_s, error_s = fit.regress(gaps.packets[~gaps.counted])
        spans.append((stop - first, period_s, error_s))
        found = _knots(fit, stop == len(stamps) and stop - offset)
        found[:, 0] += offset
        knots.append(found[(first <= found[:, 0]) & (found[:, 0] < stop)])
        if fit.is_trusted:
            notes = ("the rate could not be checked against the time stamps",)
        is_even, jitter_s = is_even and fit.is_even, max(jitter_s, fit.jitter_s)

    seconds, counted = np.concatenate(gap_seconds), np.concatenate(gap_slots)
    check_gap(float(seconds.max(initial=0)))
    rate_hz = _round_rate(np.array(spans), stated_hz)
    # Rounding the sum keeps many pauses from adding up their errors.
    lost = np.cumsum(np.where(np.isnan(counted), seconds * rate_hz, counted)).round()
    rows = np.concatenate([[0], *gap_rows, [len(stamps)]])
    slots = rows + np.r_[0, lost, lost[-1] if len(lost) else 0].astype(np.int64)
    first_s = float(knots.read(0, 1)[0, 1])

    placed, drift_s, latest_s = Spool(np.float64, 2), 0.0, first_s
    for knot_rows, times in (block.T for block in knots.blocks()):
        knot_slots = knot_rows + (slots - rows)[np.searchsorted(rows, knot_rows, "right") - 1]
        drift_s = max(drift_s, np.abs(first_s + knot_slots / rate_hz - times).max())
        times = np.maximum.accumulate(np.maximum(times, latest_s))
        placed.append(np.c_[knot_slots, times])
        latest_s = times[-1]
    allowed_s = GAP_S + 2 / rate_hz + 4 * jitter_s + CRYSTAL_TOLERANCE * slots[-1] / rate_hz
    if is_even and drift_s <= allowed_s:
        return Timebase(rate_hz, first_s, rows, slots, None, notes)
    note = "its time stamps keep no steady rate, so the samples were interpolated"
    return Timebase(rate_hz, first_s, rows, slots, placed, (*notes, note))


def _windows(
    stamps: Spool[np.float64], printed_s: float, stated_hz: float | None
) -> Iterator[tuple[int, int, int, Sampling]]:
    """The first row read, the first and the stop row that are its own, and the fit to them."""
    count, margin = max(1, len(stamps) // _WINDOW_ROWS), _WINDOW_ROWS // 16
    stated_s, earlier_s = 1 / stated_hz if stated_hz else None, None
    for first, stop in pairwise(len(stamps) * each // count for each in range(count + 1)):
        offset = max(0, first - margin)
        packets = find_packets(stamps.read(offset, stop + margin), printed_s)
        fit = fit_sampling(packets, stated_s) or fit_sampling(packets, earlier_s)
        if fit is None:
            raise SubnyqError(
                "its time stamps are too few or too coarse to tell the rate from lost samples. "
                "Pass --rate with the device's samples a second."
            )
        earlier_s = fit.period_s
        yield offset, first, stop, fit


def _knots(fit: Sampling, stop: int) -> Doubles:
    """Rows with their times, less the jitter. They begin at row 0, and end before `stop` if set."""
    packets = fit.packets
    rows, times = packets.anchors, packets.times
    if fit.is_even:
        firsts = np.arange(0, len(packets), SPAN)
        middles = (firsts + np.minimum(firsts + SPAN, len(packets)) - 1) // 2
        chosen = np.r_[0, middles, len(packets) - 1]
        levels = np.r_[fit.levels[0], fit.levels, fit.levels[-1]]
        rows, times = rows[chosen], times[chosen] - fit.delays[chosen] + levels
    knots = [[[0, times[0] - rows[0] * fit.period_s]], np.c_[rows, times]]
    if stop:
        knots.append([[stop - 1, times[-1] + (stop - 1 - rows[-1]) * fit.period_s]])
    return np.vstack(knots)


def _round_rate(spans: Doubles, stated_hz: float | None) -> float:
    """The stated or the roundest rate that the stamps can't tell from the measured one."""
    rows, periods, errors = spans.T
    period_s = float(np.average(periods, weights=rows))
    error = math.hypot(*(rows * errors)) / rows.sum() / period_s
    slack = max(min(0.5 / rows.sum(), 0.002), min(4 * error, 0.01))
    rates = (stated_hz or 0, *(round(1 / period_s, digits) for digits in range(12)))
    return next((each for each in rates if abs(each * period_s - 1) <= slack), 1 / period_s)
