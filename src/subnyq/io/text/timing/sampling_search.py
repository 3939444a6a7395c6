"""Searching for the period and the gaps that explain some stamps most simply."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from subnyq.arrays import Flags, Indices
from subnyq.io.text.timing.connection_events import fit_connection_events, is_link_rate
from subnyq.io.text.timing.losses import (
    AVERAGED_PACKETS,
    NO_GAPS,
    Gaps,
    gaps_by_count,
    gaps_by_level,
    gaps_by_phase,
)
from subnyq.io.text.timing.packets import CRYSTAL_TOLERANCE, SAME_RATE, Packets
from subnyq.io.text.timing.sampling import EXACT, SIGMAS_PER_TICK, Sampling

# Among uneven stamps, a step is a gap if it is longer than both of these.
GAP_STEPS = 5
GAP_S = 0.1
_SEARCHED_PACKETS = 4096
_SCANNED_PACKETS = 512
_ROUNDS = 6
_OTHER_RATE = 1.01  # Rates that differ by more than this factor disagree.
MOST_HIDDEN_LOSS = 1.45  # the factor by which unseen loss may lower a rate
_MOST_ROUNDING = 0.4  # of a period: more could hide a loss
_FEW_GAPS = 0.05  # of all steps
_LOW_JITTER = 0.1  # of a payload's time
_LOW_SIGMAS = 4
_STATED_BONUS = 0.8  # nats a packet
_QUICK_QUANTILES = (0.15, 0.03)
_PAUSE_STEPS = 20
_SCANNED_PACES = (0.85, 1.3)  # times the guessed rate
_MOST_PACES = 2000
_TWIN_PEAK = 0.7  # of the highest
_PEAK_POWER = 8  # times that of random phases
_ONE_TICK = 0.9
_MANY_SKIPS = 20
_STEADY_CHANGE = 0.2  # from one spacing to the next
_STEADY_SHARE = 0.9
_UNEVEN_STEPS = 0.03  # of a period

Method = Callable[[Packets, float], Sampling]


def fit_sampling(packets: Packets, stated_s: float | None) -> Sampling | None:
    """The best reading. None if the stamps leave the period open and none is stated."""
    if len(packets) < 2 + (packets.usual_size > 1) or packets.steps.sum() <= 0:
        if not stated_s or not len(packets):
            return None
        return Sampling(packets, stated_s, NO_GAPS, is_trusted=True)
    fit = _unbroken(packets) or _best(packets, stated_s)
    if not stated_s or (fit and 1 / _OTHER_RATE < fit.period_s / stated_s < _OTHER_RATE):
        return fit
    # Stamps that keep within a bounded delay of the stated rate's line can't contradict it.
    line = Sampling(packets, stated_s, NO_GAPS)
    line = replace(line, period_s=line.regress(NO_GAPS.packets)[0])
    if math.isclose(line.period_s, stated_s, rel_tol=SAME_RATE) and not line.hides_loss:
        return line
    # Stamps too poor for a fit may still show that more rows came than the stated rate allows.
    period_s = min(stated_s, float(packets.steps.sum() / packets.strides.sum()))
    return fit or replace(_by_count(packets, period_s), is_trusted=True)


def _best(packets: Packets, stated_s: float | None) -> Sampling | None:
    """The simplest reading, unless the stamps leave it in doubt."""
    if queued := fit_connection_events(packets, stated_s):
        return queued if queued.is_measured else None
    best, uneven = _search(packets, stated_s), _uneven(packets)
    if not best or (uneven and (uneven.cost < best.cost or _changes_rate(best))):
        return uneven
    # Coarse stamps can't prove that a device is slower than stated, since it may have lost packets.
    if stated_s and best.is_coarse and _OTHER_RATE < best.period_s / stated_s < MOST_HIDDEN_LOSS:
        return uneven
    is_doubtful = best.hides_loss or best.is_overfitted or is_link_rate(best)
    return best if best.is_measured and not is_doubtful else uneven


def refit_sampling(packets: Packets, earlier: Sampling) -> Sampling | None:
    """The reading of packets that go on as the `earlier` ones did, which needs no search."""
    if (
        not earlier.is_even
        or earlier.is_trusted
        or len(packets) < AVERAGED_PACKETS
        or packets.steps.sum() <= 0
    ):
        return None
    if earlier.is_queued:
        return fit_sampling(packets, earlier.period_s)
    fit = _unbroken(packets) or _without_skipped_ticks(
        _by_level(packets, earlier.period_s), is_stated=False
    )
    is_alike = (
        math.isclose(fit.period_s, earlier.period_s, rel_tol=CRYSTAL_TOLERANCE)
        and fit.jitter_s <= 1.1 * earlier.jitter_s + EXACT * fit.period_s
    )
    return fit if is_alike and not fit.hides_loss and not _changes_rate(fit) else None


def _unbroken(packets: Packets) -> Sampling | None:
    """The reading of stamps that lie on a line but for their rounding, as most do."""
    mean_s = float(packets.steps.sum() / packets.strides.sum())
    rounding_s = min(packets.tick_s, _MOST_ROUNDING * mean_s)
    if np.abs(packets.excess(mean_s)).max() > EXACT * mean_s + rounding_s:
        return None
    fit = Sampling(packets, mean_s, NO_GAPS)
    return None if np.any(np.abs(np.diff(fit.levels)) > mean_s) else fit


def _search(packets: Packets, stated_s: float | None) -> Sampling | None:
    """Try each method from each guess on the first packets, and the best pair on them all."""
    head, guesses = packets[:_SEARCHED_PACKETS], _guesses(packets[:_SEARCHED_PACKETS])
    if not guesses:
        return None
    trials: list[tuple[Method, float]] = [(_by_level, guess) for guess in guesses]
    trials += [(_by_phase, period_s) for period_s in _lattices(head, guesses[0])]
    trials += [(_by_level, stated_s), (_by_phase, stated_s)] if stated_s else []

    trials.append((_by_low_level, guesses[0]))
    if head.usual_size > 1 and head.tick_s >= guesses[0]:
        trials.append((_by_count, min(guesses)))
    fits = [(method, method(head, guess)) for method, guess in trials]
    # Random losses make the delays walk. Without that, only precise stamps can show many gaps.
    plainest = min((fit for _, fit in fits), key=lambda fit: (len(fit.gaps), fit.cost))
    is_bounded = not plainest.hides_loss and len(plainest.gaps) < _FEW_GAPS * len(head)

    def rank(trial: tuple[Method, Sampling]) -> tuple[bool, bool, float]:
        method, fit = trial
        rounding_s = min(SIGMAS_PER_TICK * head.tick_s, _LOW_JITTER * fit.period_s)
        is_precise = fit.jitter_s <= _LOW_JITTER * fit.payload_s + rounding_s
        overfits = is_bounded and fit.has_many_gaps() and not is_precise
        # The stated period wins if it fits about as well.
        stated = math.isclose(fit.period_s, stated_s or 0, rel_tol=SAME_RATE)
        return (
            overfits,
            not fit.is_measured and not fit.is_coarse,
            fit.cost - _STATED_BONUS * stated + _PENALTIES[method],
        )

    method, best = min(fits, key=rank)
    best = best if len(head) == len(packets) else method(packets, best.period_s)
    stated = (
        stated_s
        if math.isclose(best.period_s, stated_s or 0, rel_tol=CRYSTAL_TOLERANCE / 2)
        else None
    )
    return _without_skipped_ticks(best, is_stated=bool(stated))


def _guesses(packets: Packets) -> list[float]:
    """Periods to start from: of the commonest steps, the quickest, and all but the pauses."""
    periods = packets.steps / packets.strides
    if not (periods > 0).any():
        return []
    quickest = np.quantile(periods[periods > 0], _QUICK_QUANTILES, method="lower").tolist()
    commonest = quickest[0]
    for _ in range(_ROUNDS):
        commonest = _mean_period(packets, np.abs(periods / commonest - 1) < 0.5) or commonest
    rest = [_mean_period(packets, periods < times * commonest) for times in (2.5, _PAUSE_STEPS)]
    guesses: list[float] = []
    for guess in (commonest, *quickest, *rest):
        if guess > 0 and not any(math.isclose(guess, each, rel_tol=SAME_RATE) for each in guesses):
            guesses.append(guess)
    return guesses


def _lattices(packets: Packets, guess_s: float) -> list[float]:
    """The periods near `guess_s` at which whole packets keep their phase."""
    if packets.payload_rows == 1 < packets.usual_size:
        return []
    scanned = packets[:_SCANNED_PACKETS]
    # Pauses are taken out, since the scan would have to be finer for their length.
    cycles = scanned.steps / (packets.payload_rows * guess_s)
    cycles = np.r_[
        0, np.cumsum(np.where(np.abs(cycles) < _PAUSE_STEPS * scanned.strides, cycles, 0))
    ]
    pace = np.linspace(*_SCANNED_PACES, min(_MOST_PACES, round(2 * np.ptp(cycles)) + 2))
    turns = (2 * np.pi * (np.outer(pace, cycles) % 1)).astype(np.float32)
    coherence = np.hypot(np.cos(turns).mean(axis=1), np.sin(turns).mean(axis=1))
    # Rounding gives the true peak a twin.
    peaks = (coherence >= np.roll(coherence, 1)) & (coherence > np.roll(coherence, -1))
    peaks &= (coherence > _TWIN_PEAK * coherence.max()) & (coherence**2 * len(cycles) > _PEAK_POWER)
    return list(guess_s / pace[peaks][np.argsort(-coherence[peaks])[:3]])


def _mean_period(packets: Packets, chosen: Flags) -> float:
    return float(packets.steps[chosen].sum() / max(1, float(packets.strides[chosen].sum())))


def _by_level(packets: Packets, period_s: float) -> Sampling:
    """Find the gaps at a period and the period between the gaps, in turn."""
    fit = Sampling(packets, period_s, gaps_by_level(packets, period_s))
    for _ in range(_ROUNDS):
        previous, (period_s, _) = fit.gaps, fit.regress(fit.gaps.packets)
        fit = Sampling(packets, period_s, gaps_by_level(packets, period_s))
        if len(fit.gaps):
            fit = replace(fit, gaps=gaps_by_level(packets, period_s, fit.jitter_s, fit.wander_s))
        if np.array_equal(fit.gaps.packets, previous.packets):
            break
    return fit


def _by_low_level(packets: Packets, period_s: float) -> Sampling:
    """The same for losses that hardly stand out, and would pass for wander and a lower rate."""
    fit = Sampling(packets, period_s, NO_GAPS)
    for _ in range(_ROUNDS):
        fit = replace(fit, gaps=gaps_by_level(packets, fit.period_s, sigmas=_LOW_SIGMAS))
        fit = replace(fit, period_s=fit.regress(fit.gaps.packets)[0])
        if not len(fit.gaps):
            break
    return fit


def _by_phase(packets: Packets, period_s: float) -> Sampling:
    fit = Sampling(packets, period_s, gaps_by_phase(packets, period_s))
    period_s, _ = fit.regress(fit.gaps.packets[~fit.gaps.counted])
    return Sampling(packets, period_s, gaps_by_phase(packets, period_s))


def _by_count(packets: Packets, period_s: float) -> Sampling:
    return Sampling(packets, period_s, gaps_by_count(packets, period_s))


# In nats a packet, so that the most careful method wins a draw.
_PENALTIES: dict[Method, float] = {
    _by_level: 0.0,
    _by_phase: 0.05,
    _by_count: 0.1,
    _by_low_level: 0.15,
}


def _without_skipped_ticks(fit: Sampling, *, is_stated: bool) -> Sampling:
    """A clock that is coarser than a row skips a tick at a steady pace, with nothing lost."""
    packets = fit.packets
    payload_s = fit.payload_s
    skips = np.abs(fit.gaps.seconds / payload_s - 1) < 0.1
    shared = packets.usual_size > 1
    if shared and packets.tick_s > _ONE_TICK * fit.period_s:
        # A crystal that runs slow leaves the odd second one row short.
        single = fit.gaps.seconds < 1.5 * fit.period_s
        if single.any() and single.sum() <= 1 + CRYSTAL_TOLERANCE * packets.sizes.sum():
            return _without(fit, single)
        skips = single if single.sum() > skips.sum() else skips
        payload_s = fit.period_s if skips is single else payload_s
    spacings = np.diff(fit.gaps.packets[skips])
    if not len(spacings) or is_stated:
        return fit
    # Loss may keep a strict beat, but only rounding alternates between two spacings.
    alternates = (
        len(spacings) > _MANY_SKIPS > spacings.max() and np.mean(np.diff(spacings) != 0) > _FEW_GAPS
    )
    is_rounding = alternates or packets.tick_s > _ONE_TICK * payload_s
    return _without(fit, skips) if is_steady(spacings) and is_rounding else fit


def is_steady(spacings: Indices) -> bool:
    """Whether events that lie so far apart keep a pace, which may drift."""
    alike = np.abs(np.diff(spacings)) <= np.maximum(1, _STEADY_CHANGE * spacings[1:])
    return len(spacings) > 2 and bool(alike.mean() > _STEADY_SHARE)


def _without(fit: Sampling, dropped: Flags) -> Sampling:
    rest = replace(fit, gaps=fit.gaps[~dropped])
    return replace(rest, period_s=rest.regress(rest.gaps.packets)[0])


def _uneven(packets: Packets) -> Sampling | None:
    """The reading in which each row was sampled when its stamp says, if the steps do vary."""
    periods = packets.steps / packets.strides
    usual_s = float(np.median(periods))
    if packets.usual_size > 1 or usual_s <= 0:
        return None
    pauses = periods > max(GAP_S, GAP_STEPS * usual_s)
    period_s = _mean_period(packets, ~pauses)
    even_s = _UNEVEN_STEPS * period_s + packets.tick_s / 2
    if period_s <= 0 or np.abs(periods[~pauses] - period_s).mean() < even_s:
        return None
    seconds = packets.excess(period_s)[pauses]
    gaps = Gaps(np.flatnonzero(pauses) + 1, seconds, np.zeros(len(seconds), bool))
    return Sampling(packets, period_s, gaps, is_even=False)


def _changes_rate(fit: Sampling) -> bool:
    """The same gap after every row, for long, is a phone that has slowed down."""
    gaps = fit.gaps
    same = (np.diff(gaps.packets) == 1) & (np.abs(np.diff(gaps.seconds)) < 0.5 * fit.period_s)
    return bool(np.diff(np.flatnonzero(np.r_[True, ~same, True])).max() > AVERAGED_PACKETS // 2)
