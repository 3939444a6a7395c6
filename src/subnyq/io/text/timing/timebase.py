"""Where a sensor's rows lie in time. It samples evenly, and stamps only locate its samples."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from subnyq.arrays import Doubles, Indices
from subnyq.errors import SubnyqError
from subnyq.io.limits import check_gap
from subnyq.io.text.spool import Spool
from subnyq.io.text.timing.losses import AVERAGED_PACKETS
from subnyq.io.text.timing.packets import CRYSTAL_TOLERANCE, SAME_RATE, find_packets
from subnyq.io.text.timing.sampling import Sampling
from subnyq.io.text.timing.sampling_search import (
    GAP_S,
    MOST_HIDDEN_LOSS,
    fit_sampling,
    is_steady,
    refit_sampling,
)

_WINDOW_ROWS = 1 << 17
_SIGMAS = 4
_MOST_RATE_ERROR = 0.01  # by which a rate is rounded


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
    def unstamped(cls, count: int, rate_hz: float) -> Timebase:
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
    knots, windows = Spool(np.float64, 2), []
    for offset, first, stop, fit in _fit_windows(stamps, printed_s, stated_hz):
        windows.append(_Window.of(fit, offset, first, stop))
        found = _knots(fit, stop - offset if stop == len(stamps) else 0) + np.array([offset, 0])
        knots.append(found[(first <= found[:, 0]) & (found[:, 0] < stop)])
    windows = _without_drift_skips(windows)
    rate_hz = _round_rate(windows, stated_hz)
    rows, slots = _stretches(windows, rate_hz)
    notes = ("the rate could not be checked against the time stamps",) * any(
        each.is_trusted for each in windows
    )
    timebase = Timebase(rate_hz, float(knots.read(0, 1)[0, 1]), rows, slots, None, notes)

    placed, drift_s = _place_knots(knots, timebase)
    allowed_s = GAP_S + (2 + CRYSTAL_TOLERANCE * len(stamps)) / rate_hz
    allowed_s += _SIGMAS * max(each.jitter_s for each in windows)
    if drift_s <= allowed_s and all(each.is_even for each in windows):
        return timebase
    note = "its time stamps keep no steady rate, so the samples were interpolated"
    return replace(timebase, knots=placed, notes=(*notes, note))


@dataclass(frozen=True)
class _Window:
    """What is kept of the fit to some rows. `gap_slots` are NaN where only the time is known."""

    rows: int
    period_s: float
    error_s: float
    jitter_s: float
    tick_s: float
    is_even: bool
    is_trusted: bool
    gap_rows: Indices
    gap_seconds: Doubles
    gap_slots: Doubles

    @classmethod
    def of(cls, fit: Sampling, offset: int, first: int, stop: int) -> _Window:
        rows = offset + fit.packets.starts[fit.gaps.packets]
        owned = (first <= rows) & (rows < stop)
        gaps = fit.gaps[owned]
        slots = np.where(gaps.counted, gaps.seconds / fit.period_s, np.nan).round()
        period_s, error_s = fit.regress(fit.gaps.packets[~fit.gaps.counted])
        facts = fit.jitter_s, fit.packets.tick_s, fit.is_even, fit.is_trusted
        return cls(stop - first, period_s, error_s, *facts, rows[owned], gaps.seconds, slots)

    def without_skipped_ticks(self) -> _Window:
        kept = self.gap_slots != 1
        return replace(
            self,
            period_s=self.period_s * (1 + np.sum(~kept) / self.rows),
            gap_rows=self.gap_rows[kept],
            gap_seconds=self.gap_seconds[kept],
            gap_slots=self.gap_slots[kept],
        )


def _without_drift_skips(windows: list[_Window]) -> list[_Window]:
    """A clock that ticks once a row skips ticks if the crystal is slow, too seldom for a window."""
    lags = np.array([each.period_s / each.tick_s - 1 if each.tick_s else 1 for each in windows])
    skips = np.concatenate([each.gap_rows[each.gap_slots == 1] for each in windows])
    is_seldom = len(skips) <= CRYSTAL_TOLERANCE * sum(each.rows for each in windows)
    if is_seldom and np.abs(lags).max() < CRYSTAL_TOLERANCE:
        is_slow = lags.max() > 2 / _WINDOW_ROWS or is_steady(np.diff(skips))
        return [each.without_skipped_ticks() if is_slow else each for each in windows]
    return windows


def _stretches(windows: list[_Window], rate_hz: float) -> tuple[Indices, Indices]:
    """The row and the slot at which each unbroken stretch begins, and those of the end."""
    seconds = np.concatenate([each.gap_seconds for each in windows])
    counted = np.concatenate([each.gap_slots for each in windows])
    check_gap(float(seconds.max(initial=0)))
    count = sum(each.rows for each in windows)
    rows = np.concatenate([[0], *(each.gap_rows for each in windows), [count]])
    # Rounding the sum keeps many pauses from adding up their errors.
    lost = np.cumsum(np.r_[0, np.where(np.isnan(counted), seconds * rate_hz, counted), 0]).round()
    slots = rows + lost.astype(np.int64)
    if rows[-2] == count - 1 > 0 and slots[-2] > 3 * count + 2 * slots[-3]:
        raise SubnyqError(
            "its last row is stamped long after the others. Remove it if it is a sum."
        )
    return rows, slots


def _place_knots(knots: Spool[np.float64], timebase: Timebase) -> tuple[Spool[np.float64], float]:
    """The knots with slots for their rows, and how far the worst lies from its slot's time."""
    placed, drift_s, latest_s = Spool(np.float64, 2), 0.0, timebase.first_s
    lost = timebase.slots - timebase.rows
    for rows, times in (block.T for block in knots.blocks()):
        slots = rows + lost[np.searchsorted(timebase.rows, rows, "right") - 1]
        drift_s = max(drift_s, np.abs(timebase.first_s + slots / timebase.rate_hz - times).max())
        times = np.maximum.accumulate(np.maximum(times, latest_s))
        placed.append(np.c_[slots, times])
        latest_s = times[-1]
    return placed, drift_s


def _fit_windows(
    stamps: Spool[np.float64], printed_s: float, stated_hz: float | None
) -> Iterator[tuple[int, int, int, Sampling]]:
    """The first row read, the first and the stop row that are its own, and the fit to them."""
    count, margin = max(1, len(stamps) // _WINDOW_ROWS), _WINDOW_ROWS // 16
    stated_s = 1 / stated_hz if stated_hz else None
    earlier: Sampling | None = None
    for first, stop in pairwise(len(stamps) * each // count for each in range(count + 1)):
        offset = max(0, first - margin)
        packets = find_packets(stamps.read(offset, stop + margin), printed_s)
        fit = (
            (earlier and refit_sampling(packets, earlier))
            or fit_sampling(packets, stated_s)
            or (earlier and fit_sampling(packets, earlier.period_s))
        )
        if fit is None:
            raise SubnyqError(
                "its time stamps are too few or too coarse to tell the rate from lost samples. "
                "Pass --rate with the device's samples a second."
            )
        earlier = fit
        yield offset, first, stop, fit


def _knots(fit: Sampling, stop: int) -> Doubles:
    """Rows with their times, less the jitter. They begin at row 0, and end before `stop` if set."""
    packets = fit.packets
    rows, times = packets.anchors, packets.times
    if fit.is_even:
        firsts = np.arange(0, len(packets), AVERAGED_PACKETS)
        middles = (firsts + np.minimum(firsts + AVERAGED_PACKETS, len(packets)) - 1) // 2
        chosen = np.r_[0, middles, len(packets) - 1]
        levels = np.r_[fit.levels[0], fit.levels, fit.levels[-1]]
        rows, times = rows[chosen], times[chosen] - fit.delays[chosen] + levels
    knots = [[[0, times[0] - rows[0] * fit.period_s]], np.c_[rows, times]]
    if stop:
        knots.append([[stop - 1, times[-1] + (stop - 1 - rows[-1]) * fit.period_s]])
    return np.vstack(knots)


def _round_rate(windows: list[_Window], stated_hz: float | None) -> float:
    """The stated or the roundest rate that the stamps can't tell from the measured one."""
    rows, periods, errors = np.array(
        [(each.rows, each.period_s, each.error_s) for each in windows]
    ).T
    period_s = float(np.average(periods, weights=rows))
    # Interpolation suits any rate, and rows that were lost lower the mean one.
    is_uneven = not all(each.is_even for each in windows)
    if stated_hz and is_uneven and 1 < stated_hz * period_s < MOST_HIDDEN_LOSS:
        return stated_hz
    error = math.hypot(*(rows * errors)) / rows.sum() / period_s
    slack = max(min(0.5 / rows.sum(), SAME_RATE), min(_SIGMAS * error, _MOST_RATE_ERROR))
    rates = (stated_hz or 0, *(round(1 / period_s, digits) for digits in range(12)))
    return next((each for each in rates if abs(each * period_s - 1) <= slack), 1 / period_s)
